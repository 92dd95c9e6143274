"""Images as arrays: float32, (H, W, 4), rows bottom-up."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...backend.core.camera import Floats

_CURVE_SIDE_PX = 160
_CURVE_MARGIN_PX = 10
_CURVE_BACKGROUND = (0.12, 0.12, 0.12, 1.0)
_CURVE_COLOUR = (0.35, 0.65, 1.0, 1.0)


def plot(points: list[tuple[float, float]]) -> Floats:
    """A line through `points`, scaled to fill a square whose rows are bottom-up."""
    xy = np.array(points, float)
    inner = _CURVE_SIDE_PX - 2 * _CURVE_MARGIN_PX
    xy = (xy - xy.min(0)) / np.maximum(np.ptp(xy, axis=0), 1e-9) * inner + _CURVE_MARGIN_PX
    along = np.linspace(0, len(xy) - 1, len(xy) * _CURVE_SIDE_PX)
    x, y = (np.interp(along, np.arange(len(xy)), axis).astype(int) for axis in xy.T)
    picture = np.full((_CURVE_SIDE_PX, _CURVE_SIDE_PX, 4), _CURVE_BACKGROUND, np.float32)
    for dx, dy in np.ndindex(3, 3):
        picture[y + dy - 1, x + dx - 1] = _CURVE_COLOUR
    return picture


def pixels_of(image: Any) -> Floats:
    width, height = image.size
    pixels = np.empty((height, width, 4), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    return pixels


def read_pixels(path: Path, most_width_px: int | None = None) -> Floats | None:
    if not path.is_file():
        return None
    with bpy.data.temp_data() as data:  # so that the user's file does not change
        image = data.images.load(str(path))
        width, height = image.size
        if most_width_px and width > most_width_px:
            image.scale(most_width_px, max(height * most_width_px // width, 1))
        return pixels_of(image) if width else None
