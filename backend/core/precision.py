"""Meshes hold float32, whose steps are half a metre at the coordinates of a map."""

from __future__ import annotations

import numpy as np

from .camera import Floats

_FAR_SIZES = 100


def local_origin(points: Floats) -> Floats:
    """Zero, unless the points lie far from it for their size. Float32 holds it exactly."""
    if len(points):
        low, high = np.array([(axis.min(), axis.max()) for axis in points.T], float).T
        centre = (low + high) / 2
        if np.abs(centre).max() > _FAR_SIZES * (high - low).max():
            return centre.astype(np.float32).astype(float)
    return np.zeros(3)
