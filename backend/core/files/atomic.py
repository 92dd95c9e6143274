"""Files that appear whole or not at all, even while another program has them open."""

from __future__ import annotations

import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from ..errors import InUseError, NerfLabError

PARTIAL = ".partial-"
POLL_SECONDS = 0.05
OPEN_FILES_ARE_HELD = sys.platform == "win32"
_SCAN_SECONDS = 10.0  # how long a virus scanner or OneDrive may hold a file
_REPLACING_SECONDS = 0.5  # how long a file that is being replaced may be unreadable

Result = TypeVar("Result")


def patiently(action: Callable[[], Result], path: Path, seconds: float | None = None) -> Result:
    """Tries again while Windows refuses `action` because another program has `path` open."""
    deadline = time.monotonic() + (_SCAN_SECONDS if seconds is None else seconds)
    while True:
        try:
            return action()
        except PermissionError as error:
            if not OPEN_FILES_ARE_HELD:
                raise
            if time.monotonic() >= deadline:
                raise InUseError(
                    f"{path} is open in another program, or is read-only. Close it, and try again."
                ) from error
        time.sleep(POLL_SECONDS)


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
    with explaining_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            patiently(lambda: scratch.replace(path), path, patience_seconds)
        finally:
            with suppress(OSError):  # it is litter, and must not hide why the write failed
                scratch.unlink()


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A scratch folder inside `folder`, whose lock the caller holds."""
    scratch = folder / f"{PARTIAL}new"
    shutil.rmtree(scratch, ignore_errors=True)  # of a killed job
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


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
def explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NerfLabError(
            f"Cannot write {path}: {error.strerror or error}. Check the folder's permissions and "
            "the free space on its disk."
        ) from error
