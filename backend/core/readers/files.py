"""Finding the file that a camera file means, however its path was spelled."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".exr", ".webp", ".tif", ".tiff", ".bmp")
IMAGE_FOLDERS = ("images", "images_2", "images_4", "images_8")  # sharpest first
_NAMES_SHOWN = 5


def portable(listed: str) -> PurePosixPath:
    return PurePosixPath(listed.strip().replace("\\", "/"))


def without_image_suffix(name: str) -> str:
    """Dots inside the stem stay: "shot.001" has no suffix to lose."""
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def unique_names(paths: Sequence[PurePosixPath]) -> list[str]:
    """File stems that are safe on any system. If stems repeat, their folders tell them apart."""
    stems = [without_image_suffix(path.name) for path in paths]
    if len(set(stems)) < len(stems) and len({path.parent for path in paths}) > 1:
        stems = [f"{path.parent.name}_{stem}" for path, stem in zip(paths, stems, strict=True)]
    names: dict[str, str] = {}
    for index, stem in enumerate(stems):
        name = re.sub(r'[<>:"|?*\x00-\x1f]', "_", stem) or f"{index:04d}"
        while _folded(name) in names:
            name = f"{name}-{index}"
        names[_folded(name)] = name
    return list(names.values())


def natural_order(path: os.PathLike[str]) -> list[tuple[int, str]]:
    """A sort key that puts r_2 before r_10."""
    parts = re.split(r"([0-9]+)", os.fspath(path))
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(parts)]


def some_names(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def subfolders(folder: Path) -> list[Path]:
    return _visible(folder, os.DirEntry.is_dir)


def files_in(folder: Path, suffixes: str | tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    return [f for f in _visible(folder, os.DirEntry.is_file) if f.name.lower().endswith(suffixes)]


def _visible(folder: Path, is_wanted: Callable[[os.DirEntry[str]], bool]) -> list[Path]:
    """In plain name order, and none if the folder cannot be listed."""
    try:
        names = [entry.name for entry in os.scandir(folder) if is_wanted(entry)]
    except (OSError, ValueError):
        return []
    return [folder / name for name in sorted(names) if not name.startswith((".", "__"))]


class FileFinder:
    """Looks below `root`, listing each folder once."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[Path, dict[str, str]] = {}

    def find(self, listed: PurePosixPath) -> Path | None:
        """The listed file, else one of the same stem with another image suffix."""
        stem = without_image_suffix(listed.name)
        names = [listed.name, *(stem + suffix for suffix in IMAGE_SUFFIXES)]
        # The first folder with files decides: an image deleted from it stays deleted.
        for folder in self._folders(listed):
            if self._listing(folder):
                return self.first_in(folder, names)
        return None

    def first_in(self, folder: Path, names: Sequence[str]) -> Path | None:
        files = self._listing(folder)
        matches = (files.get(name) or files.get(_folded(name)) for name in names)
        return next((folder / match for match in matches if match), None)

    def _listing(self, folder: Path) -> dict[str, str]:
        """File names, each under its own spelling and its folded one."""
        if folder not in self._listings:
            try:
                files = [entry.name for entry in os.scandir(folder) if entry.is_file()]
            except (OSError, ValueError):
                files = []
            self._listings[folder] = {_folded(f): f for f in files} | {f: f for f in files}
        return self._listings[folder]

    def _folders(self, listed: PurePosixPath) -> Iterator[Path]:
        parts = listed.parent.parts
        yield self.root / str(listed.parent)  # as text, or "C:/a" would be taken for "C:a"
        # Paths are often relative to wherever a script ran, or absolute on another machine.
        for start in range(1, len(parts)):
            yield self.root.joinpath(*parts[start:])
        if PureWindowsPath(listed).anchor:
            yield self.root
        if parts[:1] == IMAGE_FOLDERS[:1]:
            for downscaled in IMAGE_FOLDERS[1:]:
                yield self.root.joinpath(downscaled, *parts[1:])


def _folded(name: str) -> str:
    """Windows ignores case, and macOS splits accents from their letters."""
    return unicodedata.normalize("NFC", name).casefold()
