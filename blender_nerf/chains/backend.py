"""Set Up and Check."""

from __future__ import annotations

import sys
from pathlib import Path

from ...backend.core import environment
from ...backend.core.errors import NerfLabError
from ...backend.core.jobs import Job, python_command
from .. import connection, preferences
from ..activity import Activity, Steps


def set_up(activity: Activity) -> Steps:
    chosen, target = preferences.current(), preferences.own_environment()
    wheels = chosen.wheel_folder and str(Path(chosen.wheel_folder).expanduser())
    if wheels and not Path(wheels).is_dir():
        raise NerfLabError(f"There is no folder {wheels}. Correct or clear Wheel Folder.")
    connection.disconnect()  # Windows cannot replace packages that are in use
    try:
        made = yield Job(
            python_command(sys.executable),
            "backend.core.environment:create",
            {"folder": target.folder, "build": chosen.build},
        )
        for arguments in environment.planned_rounds(made["cuda"], wheels):
            activity.raise_if_stopped()
            yield Job(
                python_command(target.python),
                "backend.core.environment:pip_install",
                {"folder": target.folder, "arguments": arguments},
            )
        environment.mark_complete(target, made["cuda"])
    finally:
        preferences.usable_environment.cache_clear()
    return (yield from doctor(activity))


def doctor(activity: Activity) -> Steps:
    report = yield activity.backend("backend.doctor:diagnose")
    if not report["ok"]:
        raise NerfLabError("\n".join(report["lines"]))
    return "\n".join(report["lines"])
