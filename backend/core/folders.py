"""Writing output without touching anything that the product did not create."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from .errors import BusyError, InUseError, NerfLabError

# File managers leave these in any folder that someone has looked at.
DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
LOCK_FILE = ".nerflab-lock"
PARTIAL = ".partial-"
_POLL_SECONDS = 0.05
_OPEN_FILES_ARE_HELD = sys.platform == "win32"
_SCAN_SECONDS = 10.0  # how long a virus scanner or OneDrive may hold a file
_REPLACING_SECONDS = 0.5  # how long a file that is being replaced may be unreadable

Result = TypeVar("Result")


def is_litter(path: Path) -> bool:
    """Whether a file manager or a killed job left it, so that it holds nobody's work."""
    return path.name in (*DESKTOP_LITTER, LOCK_FILE) or path.name.startswith(PARTIAL)


def is_vacant(folder: Path) -> bool:
    if not folder.exists():
        return True
    return folder.is_dir() and all(map(is_litter, folder.iterdir()))


def require_vacant(folder: Path) -> None:
    if not is_vacant(folder):
        problem = "already holds other files" if folder.is_dir() else "is a file"
        raise NerfLabError(f"{folder} {problem}. Choose a new or empty folder.")


def next_vacant(parent: Path, stem: str) -> Path:
    """`parent/stem`, or `stem-2`, `stem-3` and so on if that is taken."""
    folder, number = parent / stem, 1
    while not is_vacant(folder):
        number += 1
        folder = parent / f"{stem}-{number}"
    return folder


@contextmanager
def locked(
    folder: Path, lock_file: str = LOCK_FILE, patience_seconds: float = 1.0
) -> Iterator[None]:
    """Keeps other jobs out of `folder`. The system lets go when the process ends, even by a kill.

    `lock_file` stays, because removing it would let two later jobs lock different files. Only a
    folder that was made for this job and got nothing else is taken away again.
    """
    path, is_new = folder / lock_file, not folder.exists()
    with _explaining_write_errors(folder):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("ab")
    with file:
        # A killed job's worker needs a moment to end.
        deadline = time.monotonic() + patience_seconds
        while not _try_to_lock(file):
            if time.monotonic() >= deadline:
                raise BusyError(
                    f"Another job is writing to {folder}. Wait for it, or choose another folder."
                )
            time.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            if _OPEN_FILES_ARE_HELD:
                file.close()  # if another job opens it meanwhile, it cannot be removed
            with suppress(OSError):
                if is_new and list(folder.iterdir()) == [path]:
                    path.unlink()
                    folder.rmdir()


def patiently(action: Callable[[], Result], path: Path, seconds: float | None = None) -> Result:
    """Tries again while Windows refuses `action` because another program has `path` open."""
    deadline = time.monotonic() + (_SCAN_SECONDS if seconds is None else seconds)
    while True:
        try:
            return action()
        except PermissionError as error:
            if not _OPEN_FILES_ARE_HELD:
                raise
            if time.monotonic() >= deadline:
                raise InUseError(
                    f"{path} is open in another program, or is read-only. Close it, and try again."
                ) from error
        time.sleep(_POLL_SECONDS)


def remove_file(path: Path) -> None:
    patiently(lambda: path.unlink(missing_ok=True), path)


def move(source: Path, target: Path) -> None:
    patiently(lambda: source.rename(target), source)


def remove_partial_files(folder: Path) -> None:
    """What `replacing` left there when a job was killed. The caller holds the folder's lock."""
    for path in folder.glob(f"{PARTIAL}*"):
        if path.is_file():
            remove_file(path)


@contextmanager
def replacing(path: Path, patience_seconds: float | None = None) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` on success, so `path` is never half written."""
    scratch = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    with _explaining_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            patiently(lambda: scratch.replace(path), path, patience_seconds)
        finally:
            with suppress(OSError):  # it is litter, and must not hide why the write failed
                scratch.unlink()


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(value, indent=1), encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(patiently(path.read_bytes, path, _REPLACING_SECONDS))
    except OSError as error:
        raise NerfLabError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise NerfLabError(f"{path} is not valid JSON ({error}). Repair or replace it.") from error


@contextmanager
def _explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NerfLabError(
            f"Cannot write {path}: {error.strerror or error}. Check the folder's permissions and "
            "the free space on its disk."
        ) from error


def _try_to_lock(file: IO[bytes]) -> bool:
    # Blender's Python has no locking library, and the add-on installs nothing into it.
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
