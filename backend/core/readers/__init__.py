"""Reads NeRF-synthetic, instant-ngp, nerfstudio, BlenderNeRF, COLMAP and LLFF datasets."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np

from ..dataset import HOLD_OUT_EVERY, SPLITS, Dataset, View
from ..errors import NerfLabError
from . import transforms
from .entries import Unusable, views_as_listed, views_with_images
from .files import FileFinder, natural_order
from .image_headers import Size
from .image_search import unused_files, with_images_found
from .layouts import Listing, is_part_of_folder, read_listing
from .masks import with_masks_found
from .orientation import choose_orientations


def read_dataset(
    path: Path, require_images: bool = True, holdout: int | None = None, literal: bool = False
) -> Dataset:
    """Reads a folder, a zip or a transforms file. Views whose image is missing are left out.

    If no image exists at all, `require_images=False` returns the cameras alone. Without test
    images, every `holdout`th view is held out, or none if that is 0. By default it is every 8th,
    except in an export of ours that was made without test views.

    `literal` takes the first COLMAP model, only the masks that are listed, and pixels as they
    are stored. That is what the runs of release 0.3.0 were trained on.
    """
    if holdout is not None and (holdout < 0 or holdout == 1):
        raise NerfLabError(f"holdout is {holdout}. Make it 2 or more, or 0 to hold out no view.")
    path = path.absolute()
    oddities: set[str] = set()
    listing = read_listing(path, oddities, literal)
    listed = listing.splits
    if not listed["train"]:
        raise NerfLabError(f"{path} lists no training views. Add some, or choose another dataset.")
    splits, warnings = _read_views(with_images_found(listing, oddities), literal, oddities)
    if holdout is None:
        is_all_wanted = listed["train"][0].is_exported and not listed.get("test")
        holdout = 0 if is_all_wanted else HOLD_OUT_EVERY
    if not splits["train"]:
        problem = (
            f"None of the {len(listed['train'])} training images of {path} exists; "
            f"the first should be {listing.root / listed['train'][0].image}."
        )
        if require_images:
            raise NerfLabError(f"{problem} Restore the images or correct their paths.")
        unusable = Unusable()
        splits = {
            split: views_as_listed(each, listing.root, None, oddities, partial(unusable.add, split))
            for split, each in listed.items()
        }
        warnings = [f"{problem} Only the cameras were read.", *unusable.report(splits)]
    elif holdout and not splits.get("test") and len(splits["train"]) > 1:
        splits["train"], splits["test"] = _hold_out(splits["train"], holdout)
        warnings.append(f"There are no test images, so one view in {holdout} is held out.")
    splits = {split: splits[split] for split in SPLITS if splits.get(split)}
    return Dataset(path, splits, [*warnings, *sorted(oddities), *_doubts(splits)])


def read_cameras(file: Path, default_size: Size | None = None) -> list[View]:
    """Every view in a transforms file, COLMAP model or LLFF file, with or without its image."""
    file = file.absolute()
    if file.is_dir() or file.suffix.lower() == ".zip" or is_part_of_folder(file):
        listing = read_listing(file, set())
        entries, root = [e for each in listing.splits.values() for e in each], listing.root
    else:
        entries, root = transforms.read_entries(file), file.parent
    if not entries:
        raise NerfLabError(f"{file} lists no cameras. Choose another file.")
    return views_as_listed(entries, root, default_size, set())


def _read_views(
    listing: Listing, literal: bool, oddities: set[str]
) -> tuple[dict[str, list[View]], list[str]]:
    """Those that have an image and a usable camera, and warnings that count the rest."""
    listed, finder, unusable = listing.splits, FileFinder(listing.root), Unusable()
    entries = [entry for each in listed.values() for entry in each]
    found = [(entry, image) for entry in entries if (image := finder.find(entry.image))]
    orientations = {} if literal else choose_orientations(found, oddities)
    splits = {
        split: views_with_images(each, finder, orientations, partial(unusable.add, split), oddities)
        for split, each in listed.items()
    }
    skipped = unusable.report(splits)
    splits = _without_borrowed_images(splits)
    if not literal:
        splits = with_masks_found(splits, found, listing.folder, oddities)
    views = [view for each in splits.values() for view in each]
    wanting = {image for entry, image in found if entry.mask}
    if lacking := sum(view.image_path in wanting and not view.mask_path for view in views):
        oddities.add(f"{lacking} listed masks are missing; those images are used whole.")
    oddities.update(unused_files({image for _, image in found}, views, listing.folder))
    warnings = [
        f"Skipped {missing} of {len(listed[split])} {split} views: their images are missing."
        for split, each in splits.items()
        if (missing := len(listed[split]) - len(each) - unusable.count(split))
    ]
    return splits, [*warnings, *skipped]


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
