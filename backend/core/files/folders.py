"""Which folders a job may write to: vacant ones and its own, and one job at a time."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from ..errors import BusyError, NerfLabError
from .atomic import (
    OPEN_FILES_ARE_HELD,
    PARTIAL,
    POLL_SECONDS,
    explaining_write_errors,
    patiently,
    read_json,
    remove_file,
    remove_partial_files,
    write_json,
)

# File managers leave these in any folder that someone has looked at.
DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
LOCK_FILE = ".nerflab-lock"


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
    with explaining_write_errors(folder):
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
            time.sleep(POLL_SECONDS)
        try:
            yield
        finally:
            if OPEN_FILES_ARE_HELD:
                file.close()  # if another job opens it meanwhile, it cannot be removed
            with suppress(OSError):
                if is_new and list(folder.iterdir()) == [path]:
                    path.unlink()
                    folder.rmdir()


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


def check_output(folder: Path, command: str) -> set[str]:
    """The files that `command` wrote there before. Refuses a folder that holds anything else."""
    ledger = _ledger(folder, command)
    if not ledger.is_file():
        require_vacant(folder)
        return set()
    written = set(map(str, read_json(ledger)))
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        is_spare = is_litter(path) or name.startswith(PARTIAL)
        if not (path == ledger or is_spare or name in written or path.is_dir()):
            raise NerfLabError(
                f"{folder} already holds other files, such as {name}. "
                "Move them, or choose a new or empty folder."
            )
    return written


def claim_output(folder: Path, command: str, names: Iterable[str]) -> None:
    """Records `names` before they are written, so that an interrupted command can run again."""
    write_json(_ledger(folder, command), sorted(check_output(folder, command).union(names)))


def replace_output(folder: Path, command: str, staged: Path, voucher: str) -> None:
    """Puts the files in `staged` in place of all that `command` wrote before.

    The file `voucher` says that the rest is whole, so it goes first and comes back last.
    """
    earlier = check_output(folder, command)
    names = {path.relative_to(staged).as_posix() for path in staged.rglob("*") if path.is_file()}
    claim_output(folder, command, names)
    remove_file(folder / voucher)
    remove_partial_files(folder)
    for path in sorted(folder.rglob("*"), reverse=True):  # a folder comes after what it holds
        name = path.relative_to(folder).as_posix()
        if path.is_relative_to(staged):
            continue
        if path.is_file() and name in earlier and name not in names:
            remove_file(path)
        elif path.is_dir() and not path.is_symlink():
            remove_partial_files(path)
            if not any(path.iterdir()) and any(each.startswith(f"{name}/") for each in earlier):
                path.rmdir()
    for name in [*names - {voucher}, voucher]:
        target = folder / name
        with explaining_write_errors(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            patiently(partial((staged / name).replace, target), target)


def _ledger(folder: Path, command: str) -> Path:
    return folder / f".nerflab-{command}"
