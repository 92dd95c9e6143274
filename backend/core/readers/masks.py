"""Masks that the camera file does not list, in the places where other tools keep them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..dataset import View
from .entries import Entry
from .files import (
    IMAGE_SUFFIXES,
    FileFinder,
    files_in,
    natural_order,
    some_names,
    subfolders,
    without_image_suffix,
)

_DYNAMIC = "dynamic_mask"  # instant-ngp's, in which white marks what to ignore
_FOLDER = re.compile(
    r"(?:(?P<of>.+)[_-])?(?:masks?|alphas?|mattes?)(?:_(?P<scale>\d+))?", re.IGNORECASE
)
_OF_THE_SUBJECT = (None, "image", "images", "fg", "foreground", "object", "subject", "dynamic")
_NAME = re.compile(rf"^({_DYNAMIC}|mask)_|[._-](mask|alpha)\.\w+$", re.IGNORECASE)
_BESIDE_THE_IMAGE = (
    _DYNAMIC + "_{stem}.png", "{name}.mask.png", "{stem}.mask.png", "{stem}_mask.png",
    "{stem}-mask.png", "mask_{stem}.png", "{name}.alpha.png", "{stem}.alpha.png",
    "{stem}_alpha.png", "{stem}_mask.jpg",
)  # fmt: skip
_IN_A_FOLDER = ("{name}.png", *("{stem}" + suffix for suffix in IMAGE_SUFFIXES), *_BESIDE_THE_IMAGE)
_MOST_LEVELS_UP = 3


def is_mask_folder(folder: Path) -> bool:
    return bool(_FOLDER.fullmatch(folder.name))


def is_mask_name(name: str) -> bool:
    return bool(_NAME.search(name))


def with_masks_found(
    splits: dict[str, list[View]],
    listed: Sequence[tuple[Entry, Path]],
    folder: Path,
    warnings: set[str],
) -> dict[str, list[View]]:
    """A file that lists masks is taken at its word: its other views have none."""
    named = {image: entry.mask.name for entry, image in listed if entry.mask}
    images, finder = {image for _, image in listed}, FileFinder(folder)
    folders_for = cache(lambda place: _mask_folders(place, folder))
    has_masks_beside = cache(lambda place: any(is_mask_name(f.name) for f in files_in(place)))

    def find(image: Path) -> Path | None:
        def look(place: Path, patterns: Sequence[str]) -> Path | None:
            stem = without_image_suffix(image.name)
            names = [pattern.format(name=image.name, stem=stem) for pattern in patterns]
            mask = finder.first_in(place, [named[image], *names] if named else names)
            return None if mask in images else mask

        beside = look(image.parent, _BESIDE_THE_IMAGE) if has_masks_beside(image.parent) else None
        apart = (look(place, _IN_A_FOLDER) for place in folders_for(image.parent))
        return beside or next(filter(None, apart), None)

    views = [view for each in splits.values() for view in each]
    bare = {view.image_path for view in views if not view.mask_path}
    found = {
        image: mask for image in (bare & set(named) if named else bare) if (mask := find(image))
    }
    if not named:
        # masks/r_0.png cannot belong to both train/r_0.png and test/r_0.png.
        claims = Counter(found.values())
        found = {image: mask for image, mask in found.items() if claims[mask] == 1}
        if found and len(found) < len(bare):
            lacking = some_names(sorted(image.name for image in bare - set(found)))
            warnings.add(
                f"{len(bare) - len(found)} views have no mask, unlike the rest: {lacking}."
            )
        places = {place for image in images for place in folders_for(image.parent)}
        taken = set(found.values())
        for place in {mask.parent for mask in taken} & places or places:
            if unused := [file.name for file in files_in(place) if file not in taken]:
                warnings.add(
                    f"{len(unused)} masks in {place} match no single view by name and are not "
                    f"used: {some_names(unused)}."
                )

    def masked(view: View) -> View:
        if not (mask := found.get(view.image_path)):
            return view
        if any(name.lower().startswith(_DYNAMIC) for name in (mask.name, mask.parent.name)):
            return replace(view, mask_path=mask, mask_hint="ignore", mask_is_inverted=True)
        return replace(view, mask_path=mask)

    return {split: list(map(masked, each)) for split, each in splits.items()}


def _mask_folders(place: Path, dataset: Path) -> list[Path]:
    """Where masks for the images in `place` may be. Its own subfolders may be repeated there."""
    found = []
    for base in (place, *place.parents[:_MOST_LEVELS_UP]):
        below = place.relative_to(base).parts
        is_near = len(below) < 2 and all(part.startswith("images") for part in below)
        if not (is_near or base.is_relative_to(dataset)):
            break
        own = below[0].lower() if below else ""
        ranked = []
        for folder in subfolders(base):
            match = _FOLDER.fullmatch(folder.name.lower())
            if match and match["of"] in (*_OF_THE_SUBJECT, own):
                is_other_scale = (match["scale"] or "") != own.partition("_")[2]
                ranked.append((match["of"] != own, is_other_scale, natural_order(folder), folder))
        for *_, folder in sorted(ranked):
            found += [folder.joinpath(*below), folder.joinpath(*below[1:])]
    return [folder for folder in dict.fromkeys(found) if folder.is_dir()]
