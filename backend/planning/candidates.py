"""Cameras that could be added: more of the kind that the dataset already has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ..core.camera import Camera, Floats, focus_of, look_at

_AIM_TOLERANCE = 0.999  # the cosine between a camera's axis and the way to the focus
_NEIGHBOURS = 3
_DRAWN_PER_CANDIDATE = 8


def candidate_cameras(
    cameras: Sequence[Camera], count: int, rng: np.random.Generator
) -> list[Camera]:
    focus = focus_of(cameras)
    offsets = np.array([camera.position for camera in cameras]) - focus
    directions = offsets / np.linalg.norm(offsets, axis=1, keepdims=True).clip(1e-12)
    aims = -np.einsum("ni,ni->n", directions, [camera.forward for camera in cameras])
    if aims.min() > _AIM_TOLERANCE:
        return _around(cameras, focus, directions, count, rng)
    return _between(cameras, count, rng)


def _around(
    cameras: Sequence[Camera],
    focus: Floats,
    directions: Floats,
    count: int,
    rng: np.random.Generator,
) -> list[Camera]:
    """Spread over the heights that the cameras span, and no farther from one than the next is."""
    heights = rng.uniform(*np.quantile(directions[:, 2], [0, 1]), _DRAWN_PER_CANDIDATE * count)
    turns, level = rng.uniform(0, 2 * np.pi, len(heights)), np.sqrt(1 - heights**2)
    drawn = np.stack([level * np.cos(turns), level * np.sin(turns), heights], axis=1)
    tree = KDTree(directions)
    gaps, nearest = tree.query(drawn)
    near = gaps <= max(tree.query(directions, [2])[0].max(), np.sort(gaps)[count])
    drawn, nearest = drawn[near], nearest[near]
    return [
        replace(like, camera_to_world=look_at(focus + way * _distance(like, focus), focus))
        for index in _spread_out(drawn, count)
        for way, like in [(drawn[index], cameras[nearest[index]])]
    ]


def _between(cameras: Sequence[Camera], count: int, rng: np.random.Generator) -> list[Camera]:
    """Part of the way from a camera to a neighbour, and turned towards how any other looks."""
    positions = np.array([camera.position for camera in cameras])
    ranks = np.minimum(np.arange(_NEIGHBOURS) + 2, len(cameras))  # the nearest is the camera itself
    neighbours = KDTree(positions).query(positions, ranks)[1]
    found = []
    for first in rng.integers(len(cameras), size=count):
        camera, other = cameras[first], cameras[rng.integers(len(cameras))]
        pose = np.eye(4)
        towards = positions[rng.choice(neighbours[first])] - camera.position
        pose[:3, 3] = camera.position + rng.uniform(0.2, 0.8) * towards
        # Turning about the vertical keeps the horizon level.
        (x, y, _), (u, v, _) = camera.forward, other.forward
        turn_rad = rng.uniform(0, 0.5) * np.arctan2(x * v - y * u, x * u + y * v)
        pose[:3, :3] = Rotation.from_rotvec([0, 0, turn_rad]).as_matrix() @ camera.rotation
        found.append(replace(camera, camera_to_world=pose))
    return found


def _distance(camera: Camera, point: Floats) -> float:
    return float(np.linalg.norm(camera.position - point))


def _spread_out(points: Floats, count: int) -> list[int]:
    """Each point is the farthest from those before it."""
    chosen, gaps = [], np.full(len(points), np.inf)
    for _ in range(count):
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return chosen
