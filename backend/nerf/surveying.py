"""What the views tell about each other before a field is trained on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.dataset import View
from ..core.monitor import Monitor
from ..multiview.bundle_adjustment import adjust_bundle
from ..multiview.features import EXACT, QUICK
from ..multiview.landmarks import find_landmarks, triangulate_matches
from ..multiview.matching import match_views
from ..multiview.outlines import Outlines
from ..multiview.sightings import gather_sightings
from .photos import Photos

_MOST_VIEWS_IN_DETAIL = 300  # more views overlap enough to make up for fewer features


def with_landmarks(photos: Photos, views: Sequence[View], monitor: Monitor) -> Photos:
    return replace(photos, landmarks=find_landmarks(views, monitor))


def with_pins(photos: Photos, views: Sequence[View], monitor: Monitor) -> Photos:
    """Any landmarks come from the same matches, once the cameras are right."""
    effort = EXACT if len(views) <= _MOST_VIEWS_IN_DETAIL else QUICK
    outlines = Outlines(views)
    matched = match_views(views, monitor, outlines.add, effort)
    positions = np.array([camera.position for camera in photos.cameras])
    photos = photos.pinned(adjust_bundle(positions, gather_sightings(matched, outlines), monitor))
    if photos.needs_landmarks:
        return replace(photos, landmarks=triangulate_matches(photos.cameras, matched))
    return photos
