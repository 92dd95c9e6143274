"""Zipped datasets, unpacked once into the user's cache so that nothing lands beside the zip."""

from __future__ import annotations

import lzma
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from ..errors import NerfLabError
from ..files.atomic import move
from ..files.user_folders import cache_path
from .files import portable
from .limits import MAX_UNZIPPED_BYTES, MAX_ZIP_ENTRIES


def unpacked(archive: Path) -> Path:
    """The folder that holds the zip's contents. A zip that has changed is unpacked afresh."""
    versions = cache_path("unzipped", archive)
    status = archive.stat()
    folder = versions / f"{status.st_size}-{status.st_mtime_ns}"
    if not folder.is_dir():
        for outdated in versions.glob("[0-9]*"):
            shutil.rmtree(outdated, ignore_errors=True)
        versions.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="partial-", dir=versions) as scratch:
            contents = Path(scratch, "contents")
            contents.mkdir()
            _extract(archive, contents)
            if not folder.is_dir():  # Blender and the backend may both be unpacking it
                move(contents, folder)
    return folder


def _extract(archive: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as opened:
            members = opened.infolist()
            room = min(MAX_UNZIPPED_BYTES, shutil.disk_usage(folder).free)
            if len(members) > MAX_ZIP_ENTRIES or sum(m.file_size for m in members) > room:
                raise NerfLabError(
                    f"{archive} holds more than {MAX_ZIP_ENTRIES:,} files or {room / 1e9:.1f} GB. "
                    "Unzip it yourself and choose the folder."
                )
            for member in members:
                member.filename = member.filename.replace("\\", "/")  # as older Windows tools write
                if (
                    ".." in portable(member.filename).parts
                    or PureWindowsPath(member.filename).anchor
                ):
                    raise NerfLabError(
                        f"{archive} holds {member.filename}, which points outside it. "
                        "Zip the dataset's folder again."
                    )
                opened.extract(member, folder)
    except (
        zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, OSError,
    ) as error:  # fmt: skip
        raise NerfLabError(
            f"Cannot unzip {archive} ({error}). Unzip it yourself and choose the folder."
        ) from error
