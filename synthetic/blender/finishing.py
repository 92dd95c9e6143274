"""The files that describe a whole dataset: its points, its COLMAP model and its transforms."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ...backend.core.folders import remove_partial_files
from ..colmap import MODEL_FOLDER, write_colmap
from ..folder import OWN_FOLDER
from ..plan import Plan
from ..points import MOST_POINTS, Points, sample_points, sampled_views, write_points
from ..transforms import COLOUR, DEPTH, NORMAL, write_transforms
from .image_files import read_image
from .studio import Studio


def write_camera_files(studio: Studio, out: Path) -> Points:
    """Every view is in `out`, and no other job can be writing these files."""
    for folder in (out, out / MODEL_FOLDER, out / OWN_FOLDER):
        remove_partial_files(folder)
    plan, colour = studio.plan, studio.context.scene.view_settings.view_transform
    points = _gather_points(out, plan)
    write_points(out, points)
    write_colmap(out, plan, points)
    write_transforms(out, plan, studio.settings, colour)
    return points


def _gather_points(out: Path, plan: Plan) -> Points:
    """From the files, so that a resumed export gives the same cloud as an unbroken one."""
    numbers = sampled_views(plan)

    def sample(number: int) -> Points:
        shot = plan.shots[number]
        rgba, depth, normal = (
            read_image(out / f"{shot.stem}{suffix}")[0] for suffix in (COLOUR, DEPTH, NORMAL)
        )
        camera, count = plan.dataset_camera(shot), MOST_POINTS // len(numbers)
        return sample_points(number, camera, rgba, depth[..., 0], normal, count)

    with ThreadPoolExecutor(2) as pool:
        return np.concatenate(list(pool.map(sample, numbers)))
