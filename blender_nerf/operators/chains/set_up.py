"""Set Up, Remove and Check."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ....backend.core.environment import packages
from ....backend.core.environment.location import Environment
from ....backend.core.errors import NerfLabError
from ....backend.core.files.folders import locked
from ....backend.core.jobs.job import Job, python_command
from ....backend.core.jobs.tasks import Task
from ...common import preferences
from ...engine import connection
from ..activity import Activity, Stage, Steps


def set_up(activity: Activity) -> Steps:
    chosen = preferences.current()
    wheels = chosen.wheel_folder and str(Path(chosen.wheel_folder).expanduser())
    if wheels and not Path(wheels).is_dir():
        raise NerfLabError(f"There is no folder {wheels}. Correct or clear Wheel Folder.")
    with _claimed_environment() as target:
        cuda = yield Job(
            python_command(sys.executable),
            Task.CREATE_ENVIRONMENT,
            {"folder": target.folder, "build": chosen.build},
        )
        for arguments in packages.pip_rounds(cuda, wheels):
            activity.raise_if_stopped()
            yield Job(
                target.command,
                Task.PIP_INSTALL,
                {
                    "folder": target.folder,
                    "constraints": packages.CONSTRAINTS,
                    "arguments": arguments,
                },
            )
        target.mark_complete(cuda)
        yield from _remove_leftovers(target)
    return (yield from doctor(activity))


def remove(activity: Activity) -> Steps:
    with _claimed_environment() as target:
        freed_bytes = yield from _remove_leftovers(target, target.folder)
    return f"The packages were removed, which freed {freed_bytes / 1e9:.1f} GB."


def doctor(activity: Activity) -> Steps:
    report = yield activity.backend(Task.DIAGNOSE)
    if not report["ok"]:
        raise NerfLabError("\n".join(report["lines"]))
    return "\n".join(report["lines"])


@contextmanager
def _claimed_environment() -> Iterator[Environment]:
    """Every Blender of this user shares it."""
    environment = preferences.own_environment()
    connection.disconnect()  # Windows cannot replace packages that are in use
    try:
        with locked(environment.folder.parent, patience_seconds=0):
            yield environment
    finally:
        preferences.forget_environments()


def _remove_leftovers(environment: Environment, *more: Path) -> Stage[int]:
    folders = [environment.downloads, *preferences.superseded_environments(), *more]
    job = Job(python_command(sys.executable), Task.REMOVE_ENVIRONMENTS, {"folders": folders})
    return int((yield job))
