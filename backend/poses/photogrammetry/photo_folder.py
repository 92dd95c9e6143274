"""Which files of a folder are its photos."""

from __future__ import annotations

from pathlib import Path

from ...core.errors import NerfLabError
from ...core.monitor import Monitor
from ...core.readers.files import files_in, natural_order, some_names, subfolders
from ...core.readers.layouts import pose_files
from ...core.readers.masks import is_mask_folder, is_mask_name
from ...core.run import RECORD_FILE

FEWEST_PHOTOS, MOST_PHOTOS = 3, 1000
_READABLE = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp")
_UNREADABLE = (".heic", ".heif", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2")
_OTHER_MEDIA = (".exr", ".avif", ".jxl", ".gif", ".mp4", ".mov", ".avi", ".mkv")
_EXPORTED_PASSES = (".depth.png", ".objects.png")


def is_bare_photo_folder(path: Path) -> bool:
    """Whether it holds photos, directly or in `images`, and no file that gives their cameras."""
    if not path.is_dir() or not _files(path, _READABLE + _UNREADABLE):
        return False
    return not pose_files(path)


def holds_photo(folder: Path, photo: Path) -> bool:
    """The folder, its `images` or each photo may be a link."""
    return photo.resolve() in map(Path.resolve, _files(folder, _READABLE))


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    # Beside an `images` folder, a loose picture is more likely a cover than a photo.
    return _photos_in(folder / "images", suffixes) or _photos_in(folder, suffixes)


def _photos_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    found = (f for f in files_in(folder, suffixes) if not f.name.lower().endswith(_EXPORTED_PASSES))
    return sorted((file for file in found if not is_mask_name(file.name)), key=natural_order)


def usable_photos(folder: Path, monitor: Monitor) -> list[Path]:
    paths, others = _files(folder, _READABLE), _files(folder, _UNREADABLE)
    advice = f"{len(others)} HEIC or raw files cannot be read; convert them to JPEG to use them."
    if not FEWEST_PHOTOS <= len(paths) <= MOST_PHOTOS:
        raise NerfLabError(
            f"Finding cameras takes {FEWEST_PHOTOS} to {MOST_PHOTOS:,} photos, and {folder} has "
            f"{len(paths):,}. {advice if others else 'Choose a folder with a few dozen.'}"
        )
    if others:
        monitor.note(advice)
    places = [folder, *subfolders(folder), *subfolders(folder / "images")]
    places = [p for p in places if not (is_mask_folder(p) or (p / RECORD_FILE).is_file())]
    present = {file for place in places for file in _photos_in(place, _READABLE + _OTHER_MEDIA)}
    if unused := sorted(present - set(paths), key=natural_order):
        names = some_names([file.relative_to(folder).as_posix() for file in unused])
        monitor.note(
            f"{len(unused)} more pictures or videos are not used: {names}. Only the JPEG, PNG, "
            f"WebP, TIFF and BMP files directly in {paths[0].parent} are."
        )
    return paths
