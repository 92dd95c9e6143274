"""Reads NeRF-synthetic, instant-ngp, nerfstudio, BlenderNeRF and COLMAP datasets."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..dataset import HOLD_OUT_EVERY, SPLITS, Dataset, View
from ..errors import NerfLabError
from . import transforms
from .entries import views_as_listed, views_with_images
from .files import natural_order
from .image_headers import Size
from .layouts import is_colmap_file, read_listing


def read_dataset(path: Path, require_images: bool = True, holdout: int = HOLD_OUT_EVERY) -> Dataset:
    """Reads a folder, a zip or a transforms file. Views whose image is missing are left out.

    If no image exists at all, `require_images=False` returns the cameras alone. Without test
    images, every `holdout`th view is held out, or none if that is 0.
    """
    path = path.absolute()
    listed, root = read_listing(path)
    if not listed["train"]:
        raise NerfLabError(f"{path} lists no training views. Add some, or choose another dataset.")
    oddities: set[str] = set()
    splits = {split: views_with_images(each, root, oddities) for split, each in listed.items()}
    splits = _without_borrowed_images(splits)
    warnings = [
        f"Skipped {missing} of {len(listed[split])} {split} views: their images are missing."
        for split, views in splits.items()
        if (missing := len(listed[split]) - len(views))
    ]
    if not splits["train"]:
        problem = (
            f"None of the {len(listed['train'])} training images of {path} exists; "
            f"the first should be {root / listed['train'][0].image}."
        )
        if require_images:
            raise NerfLabError(f"{problem} Restore the images or correct their paths.")
        splits = {s: views_as_listed(each, root, None, oddities) for s, each in listed.items()}
        warnings = [f"{problem} Only the cameras were read."]
    elif holdout and not splits.get("test") and len(splits["train"]) > 1:
        splits["train"], splits["test"] = _hold_out(splits["train"], holdout)
        warnings.append(f"There are no test images, so one view in {holdout} is held out.")
    splits = {split: splits[split] for split in SPLITS if splits.get(split)}
    return Dataset(path, splits, [*warnings, *sorted(oddities), *_doubts(splits)])


def read_cameras(file: Path, default_size: Size | None = None) -> list[View]:
    """Every view in a transforms file or COLMAP model, whether or not its image exists."""
    file = file.absolute()
    if file.is_dir() or file.suffix.lower() == ".zip" or is_colmap_file(file):
        listed, root = read_listing(file)
        entries = [entry for each in listed.values() for entry in each]
    else:
        entries, root = transforms.read_entries(file), file.parent
    if not entries:
        raise NerfLabError(f"{file} lists no cameras. Choose another file.")
    return views_as_listed(entries, root, default_size, set())


def _without_borrowed_images(splits: dict[str, list[View]]) -> dict[str, list[View]]:
    """Test poses that were never rendered may carry a training image's path."""
    poses = {view.image_path: view.camera.camera_to_world for view in splits["train"]}

    def is_own(view: View) -> bool:
        pose = view.camera.camera_to_world
        return np.allclose(poses.get(view.image_path, pose), pose, atol=1e-4)

    return {s: each if s == "train" else list(filter(is_own, each)) for s, each in splits.items()}


def _hold_out(views: list[View], every: int) -> tuple[list[View], list[View]]:
    by_path = sorted(views, key=lambda view: natural_order(view.image_path))
    names = {view.name for view in by_path[::every]}
    return [v for v in views if v.name not in names], [v for v in views if v.name in names]


def _doubts(splits: dict[str, list[View]]) -> list[str]:
    doubts = []
    times = {view.time for views in splits.values() for view in views} - {None}
    if len(times) > 1:
        doubts.append(
            f"The views have {len(times)} different values of time: the scene may move, "
            "and only still scenes can be trained."
        )
    trained_on = {view.image_path for view in splits["train"]}
    if shared := sum(view.image_path in trained_on for view in splits.get("test", [])):
        doubts.append(f"{shared} test images are also training images, which flatters the scores.")
    return doubts
