"""Output folders that the same command may write to again."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from .errors import NerfLabError
from .folders import is_litter, read_json, require_vacant, write_json


def check_output(folder: Path, command: str) -> set[str]:
    """The files that `command` wrote there before. Refuses a folder that holds anything else."""
    ledger = _ledger(folder, command)
    if not ledger.is_file():
        require_vacant(folder)
        return set()
    written = set(map(str, read_json(ledger)))
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if not (path == ledger or is_litter(path) or name in written or path.is_dir()):
            raise NerfLabError(
                f"{folder} already holds other files, such as {name}. "
                "Move them, or choose a new or empty folder."
            )
    return written


def claim_output(folder: Path, command: str, names: Iterable[str]) -> None:
    """Records `names` before they are written, so that an interrupted command can run again."""
    write_json(_ledger(folder, command), sorted(check_output(folder, command).union(names)))


def _ledger(folder: Path, command: str) -> Path:
    return folder / f".nerflab-{command}"
