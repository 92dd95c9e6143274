"""Cameras that could be added: more of the kind that the dataset already has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ..core.camera import Camera, Floats, focus_of, look_at
from ..core.spacing import farthest_first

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
    lowest, highest = directions[:, 2].min(), directions[:, 2].max()
    heights = rng.uniform(lowest, highest, _DRAWN_PER_CANDIDATE * count)
    turns, level = rng.uniform(0, 2 * np.pi, len(heights)), np.sqrt(1 - heights**2)
    drawn = np.stack([level * np.cos(turns), level * np.sin(turns), heights], axis=1)
    tree = KDTree(directions)
    gaps, nearest = tree.query(drawn)
    near = gaps <= max(tree.query(directions, [2])[0].max(), np.sort(gaps)[count])
    drawn, nearest = drawn[near], nearest[near]
    return [
        replace(like, camera_to_world=look_at(focus + way * _distance(like, focus), focus))
        for index in islice(farthest_first(drawn), count)
        for way, like in [(drawn[index], cameras[nearest[index]])]
    ]


def _between(cameras: Sequence[Camera], count: int, rng: np.random.Generator) -> list[Camera]:
    """Part of the way from a camera to a neighbour, and looking about as any of them does."""
    positions = np.array([camera.position for camera in cameras])
    ranks = np.minimum(np.arange(_NEIGHBOURS) + 2, len(cameras))  # the nearest is the camera itself
    neighbours = KDTree(positions).query(positions, ranks)[1]
    headings = np.sort([np.arctan2(camera.forward[1], camera.forward[0]) for camera in cameras])
    heading_gap_rad = np.median(np.diff(headings)) if len(cameras) > 1 else 0.0
    found = []
    for first, other in rng.integers(len(cameras), size=(count, 2)):
        towards = positions[rng.choice(neighbours[first])] - positions[first]
        # Turning about the vertical keeps the horizon level.
        turn = Rotation.from_rotvec([0, 0, rng.uniform(-1, 1) * heading_gap_rad])
        pose = np.eye(4)
        pose[:3, 3] = positions[first] + rng.uniform(0.1, 0.5) * towards
        pose[:3, :3] = turn.as_matrix() @ cameras[other].rotation
        found.append(replace(cameras[first], camera_to_world=pose))
    return found


def _distance(camera: Camera, point: Floats) -> float:
    return float(np.linalg.norm(camera.position - point))
