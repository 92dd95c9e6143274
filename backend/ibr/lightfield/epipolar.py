"""Epipolar-plane images: one line of pixels from each view along one line of the rig."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...core.camera import Floats
from .refocusing import square_camera
from .rendering import LightField


def busiest_lines(field: LightField) -> tuple[int, int]:
    """The pixel row and the pixel column that cross the most edges."""
    image = field.picture(field.rig.middle, square_camera(field.rig), field.depths.focus)
    along_rows, along_columns = (np.abs(np.diff(image, axis=a)).sum(axis=(a, 2)) for a in (1, 0))
    return int(along_rows.argmax()), int(along_columns.argmax())


def epipolar_image(field: LightField, line: int, vertical: bool = False) -> Floats:
    """(views, pixels, 4): a pixel row of the rig's middle row, or a column of its middle column.

    The views are aligned on the focal plane, so what lies on it draws an upright line.
    """
    rig, camera = field.rig, square_camera(field.rig)
    if vertical:
        strip = replace(camera, width=1, cx=camera.cx - line)
    else:
        strip = replace(camera, height=1, cy=camera.cy - line)
    along, across = rig.cells.T[::-1] if vertical else rig.cells.T
    image = np.zeros((along.max() + 1, strip.width * strip.height, 4), np.float32)
    for view in np.flatnonzero(across == across[rig.middle]).tolist():
        canvas = field.on_device.canvas(strip)
        field.add_view(canvas, view, field.depths.focus)
        image[along[view]] = field.on_device.developed(canvas).rgba.reshape(-1, 4)
    return image
