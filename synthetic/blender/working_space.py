"""Between the open file's working space and Linear Rec.709, which datasets and fields use."""

from __future__ import annotations

import bpy
import numpy as np
from mathutils import Color

from ...backend.core.camera import Floats

REC709 = "Linear Rec.709"
_ROUNDING = 1e-3  # Blender's matrices go through XYZ, so its own default is not quite exact


def working_space() -> str:
    return str(bpy.data.colorspace.working_space) if bpy.app.version >= (5, 0) else REC709


def rec709_to_working() -> Floats:
    """Blender's own 3x3 matrix. Its columns are Rec.709's primaries in the working space."""
    identity = np.eye(3)
    matrix = np.array([Color(each).from_rec709_linear_to_scene_linear() for each in identity]).T
    return identity if np.allclose(matrix, identity, atol=_ROUNDING) else matrix


def converted(rgba_linear: Floats, matrix: Floats) -> Floats:
    """Alpha may be straight or premultiplied. The identity changes no bit."""
    if np.array_equal(matrix, np.eye(3)):
        return rgba_linear
    with_alpha = np.eye(4, dtype=rgba_linear.dtype)
    with_alpha[:3, :3] = matrix
    return (rgba_linear.reshape(-1, 4) @ with_alpha.T).reshape(rgba_linear.shape)
