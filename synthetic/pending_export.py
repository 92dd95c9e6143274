"""An export's settings, kept for the time before it has a record.

Opening a large scene can take minutes, and a kill in that time must not lose them.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..backend.core.errors import NerfLabError
from ..backend.core.files.atomic import read_json, write_json
from .export_settings import ExportSettings

PENDING_FILE = "nerflab/starting.json"


def announce(out: Path, settings: ExportSettings) -> list[Path]:
    """Returns what `withdraw` should remove if the scene is refused."""
    path = out / PENDING_FILE
    created = [each for each in (path, *path.parents) if not each.exists()]
    poses = settings.poses and str(Path(settings.poses).absolute())
    kept = asdict(settings) | {"poses": poses}
    del kept["device"]  # another machine may resume
    write_json(path, kept)
    return created


def withdraw(created: Sequence[str]) -> None:
    with suppress(OSError):  # a folder that has been filled since stays
        for path in map(Path, created):
            if path.is_dir():
                path.rmdir()
            else:
                path.unlink()


def read_pending(out: Path) -> dict[str, Any]:
    path = out / PENDING_FILE
    settings = read_json(path) if path.is_file() else {}
    if not isinstance(settings, dict):
        raise NerfLabError(f"{path} is damaged. Export again with your settings, without resume.")
    return settings
