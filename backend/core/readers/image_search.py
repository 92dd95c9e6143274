"""Images that are not where the camera file says, and files that it does not mention."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ..dataset import View
from .entries import Entry
from .files import FileFinder, files_in, some_names, subfolders, without_image_suffix
from .layouts import Listing
from .llff import photo_sets
from .masks import is_mask_folder, is_mask_name

_PHOTO_FOLDER = re.compile(r"(images?|imgs?|input|rgba?|colou?r|frames|photos)(_\d+)?", re.I)
_OTHER_DATA = re.compile(r"depth|normal|disp|seg|label|flow|conf|thumb|render|^(val|test)$", re.I)
_DEPTH_FOLDERS = ("depth", "depths")
_SAMPLED = 50


def with_images_found(listing: Listing, warnings: set[str]) -> Listing:
    """Looks nearby only if no training image is in place, so a deleted image stays deleted."""
    train = listing.splits["train"]
    if any(map(FileFinder(listing.root).find, (entry.image for entry in train))):
        return listing
    # The paths may start a folder further up, or from where a link to the camera file leads.
    homes = [listing.folder, listing.file.resolve().parent]
    homes = list(dict.fromkeys([*homes, *(home.parent for home in homes)]))
    for home in homes:
        finder = FileFinder(home)
        if any(entry.image.parent.name and finder.find(entry.image) for entry in train):
            warnings.add(f"The images are not where they are listed; their paths start at {home}.")
            return replace(listing, root=home, folder=home)
    for folders in _places(listing.folder, homes):
        matches = [(folder, moved) for folder in folders if (moved := _moved(train, folder))]
        if len(matches) > 1:  # a guess could pair the poses with the wrong pictures
            return listing
        for folder, moved in matches:
            warnings.add(f"The images are not where they are listed; those in {folder} are used.")
            splits = {
                split: _moved(each, folder.parent / split) or _moved(each, folder) or each
                for split, each in listing.splits.items()
            }
            return replace(listing, splits={**splits, "train": moved})
    return _numbered(listing, warnings)


def _places(own: Path, homes: Sequence[Path]) -> Iterator[list[Path]]:
    """Groups of equally likely folders, the likeliest first."""
    yield [own]
    yield [own / "train"]
    for home in homes:
        named = [folder for folder in subfolders(home) if _PHOTO_FOLDER.fullmatch(folder.name)]
        named.sort(
            key=lambda folder: (int(folder.name.partition("_")[2] or 1), folder.name.lower())
        )
        yield from ([folder] for folder in named)
        if home == own:
            inner = [*subfolders(own), *subfolders(own / "images")]
            yield [f for f in inner if not (is_mask_folder(f) or _OTHER_DATA.search(f.name))]
    yield [own.parent]


def _moved(entries: Sequence[Entry], folder: Path) -> list[Entry]:
    """Into `folder`, with as much of their paths as leads to files there. Else none."""
    finder, count = FileFinder(folder), len({entry.image for entry in entries})
    for kept in range(max((len(entry.image.parts) for entry in entries), default=0), 0, -1):
        tails = ["/".join(entry.image.parts[-kept:]).lstrip("/") for entry in entries]
        if len(set(tails)) < count:  # the folders told the images apart
            break
        sample = tails[:: len(tails) // _SAMPLED + 1]
        if 2 * sum(bool(finder.find(PurePosixPath(tail))) for tail in sample) >= len(sample):
            places = (PurePosixPath(folder.as_posix(), tail) for tail in tails)
            return [replace(e, image=place) for e, place in zip(entries, places, strict=True)]
    return []


def _numbered(listing: Listing, warnings: set[str]) -> Listing:
    """LLFF's smaller copies are called image000.png and so on, in the originals' name order."""
    listed = sorted({e.image for each in listing.splits.values() for e in each}, key=str)
    for photos in photo_sets(listing.folder):
        numbers = [re.fullmatch(r"image(\d+)\.\w+", photo.name) for photo in photos]
        if [number and int(number[1]) for number in numbers] == list(range(len(listed))):
            warnings.add(
                f"The listed images are missing, so the {len(photos)} numbered ones in "
                f"{photos[0].parent} stand in for them, in name order."
            )
            places = dict(zip(listed, (PurePosixPath(p.as_posix()) for p in photos), strict=True))
            splits = {
                split: [replace(entry, image=places[entry.image]) for entry in each]
                for split, each in listing.splits.items()
            }
            return replace(listing, splits=splits)
    return listing


def unused_files(listed: set[Path], views: Sequence[View], folder: Path) -> Iterator[str]:
    """Warnings that count them."""
    used = listed | {path for view in views for path in (view.depth_path, view.mask_path) if path}
    stems = {without_image_suffix(image.name) for image in listed}

    def is_companion(name: str) -> bool:
        """Such as r_0_depth.png beside r_0.png."""
        starts = (name[: mark.start()] for mark in re.finditer(r"[._-](?=[A-Za-z])", name))
        return is_mask_name(name) or not stems.isdisjoint(starts)

    places = sorted({image.parent for image in listed})
    photos = [file for place in places for file in files_in(place) if file not in used]
    if names := [photo.name for photo in photos if not is_companion(photo.name)]:
        yield f"{len(names)} images have no camera and are not used: {some_names(names)}."
    if views and not any(view.depth_path for view in views):
        for name in _DEPTH_FOLDERS:
            if count := len(files_in(folder / name, (".png", ".exr", ".npy"))):
                yield f"{count} files in {folder / name} are not used as depth by any view."
