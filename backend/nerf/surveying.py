"""What matched features tell about a whole scene before it is trained."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.dataset import View
from ..core.monitor import Monitor
from ..multiview.bundle_adjustment import Sightings, adjust_bundle
from ..multiview.features import EXACT, QUICK
from ..multiview.landmarks import find_landmarks, triangulate_matches
from ..multiview.matching import match_views
from .photos import Photos

_MOST_VIEWS_IN_DETAIL = 300  # more views overlap enough to make up for fewer features


def surveyed(photos: Photos, views: Sequence[View], refine_poses: bool, monitor: Monitor) -> Photos:
    """With landmarks if there is no depth, and with pinned cameras if poses are refined."""
    if not refine_poses:
        return replace(photos, landmarks=find_landmarks(views, monitor))
    effort = EXACT if len(views) <= _MOST_VIEWS_IN_DETAIL else QUICK
    matched = match_views(views, monitor, effort=effort)
    positions = np.array([camera.position for camera in photos.cameras])
    photos = photos.pinned(adjust_bundle(positions, Sightings.of(photos.cameras, matched), monitor))
    if len(photos.depths):
        return photos
    return replace(photos, landmarks=triangulate_matches(photos.cameras, matched))
