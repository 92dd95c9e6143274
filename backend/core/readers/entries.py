"""From what a camera file lists to views, by looking at the files on disk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from ..camera import Camera
from ..dataset import View
from ..errors import NerfLabError
from .files import FileFinder, some_names, unique_names, without_image_suffix
from .image_headers import Size, image_size, same_shape, turned_size
from .lenses import Lens
from .poses import rigid_pose

_GUESSED_SIZE = (800, 800)  # NeRF-synthetic's, whose files are the ones that state none
_MOST_UNUSABLE_SHARE = 0.15


@dataclass(frozen=True)
class Entry:
    """One listed view, in terms common to every format. Its camera has not been checked yet."""

    image: PurePosixPath
    lens: Lens
    matrix: Any  # camera-to-world, as `rigid_pose` takes it
    source: str  # names the matrix in messages
    depth: PurePosixPath | None = None
    depth_scale: float | None = None  # None if the file does not say
    mask: PurePosixPath | None = None
    time: float | None = None
    exposure: float | None = None  # in stops, if the image is plain sRGB of an HDR file beside it
    mask_hint: str = ""  # as in `View`
    apply_exif: bool | None = None  # whether the format's poses are for the upright picture
    is_exported: bool = False  # by NeRF Lab

    def camera(self, size: Size, warnings: set[str]) -> Camera:
        return self.lens.camera(size, rigid_pose(self.matrix, self.source), warnings)


class Unusable:
    """The views that are skipped for their cameras. A few may be; more mean a wrong file."""

    def __init__(self) -> None:
        self.errors: dict[str, list[tuple[str, NerfLabError]]] = {}  # with the images' names

    def add(self, split: str, entry: Entry, error: NerfLabError) -> None:
        self.errors.setdefault(split, []).append((entry.image.name or entry.source, error))

    def count(self, split: str) -> int:
        return len(self.errors.get(split, ()))

    def report(self, usable: dict[str, list[View]]) -> list[str]:
        """Warnings, or a refusal."""
        totals = {split: len(views) + self.count(split) for split, views in usable.items()}
        many = sum(map(self.count, totals)) > _MOST_UNUSABLE_SHARE * sum(totals.values())
        warnings = []
        for split, errors in self.errors.items():
            share, first = f"{len(errors)} of {totals[split]} {split} views", errors[0][1]
            if many or len(errors) > max(1, _MOST_UNUSABLE_SHARE * totals[split]):
                too_many = f" The cameras of {share} are unusable, which is too many to skip."
                raise NerfLabError(f"{first}{too_many if errors[1:] else ''}") from first
            names = some_names([name for name, _ in errors])
            warnings.append(f"Skipped {share}, whose cameras are unusable: {names}. {first}")
        return warnings


def views_with_images(
    entries: Sequence[Entry],
    finder: FileFinder,
    orientations: dict[Path, int],
    skip: Callable[[Entry, NerfLabError], None],
    warnings: set[str],
) -> list[View]:
    """Leaves out entries whose image is missing. Each camera has its image's size."""
    views, rescaled = [], []
    for entry, name in zip(entries, unique_names([e.image for e in entries]), strict=True):
        if not (image := finder.find(entry.image)):
            continue
        orientation, stored = orientations.get(image, 1), image_size(image)
        try:
            size = turned_size(stored, orientation) if stored else None
            camera = _camera_for_image(entry, image, size, warnings)
        except NerfLabError as error:
            skip(entry, error)
            continue
        if entry.lens.stated_size() not in (None, (camera.width, camera.height)):
            rescaled.append(image)
        depth, depth_scale = _find_depth(entry, image, finder, warnings)
        mask = finder.find(entry.mask) if entry.mask else None
        hdr = _find_hdr(entry, image)
        view = View(name, camera, image, depth, depth_scale, mask, entry.time, *hdr, orientation)
        views.append(replace(view, mask_hint=entry.mask_hint) if entry.mask else view)
    if rescaled:
        others = f" and {len(rescaled) - 1} more images are" if rescaled[1:] else " is"
        warnings.add(
            f"{rescaled[0]}{others} rescaled from the stated size; the cameras are scaled to match."
        )
    return views


def views_as_listed(
    entries: Sequence[Entry],
    root: Path,
    default_size: Size | None,
    warnings: set[str],
    skip: Callable[[Entry, NerfLabError], None] | None = None,
) -> list[View]:
    """Every entry, at the size it states, else `default_size`, else its image's."""
    finder = FileFinder(root)
    views = []
    for entry, name in zip(entries, unique_names([e.image for e in entries]), strict=True):
        image = finder.find(entry.image)
        try:
            size = entry.lens.stated_size() or default_size or (image and image_size(image))
            if not size:
                size = _GUESSED_SIZE
                warnings.add(f"No image size is given; {size[0]}x{size[1]} is assumed.")
            camera = entry.camera(size, warnings)
        except NerfLabError as error:
            if skip is None:
                raise
            skip(entry, error)
            continue
        views.append(View(name, camera, image or root / entry.image, time=entry.time))
    return views


def _camera_for_image(entry: Entry, image: Path, size: Size | None, warnings: set[str]) -> Camera:
    stated = entry.lens.stated_size()
    actual = size or stated
    if actual is None:
        raise NerfLabError(f"Cannot tell the size of {image}. Convert it to PNG, JPEG or EXR.")
    camera = entry.camera(stated or actual, warnings)
    if stated is None or stated == actual:
        return camera
    if not same_shape(stated, actual):
        raise NerfLabError(
            f"{image} is {actual[0]}x{actual[1]}, but {entry.lens.source} says "
            f"{stated[0]}x{stated[1]}. If it was cropped or rotated, restore the original."
        )
    return camera.resized(*actual)


def _find_hdr(entry: Entry, image: Path) -> tuple[Path | None, float]:
    if image.suffix.lower() == ".exr":
        return image, 1.0
    beside = image.with_name(f"{without_image_suffix(image.name)}.hdr.exr")
    if entry.exposure is None or abs(entry.exposure) > 64 or not beside.is_file():
        return None, 1.0
    return beside, 2**entry.exposure


def _find_depth(
    entry: Entry, image: Path, finder: FileFinder, warnings: set[str]
) -> tuple[Path | None, float]:
    exact = image.with_name(f"{without_image_suffix(image.name)}.depth.exr")
    if exact.is_file():
        return exact, 1.0
    if entry.depth is None:
        return None, 1.0
    path = finder.find(entry.depth)
    if path is None:
        warnings.add("Some listed depth maps are missing; those views have no depth.")
    elif entry.depth_scale is None and path.suffix.lower() not in (".exr", ".npy"):
        warnings.add("Depth maps are ignored: their unit is unknown. Add integer_depth_scale.")
        path = None
    return path, entry.depth_scale or 1.0
