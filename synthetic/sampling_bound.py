"""The sampling bound: how close cameras must be for their views to blend without ghosts.

Moving a camera sideways by b shifts a surface at depth z by f b / z pixels. Any one depth can be
compensated for, so what counts is the spread, f b (1 / near - 1 / far). It may be about one pixel
for each layer of depth that a method knows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..backend.core.camera import Floats

LAYER_COUNTS = (1, 4, 16, 64)  # one layer is a pure light field
_PATH_RIGS = ("orbit", "spiral", "animation")
_CAMERAS_MEASURED = 256
# The fourth neighbour is twice as far as the second along a path, and under 1.5 times on a surface.
_PATH_RATIO = 1.7


@dataclass(frozen=True)
class DepthRange:
    """What one view sees. A visible world is infinitely far."""

    focal_px: float
    near: float
    far: float

    @property
    def disparity_px_per_unit(self) -> float:
        return self.focal_px * (1 / self.near - 1 / self.far)


@dataclass(frozen=True)
class Layout:
    """How the training cameras are spread."""

    places: int
    spacing: float  # the mean distance to the nearest neighbour
    dimensions: int  # along a path, over a surface or through a room
    has_edges: bool  # whether the outermost cameras stay where they are as more are added

    @classmethod
    def measure(cls, positions: Floats, rig: str) -> Layout | None:
        """None if they are all in one place."""
        places = np.unique(positions.round(9), axis=0)
        if len(places) < 2:
            return None
        measured = places[:: max(len(places) // _CAMERAS_MEASURED, 1)]
        neighbours = np.array([np.sort(np.linalg.norm(places - p, axis=1))[1:5] for p in measured])
        path = rig in _PATH_RIGS or (
            len(places) > 4 and np.median(neighbours[:, 3] / neighbours[:, 1]) > _PATH_RATIO
        )
        dimensions = 3 if rig in ("interior", "viewpoint") else 1 if path else 2
        has_edges = rig in ("grid", "spiral", "animation")
        return cls(len(places), float(neighbours[:, 0].mean()), dimensions, has_edges)

    def views_for(self, spacing: float) -> int:
        """How many cameras cover the same path, surface or room at another spacing."""
        intervals = self.places ** (1 / self.dimensions) - self.has_edges
        across = intervals * self.spacing / spacing + self.has_edges
        return max(math.ceil(round(across**self.dimensions, 6)), 1)
