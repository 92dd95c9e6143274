"""The planned cameras and the subject's bounds, as pairs of points."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ...backend.core.camera import Camera, Floats
from ...synthetic.blender.view_planning import plan_views
from ..engine.field_placement import box_corners
from ..properties.setting_groups import export_settings

_FRUSTUM_SHARE = 0.08  # of the subject's diagonal
_FRUSTUM_EDGES = [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1]
_BOX_EDGES = [
    corner
    for pair in itertools.combinations(range(8), 2)
    if (pair[0] ^ pair[1]).bit_count() == 1
    for corner in pair
]


def plan_lines(context: Any) -> tuple[dict[str, Floats], str]:
    """For "bounds", and for each split that has cameras; and the rig that they are of."""
    plan = plan_views(context, export_settings(context.scene))
    bounds = np.asarray(plan.bounds)
    length = _FRUSTUM_SHARE * float(np.linalg.norm(bounds[1] - bounds[0]))
    lines = {"bounds": box_corners(bounds)[_BOX_EDGES]}
    for split, cameras in plan.cameras.items():
        if cameras:
            lines[split] = np.vstack([_frustum_lines(each, length) for each in cameras])
    return {key: points.astype(np.float32) for key, points in lines.items()}, plan.rig


def _frustum_lines(camera: Camera, length: float) -> Floats:
    return np.vstack([camera.position, camera.corners(length)])[_FRUSTUM_EDGES]
