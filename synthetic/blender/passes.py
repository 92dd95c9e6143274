"""From Blender's render result to one view's files.

`capture` is the only part that holds up rendering, so it compresses nothing. `ViewWriter` does
the rest.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from numpy.typing import NDArray

from ...backend.core.errors import NerfLabError
from ..plan import LARGEST_16_BIT
from ..transforms_files import COLOUR, DEPTH, HDR, INTEGER_DEPTH, NORMAL, OBJECTS
from .image_files import read_image, write_image
from .subject import SURFACE_TYPES
from .working_space import converted


def capture(scene: Any, scratch: Path) -> None:
    """Saves the last render's passes, and its colour through the view transform."""
    formats = scene.render.image_settings
    if bpy.app.version >= (5, 0):
        formats.media_type, formats.use_exr_interleave = "MULTI_LAYER_IMAGE", True
    formats.file_format, formats.color_mode = "OPEN_EXR_MULTILAYER", "RGBA"
    formats.color_depth, formats.exr_codec = "32", "NONE"
    _save_result(scene, scratch.with_suffix(".exr"))
    if bpy.app.version >= (5, 0):
        formats.media_type = "IMAGE"
    formats.file_format, formats.color_mode = "TARGA_RAW", "RGBA"
    _save_result(scene, scratch.with_suffix(".tga"))


def _save_result(scene: Any, path: Path) -> None:
    result = next(image for image in bpy.data.images if image.type == "RENDER_RESULT")
    try:
        result.save_render(str(path), scene=scene)
    except RuntimeError as error:
        raise _no_room(path) from error


def _take_capture(path: Path) -> tuple[NDArray[Any], Any]:
    try:
        return read_image(path)
    except NerfLabError as error:  # Blender does not always notice a full disk
        raise _no_room(path) from error
    finally:
        path.unlink(missing_ok=True)


def _no_room(path: Path) -> NerfLabError:
    return NerfLabError(
        f"Cannot write the temporary file {path}. Free some space there, or set TMPDIR to "
        "another folder, and resume."
    )


@dataclass(frozen=True)
class ViewWriter:
    object_ids: Mapping[str, int]
    clip_end: float
    scale: float  # scene units to the dataset's
    integer_depth_scale: float
    hdr_matrix: list[list[float]] | None  # from the working space; None writes no HDR file

    def write(self, scratch: Path, stem: Path) -> None:
        """Turns what `capture` saved into the files that start with `stem`."""
        layers, spec = _take_capture(scratch.with_suffix(".exr"))
        rgba, _ = _take_capture(scratch.with_suffix(".tga"))
        place = {".".join(n.split(".")[-2:]).lower(): i for i, n in enumerate(spec.channelnames)}

        def channels(name: str, letters: str) -> NDArray[Any]:
            return layers[..., [place[f"{name}.{letter}"] for letter in letters]]

        depth = channels("depth", "z")
        hit = (depth > 0) & (depth < 0.99 * self.clip_end)  # EEVEE gives the clip for a miss
        depth = np.where(hit, depth * np.float32(self.scale), np.float32(0))
        steps = np.rint(depth / self.integer_depth_scale)
        steps[steps > LARGEST_16_BIT] = 0
        normal = channels("normal", "xyz")
        length = np.sqrt(np.einsum("...i,...i", normal, normal))[..., None]
        normal *= hit / np.maximum(length, 1e-12)
        objects = self._object_mask(channels("cryptoobject00", "r").view(np.uint32), spec) * hit

        write_image(Path(f"{stem}{DEPTH}"), depth, "Z")
        write_image(Path(f"{stem}{INTEGER_DEPTH}"), steps.astype(np.uint16), "Y")
        write_image(Path(f"{stem}{NORMAL}"), normal.astype(np.float16), "RGB")
        write_image(Path(f"{stem}{OBJECTS}"), objects, "Y")
        if self.hdr_matrix:
            rgba_linear = converted(channels("combined", "rgba"), np.array(self.hdr_matrix))
            write_image(Path(f"{stem}{HDR}"), rgba_linear, "RGBA")
        write_image(Path(f"{stem}{COLOUR}"), rgba, "RGBA")

    def _object_mask(self, hashes: NDArray[np.uint32], spec: Any) -> NDArray[np.uint16]:
        manifest = next(a.value for a in spec.extra_attribs if a.name.endswith("/manifest"))
        names = _names_by_hash(manifest)
        present = np.unique(hashes)
        ids = [self.object_ids.get(names.get(each, ""), 0) for each in present.tolist()]
        return np.array(ids, np.uint16)[np.searchsorted(present, hashes)]


def number_objects() -> dict[str, int]:
    """Each object's value in the masks; 0 is the background."""
    names = sorted({each.name for each in bpy.data.objects if each.type in SURFACE_TYPES})
    return {name: number for number, name in enumerate(names[:LARGEST_16_BIT], start=1)}


@lru_cache(maxsize=1)
def _names_by_hash(manifest: str) -> dict[int, str]:
    return {int(digits, 16): name for name, digits in json.loads(manifest or "{}").items()}
