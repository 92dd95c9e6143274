"""How far a view's outline is from the planes that graze the subject in other views."""

from __future__ import annotations

import numpy as np

from ..multiview.epipolar import unit
from ..multiview.outlines import Outlines
from .judging import Flags, Misfit, Residuals

_FEWEST_TANGENTS = 4
_FLOOR_PX, _FLOOR_RAD = 0.15, np.radians(0.025)


def measure_outline(outlines: Outlines, index: int, trusted: Flags) -> Misfit | None:
    tangents, camera = outlines.tangents(index), outlines.cameras[index]
    if tangents is None or not len(tangents.partners):
        return None
    positions = np.array([outlines.cameras[other].position for other in tangents.partners])
    normals = np.cross(unit(positions - camera.position), tangents.own_rays)
    residuals = Residuals(
        tangents.partners,
        camera.fx * tangents.gaps_rad * np.linalg.norm(normals, axis=-1),
        camera.fx * np.cross(tangents.own_rays, unit(normals)),
    )
    return residuals.misfit(trusted, 0.7, _FEWEST_TANGENTS, max(_FLOOR_PX, _FLOOR_RAD * camera.fx))
