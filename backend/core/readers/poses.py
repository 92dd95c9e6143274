"""Matrices as files hold them, to a pure rotation and a translation."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..camera import FLIP_Y_AND_Z, Floats
from ..errors import NerfLabError

_MAX_SHEAR = 0.05
_ZERO = 1e-6
_LARGEST = 1e18  # so that its square is still a float32


def rigid_pose(values: Any, source: str) -> Floats:
    """Takes 3x4 or 4x4, nested or flat, with any scale on the axes or on the whole matrix."""

    def refusal(problem: str) -> NerfLabError:
        return NerfLabError(f"{source}: the camera's matrix {problem}. Correct or remove the view.")

    if values is None:
        raise NerfLabError(f"{source} has no transform_matrix. Add one or remove the frame.")
    try:
        matrix = np.array(values, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise refusal("is not a 4x4 or 3x4 table of numbers") from error
    if matrix.shape not in ((4, 4), (3, 4), (16,), (12,)):
        raise refusal("is not a 4x4 or 3x4 table of numbers")
    if not np.isfinite(matrix).all():
        raise refusal("holds NaN, null or infinity")
    if np.abs(matrix).max() > _LARGEST:
        raise refusal(f"holds a number above {_LARGEST:g}")
    matrix = np.where(np.abs(matrix) < 1 / _LARGEST, 0, matrix).reshape(-1, 4)
    if len(matrix) == 4:
        if np.abs(matrix[3, :3]).max() > _ZERO:
            if np.abs(matrix[:3, 3]).max() > _ZERO:
                raise refusal("does not end with the row 0 0 0 1")
            matrix = matrix.T  # written column by column
        matrix = matrix / (matrix[3, 3] or 1.0)
    lengths = np.linalg.norm(matrix[:3, :3], axis=0)
    if not lengths.all():
        raise refusal("is singular")
    left, stretches, right = np.linalg.svd(matrix[:3, :3] / lengths)
    if np.abs(stretches - 1).max() > _MAX_SHEAR:
        raise refusal("is singular or sheared")
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = left @ right, matrix[:3, 3]
    if np.linalg.det(pose) < 0:
        raise refusal("is mirrored (an axis has a negative scale)")
    return pose


def matrix_from_colmap(quaternion: Floats, translation: Floats) -> Floats:
    """For `rigid_pose`. COLMAP stores world-to-camera, w first, with +Z forward and +Y down."""
    w, axis = quaternion[0], quaternion[1:]
    with np.errstate(all="ignore"):  # rigid_pose names the view
        cross = np.cross(np.eye(3), axis)
        world_to_camera = np.eye(3) + 2 * (w * cross + cross @ cross) / (quaternion @ quaternion)
        rotation = world_to_camera.T
        return np.column_stack([rotation * FLIP_Y_AND_Z, -rotation @ translation])
