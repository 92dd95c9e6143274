"""Points of a scene that has no depth maps, from features that neighbouring images share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.camera import Floats
from ..core.dataset import View
from ..core.monitor import SILENT, Monitor
from ..core.spacing import some_of
from .epipolar import ray_directions, triangulate
from .features import TOLERANCE_GRAINS
from .matching import match_views

_LEAST_PARALLAX_GRAINS = 4.0
_MOST_VIEWS, _FEWEST_PER_VIEW = 120, 20


def find_landmarks(
    views: Sequence[View], monitor: Monitor = SILENT
) -> tuple[Floats, Floats] | None:
    """The points, and the depth of each in one view that sees it. None if too few to trust."""
    views = [views[index] for index in some_of(len(views), _MOST_VIEWS)]
    matched = match_views(views, monitor)
    points, depths = [np.zeros((0, 3))], [np.zeros(0)]
    for pair, matches in matched.matches.items():
        first, second = both = [views[index].camera for index in pair]
        directions = np.stack([
            ray_directions(camera, matched.pixels[index][spots])
            for camera, index, spots in zip(both, pair, matches.spots.T, strict=True)
        ])  # fmt: skip
        origins = np.stack([first.position, second.position])[:, None]
        found, miss_rad = triangulate(origins, directions)
        grain_rad = matched.grains_px[pair[0]] / first.fx
        depth = first.project(found)[1]
        baseline = np.linalg.norm(origins[1] - origins[0])
        sound = (miss_rad < TOLERANCE_GRAINS * grain_rad) & (depth > 0)
        sound &= depth * _LEAST_PARALLAX_GRAINS * grain_rad < baseline
        points.append(found[sound])
        depths.append(depth[sound])
    if sum(map(len, depths)) < _FEWEST_PER_VIEW * len(views):
        return None
    return np.concatenate(points), np.concatenate(depths)
