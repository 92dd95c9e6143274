"""Camera poses around a subject.

Each rig returns camera-to-world matrices by split. Held-out views lie between the training views:
never on one, and never outside the range that they cover.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ..backend.core.camera import Camera, Floats, look_at
from ..backend.core.dataset import SPLITS
from ..backend.core.spacing import GOLDEN_ANGLE_RAD, directions_at, lattice

Poses = dict[str, list[Floats]]

_MARGIN = 1.05
_PHASES_TRIED = 16
_VIEWS_COMPARED = 256
_SPIRAL_TURNS = 3
_GRID_HALF_WIDTH = 0.5  # in radii of the subject


def split_rng(seed: int, split: str) -> np.random.Generator:
    """A stream for each split, so that the size of one does not move the others."""
    return np.random.default_rng([seed, SPLITS.index(split)])


def pinhole(size: tuple[int, int], fov_rad: float) -> Camera:
    """A centred camera at the origin that sees `fov_rad` across its longer side."""
    width, height = size
    focal_px = max(size) / 2 / math.tan(fov_rad / 2)
    return Camera(width, height, focal_px, focal_px, width / 2, height / 2, np.eye(4))


def framing_distance(radius: float, lens: Camera) -> float:
    """How far away a sphere just fits the image."""
    half_angle_rad = math.atan(min(lens.width / lens.fx, lens.height / lens.fy) / 2)
    return _MARGIN * radius / math.sin(half_angle_rad)


def between(intervals: int, count: int, rng: np.random.Generator) -> Floats:
    """`count` evenly spread numbers from 0 to `intervals`, each well clear of a whole number."""
    even = (np.arange(count) + rng.uniform(0.25, 0.75)) * intervals / max(count, 1)
    return _clear_of_whole(even)


def spread_directions(
    counts: Mapping[str, int], elevation_rad: Floats, seed: int
) -> dict[str, Floats]:
    """Fibonacci lattices, which give each view the same area of the band."""
    low, high = np.sin(elevation_rad)
    train = lattice(counts["train"], low, high, split_rng(seed, "train").uniform(0, math.tau))
    directions = {"train": train}
    for split in SPLITS[1:]:
        phases = split_rng(seed, split).uniform(0, math.tau, _PHASES_TRIED)
        tried = [lattice(counts[split], train[0, 2], train[-1, 2], phase) for phase in phases]
        directions[split] = min(
            tried, key=lambda each: (each[:_VIEWS_COMPARED] @ train.T).max(initial=-1)
        )
    return directions


def all_around(count: int) -> Floats:
    """Directions that are evenly spread over the sphere."""
    return lattice(count, -1, 1, split_rng(0, "train").uniform(0, math.tau))


def path_directions(
    counts: Mapping[str, int], elevation_rad: Floats, seed: int, closed: bool
) -> dict[str, Floats]:
    """Views in order along a closed ring, or along a spiral."""
    intervals = counts["train"] if closed else max(counts["train"] - 1, 1)
    start_rad = split_rng(seed, "train").uniform(0, math.tau)
    # A spiral with few views turns less, so that they still spread in azimuth.
    turns = 1 if closed else min(_SPIRAL_TURNS, intervals / 7)
    directions = {}
    for split, count in counts.items():
        held_out = between(intervals, count, split_rng(seed, split))
        along = (np.arange(count) if split == "train" else held_out) / intervals
        rise = np.full(count, 0.5) if closed else along
        elevations = np.interp(rise, [0, 1], elevation_rad)
        directions[split] = directions_at(start_rad + math.tau * turns * along, elevations)
    return directions


def facing(centre: Floats, distance: float, directions: Mapping[str, Floats]) -> Poses:
    return {
        split: [look_at(centre + distance * direction, centre) for direction in each]
        for split, each in directions.items()
    }


def grid_distance(radius: float, lens: Camera) -> float:
    """How far away a sphere fits the image from every place on the grid."""
    return framing_distance(radius * (1 + _GRID_HALF_WIDTH), lens)


def grid(counts: Mapping[str, int], middle: Floats, radius: float, seed: int) -> Poses:
    """Copies of the pose `middle`, moved across its own image plane, row by row."""
    columns = math.ceil(math.sqrt(counts["train"]))
    rows = math.ceil(counts["train"] / columns)
    step = 2 * _GRID_HALF_WIDTH * radius / max(columns - 1, 1)
    poses: Poses = {}
    for split, count in counts.items():
        index = np.arange(count)
        column, row = index % columns * 1.0, index // columns * 1.0
        if split != "train":
            rng, full_rows = split_rng(seed, split), counts["train"] // columns
            column = between(max(columns - 1, 1), count, rng)
            scattered = (rng.random() + index * GOLDEN_ANGLE_RAD / math.tau) % 1
            row = _clear_of_whole(scattered * (full_rows - 1)) * (full_rows > 1)
        offsets = step * np.stack([column - (columns - 1) / 2, (rows - 1) / 2 - row], 1)
        moved = np.tile(middle, (count, 1, 1))
        moved[:, :3, 3] += offsets @ middle[:3, :2].T
        poses[split] = list(moved)
    return poses


def _clear_of_whole(values: Floats) -> Floats:
    return np.floor(values) + 0.25 + values % 1 / 2
