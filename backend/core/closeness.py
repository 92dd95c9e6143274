"""How alike camera poses are, whatever the scene's units."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from .camera import Camera, Floats
from .spreading import farthest_first

_ROLL_WEIGHT = 0.5


class Poses:
    """A move by the cameras' own spread counts as much as a turn of a radian."""

    def __init__(self, cameras: Sequence[Camera]) -> None:
        positions = np.array([camera.position for camera in cameras])
        self.centre = positions.mean(axis=0)
        self._spread = float(np.linalg.norm(positions.std(axis=0))) or 1.0
        self._points = np.array([self._point(camera) for camera in cameras])

    def closest(self, camera: Camera, count: int) -> list[int]:
        apart = np.linalg.norm(self._points - self._point(camera), axis=1)
        return [int(view) for view in np.argsort(apart)[:count]]

    def most_varied_first(self) -> Iterator[int]:
        return farthest_first(self._points)

    def _point(self, camera: Camera) -> Floats:
        place = (camera.position - self.centre) / self._spread
        return np.concatenate([place, camera.forward, _ROLL_WEIGHT * camera.rotation[:, 1]])
