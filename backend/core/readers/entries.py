"""From what a camera file lists to views, by looking at the files on disk."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ..camera import Camera, Floats
from ..dataset import View
from ..errors import NerfLabError
from .files import FileFinder, unique_names, without_image_suffix
from .image_headers import Size, image_size, same_shape
from .lenses import Lens

_GUESSED_SIZE = (800, 800)  # NeRF-synthetic's, whose files are the ones that state none


@dataclass(frozen=True)
class Entry:
    """One listed view, in terms common to every format."""

    image: PurePosixPath
    lens: Lens
    pose: Floats
    depth: PurePosixPath | None = None
    depth_scale: float | None = None  # None if the file does not say
    mask: PurePosixPath | None = None
    time: float | None = None
    exposure: float | None = None  # in stops, if the image is plain sRGB of an HDR file beside it


def views_with_images(entries: Sequence[Entry], root: Path, warnings: set[str]) -> list[View]:
    """Leaves out entries whose image is missing. Each camera has its image's size."""
    finder = FileFinder(root)
    views, rescaled = [], []
    for entry, name in zip(entries, unique_names([e.image for e in entries]), strict=True):
        if image := finder.find(entry.image):
            camera = _camera_for_image(entry, image, warnings)
            if entry.lens.stated_size() not in (None, (camera.width, camera.height)):
                rescaled.append(image)
            depth, depth_scale = _find_depth(entry, image, finder, warnings)
            mask = finder.find(entry.mask) if entry.mask else None
            if entry.mask and not mask:
                warnings.add("Some listed masks are missing; those images are used whole.")
            hdr = _find_hdr(entry, image)
            views.append(View(name, camera, image, depth, depth_scale, mask, entry.time, *hdr))
    if rescaled:
        others = f" and {len(rescaled) - 1} more images are" if rescaled[1:] else " is"
        warnings.add(
            f"{rescaled[0]}{others} rescaled from the stated size; the cameras are scaled to match."
        )
    return views


def views_as_listed(
    entries: Sequence[Entry], root: Path, default_size: Size | None, warnings: set[str]
) -> list[View]:
    """Every entry, at the size it states, else `default_size`, else its image's."""
    finder = FileFinder(root)
    views = []
    for entry, name in zip(entries, unique_names([e.image for e in entries]), strict=True):
        image = finder.find(entry.image)
        size = entry.lens.stated_size() or default_size or (image_size(image) if image else None)
        if size is None:
            size = _GUESSED_SIZE
            warnings.add(f"No image size is given; {size[0]}x{size[1]} is assumed.")
        camera = entry.lens.camera(size, entry.pose, warnings)
        views.append(View(name, camera, image or root / entry.image, time=entry.time))
    return views


def _camera_for_image(entry: Entry, image: Path, warnings: set[str]) -> Camera:
    stated = entry.lens.stated_size()
    actual = image_size(image) or stated
    if actual is None:
        raise NerfLabError(f"Cannot tell the size of {image}. Convert it to PNG, JPEG or EXR.")
    camera = entry.lens.camera(stated or actual, entry.pose, warnings)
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
