"""What the views tell about each other before a field is trained on them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.camera import Floats
from ..core.dataset import View
from ..core.monitor import Monitor
from ..multiview.bundle_adjustment import MOST_CAMERAS, adjust_bundle
from ..multiview.features import EXACT
from ..multiview.landmarks import find_landmarks
from ..multiview.matching import match_views
from ..multiview.outlines import Outlines
from ..multiview.sightings import gather_sightings
from .photos import Photos


def surveyed(photos: Photos, views: Sequence[View], refine_poses: bool, monitor: Monitor) -> Photos:
    if refine_poses:
        photos = photos.pinned(_pins(views, monitor))
    if photos.needs_landmarks:
        # Matched anew, because finer features favour the distance and would widen the core.
        moved = [replace(v, camera=c) for v, c in zip(views, photos.cameras, strict=True)]
        photos = replace(photos, landmarks=find_landmarks(moved, monitor))
    return photos


def _pins(views: Sequence[View], monitor: Monitor) -> Floats:
    """Many views are dealt into groups, each of which covers the scene and is adjusted alone."""
    pins, groups = np.zeros((len(views), 6)), math.ceil(len(views) / MOST_CAMERAS)
    for first in range(groups):
        outlines = Outlines(views[first::groups])
        matched = match_views(views[first::groups], monitor, outlines.add, EXACT)
        positions = np.array([camera.position for camera in outlines.cameras])
        pins[first::groups] = adjust_bundle(positions, gather_sightings(matched, outlines), monitor)
    return pins
