"""Pictures inside the panels: of training, of the chosen comparison and of a finding."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import bpy
import bpy.utils.previews

if TYPE_CHECKING:
    from ...backend.core.camera import Floats

SIDE_PX = 256
COMPARED = ("truth", "result", "error")

_previews: Any = None


def icon(name: str) -> int:
    """0 if there is no such picture."""
    return int(_previews[name].icon_id) if name in _previews else 0


def show(name: str, rgba: Floats) -> None:
    """`rgba` is sRGB with straight alpha and rows bottom-up."""
    stride = -(-max(rgba.shape[:2]) // SIDE_PX)
    small = rgba[::stride, ::stride].astype("float32")
    small[..., :3] *= small[..., 3:]
    preview = _previews.get(name) or _previews.new(name)
    preview.image_size = small.shape[1::-1]
    preview.image_pixels_float.foreach_set(small.ravel())


def load(name: str, path: Path) -> None:
    """Blender reads the file in the background."""
    hide(name)
    _previews.load(name, str(path), "IMAGE", force_reload=True)


def hide(*names: str) -> None:
    for name in names:
        if name in _previews:
            del _previews[name]


def clear() -> None:
    _previews.clear()


def show_training(curve: list[dict[str, float]], preview: str | Path | None) -> None:
    from .pixels import plot, read_pixels

    show("curve", plot([(point["seconds"], point["psnr"]) for point in curve]))
    if preview and (pixels := read_pixels(Path(preview))) is not None:
        show("preview", pixels)


def start() -> None:
    global _previews
    _previews = bpy.utils.previews.new()


def stop() -> None:
    bpy.utils.previews.remove(_previews)
