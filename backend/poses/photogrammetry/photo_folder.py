"""Which files of a folder are its photos."""

from __future__ import annotations

from pathlib import Path

from ...core.errors import NerfLabError
from ...core.monitor import Monitor
from ...core.readers.colmap import find_model
from ...core.readers.files import natural_order

FEWEST_PHOTOS, MOST_PHOTOS = 3, 1000
_READABLE = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp")
_UNREADABLE = (".heic", ".heif", ".dng", ".cr2", ".cr3", ".nef", ".arw")
_EXPORTED_PASSES = (".depth.png", ".objects.png")


def is_bare_photo_folder(path: Path) -> bool:
    """Whether it holds photos, directly or in `images`, and no file that gives their cameras."""
    if not path.is_dir() or not _files(path, _READABLE + _UNREADABLE):
        return False
    return not any(
        any(folder.glob("transforms*.json")) or find_model(folder)
        for folder in (path, *filter(Path.is_dir, path.iterdir()))
    )


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    # Beside an `images` folder, a loose picture is more likely a cover than a photo.
    for place in (folder / "images", folder):
        names = {path: path.name.lower() for path in place.glob("[!.]*") if path.is_file()}
        if found := [
            path
            for path, name in names.items()
            if name.endswith(suffixes) and not name.endswith(_EXPORTED_PASSES)
        ]:
            return sorted(found, key=natural_order)
    return []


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
    return paths
