"""Whether photos agree better with their poses as they are stored than as EXIF turns them.

The readers judge without decoding an image, so a stale tag on a camera that was not rolled looks
to them like a pose of the upright picture.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ..core.dataset import View
from ..core.readers.image_headers import turned_size
from ..core.spacing import some_of
from ..imaging.images import load_rgba8
from .features import Features, find_features, match_features
from .neighbours import find_neighbours

AS_STORED = "The images fit their poses as they are stored, so they are not turned after all."
_REFERENCES, _PARTNERS = 4, 3
_FITTING_GRAINS = 3.0
_LEAD, _FEWEST_MATCHES = 2, 20


def fit_as_stored(views: Sequence[View]) -> bool:
    """If so, every view's orientation should be 1. False where that would change a camera."""
    turned = [index for index, view in enumerate(views) if view.orientation > 1]
    sizes = {i: (views[i].camera.width, views[i].camera.height) for i in turned}
    if not turned or any(turned_size(s, views[i].orientation) != s for i, s in sizes.items()):
        return False
    neighbours = find_neighbours(views)

    def nearest(index: int) -> list[int]:
        pose = views[index].camera.camera_to_world
        gaps = {
            i: np.linalg.norm(views[i].camera.camera_to_world - pose) for i in neighbours[index]
        }
        return sorted(gaps, key=lambda other: gaps[other])[:_PARTNERS]

    references = [turned[rank] for rank in some_of(len(turned), _REFERENCES)]
    pairs = [(index, other) for index in references for other in nearest(index)]

    @cache
    def features(index: int, orientation: int) -> Features:
        view = replace(views[index], orientation=orientation)
        return find_features(view.camera, load_rgba8(view))

    def fitting_matches(pair: tuple[int, int], as_stored: bool) -> int:
        first, second = (features(i, 1 if as_stored else views[i].orientation) for i in pair)
        matches = match_features((views[pair[0]].camera, views[pair[1]].camera), first, second)
        return int((matches.errors_px < _FITTING_GRAINS * first.grain_px).sum())

    stored, upright = (sum(fitting_matches(p, way) for p in pairs) for way in (True, False))
    return stored > max(_LEAD * upright, _FEWEST_MATCHES)
