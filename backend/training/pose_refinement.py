"""What the views tell about each other before a field is trained on them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.camera import Floats
from ..core.dataset import CUT_OUT, View
from ..core.monitor import Monitor
from ..poses.bundle_adjustment import MOST_CAMERAS, adjust_bundle
from ..poses.features import EXACT
from ..poses.landmarks import find_landmarks
from ..poses.matching import match_views
from ..poses.observations import gather_observations
from ..poses.outlines import Outlines
from .training_images import TrainingImages


def with_matched_views(
    images: TrainingImages, views: Sequence[View], refine_poses: bool, monitor: Monitor
) -> TrainingImages:
    # Features are not looked for where an image is transparent.
    views = [replace(view, mask_meaning=CUT_OUT) for view in views]
    if refine_poses:
        images = images.corrected(_pose_corrections(views, monitor))
    if images.needs_landmarks:
        # Matched anew, because finer features favour the distance and would widen the core.
        moved = [replace(v, camera=c) for v, c in zip(views, images.cameras, strict=True)]
        images = replace(images, landmarks=find_landmarks(moved, monitor))
    return images


def _pose_corrections(views: Sequence[View], monitor: Monitor) -> Floats:
    """Many views are dealt into groups, each of which covers the scene and is adjusted alone."""
    pose_corrections, groups = np.zeros((len(views), 6)), math.ceil(len(views) / MOST_CAMERAS)
    for first in range(groups):
        outlines = Outlines(views[first::groups])
        matched = match_views(views[first::groups], monitor, outlines.add, EXACT)
        positions = np.array([camera.position for camera in outlines.cameras])
        pose_corrections[first::groups] = adjust_bundle(
            positions, gather_observations(matched, outlines), monitor
        )
    return pose_corrections
