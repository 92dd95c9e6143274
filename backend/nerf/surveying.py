"""What the views tell about each other before a field is trained on them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.camera import Camera
from ..core.dataset import View
from ..core.monitor import Monitor
from ..multiview.bundle_adjustment import MOST_CAMERAS, adjust_bundle
from ..multiview.features import EXACT
from ..multiview.landmarks import find_landmarks, triangulate_matches
from ..multiview.matching import match_views
from ..multiview.outlines import Outlines
from ..multiview.sightings import gather_sightings
from .photos import Photos


def with_landmarks(photos: Photos, views: Sequence[View], monitor: Monitor) -> Photos:
    return replace(photos, landmarks=find_landmarks(views, monitor))


def with_pins(photos: Photos, views: Sequence[View], monitor: Monitor) -> Photos:
    """Many views are dealt into groups, each of which covers the scene and is adjusted alone."""
    pins, landmarks = np.zeros((len(views), 6)), None
    groups = math.ceil(len(views) / MOST_CAMERAS)
    for first in range(groups):
        outlines = Outlines(views[first::groups])
        matched = match_views(views[first::groups], monitor, outlines.add, EXACT)
        positions = np.array([camera.position for camera in outlines.cameras])
        pins[first::groups] = adjust_bundle(positions, gather_sightings(matched, outlines), monitor)
        if photos.needs_landmarks and not landmarks:
            moved = list(map(Camera.moved, outlines.cameras, pins[first::groups]))
            landmarks = triangulate_matches(moved, matched)
    return replace(photos.pinned(pins), landmarks=landmarks)
