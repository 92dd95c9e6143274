"""Points of a scene that has no depth maps, from features that neighbouring images share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.camera import Camera, Floats
from ..core.dataset import View
from ..core.monitor import SILENT, Monitor
from ..core.spreading import some_of
from .epipolar import ray_directions, triangulate
from .features import TOLERANCE_GRAINS
from .matching import MatchedViews, match_views

Landmarks = tuple[Floats, Floats]  # the points, and the depth of each in one view that sees it

_LEAST_PARALLAX_GRAINS = 4.0
_MOST_VIEWS, _FEWEST_PER_VIEW = 120, 20


def find_landmarks(views: Sequence[View], monitor: Monitor = SILENT) -> Landmarks | None:
    views = [views[index] for index in some_of(len(views), _MOST_VIEWS)]
    return triangulate_matches([view.camera for view in views], match_views(views, monitor))


def triangulate_matches(cameras: Sequence[Camera], matched: MatchedViews) -> Landmarks | None:
    """None if there are too few points to trust."""
    points, depths = [np.zeros((0, 3))], [np.zeros(0)]
    for pair, matches in matched.matches.items():
        first, second = both = [cameras[index] for index in pair]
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
    if sum(map(len, depths)) < _FEWEST_PER_VIEW * len(cameras):
        return None
    return np.concatenate(points), np.concatenate(depths)
