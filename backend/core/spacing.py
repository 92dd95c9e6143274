"""Points, directions and cameras that lie evenly apart, or close together."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .camera import Camera, Floats

GOLDEN_ANGLE_RAD = math.pi * (3 - math.sqrt(5))


_ROLL_WEIGHT = 0.5


def farthest_first(points: Floats, away_from: Floats | None = None) -> Iterator[int]:
    """The number of every point once, each the farthest from all before it."""
    gaps = np.full(len(points), np.inf)
    if away_from is not None:
        gaps = np.linalg.norm(points - away_from, axis=1)
    for _ in points:
        yield (index := int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(points - points[index], axis=1))
        gaps[index] = -1


def some_of(total: int, most: int) -> list[int]:
    """Up to `most` of the numbers below `total`, evenly from the first to the last."""
    return np.unique(np.linspace(0, total - 1, most).astype(int)).tolist()


def lattice(count: int, low: float = -1, high: float = 1, phase_rad: float = 0) -> Floats:
    """Fibonacci's: directions that each have the same area of a sphere between two heights."""
    heights = low + (high - low) * (np.arange(count) + 0.5) / max(count, 1)
    return directions_at(phase_rad + GOLDEN_ANGLE_RAD * np.arange(count), np.arcsin(heights))


def directions_at(azimuth_rad: Floats, elevation_rad: Floats) -> Floats:
    level = np.cos(elevation_rad)
    return np.stack(
        [level * np.cos(azimuth_rad), level * np.sin(azimuth_rad), np.sin(elevation_rad)], 1
    )


class PoseIndex:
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
