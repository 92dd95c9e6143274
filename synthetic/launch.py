"""Starts work on a scene file in a process that has bpy."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..backend.core.camera import Camera
from ..backend.core.errors import NerfLabError
from ..backend.core.jobs.job import Job, blender_command, python_command
from ..backend.core.jobs.tasks import Task
from ..backend.core.monitor import SILENT, Monitor
from .export_settings import ExportSettings
from .pending_export import announce, read_pending
from .record import RECORD_FILE, settings_for
from .requests import Request, adding_request, estimate_request, export_request

SCENE_SUFFIXES = (".blend", ".gltf", ".glb")


def bpy_command() -> list[str]:
    """The worker command for a process that has bpy."""
    bpy = sys.modules.get("bpy")
    if bpy and not bpy.app.module:
        return blender_command(bpy.app.binary_path)
    if bpy or importlib.util.find_spec("bpy"):
        return python_command(sys.executable)
    chosen = os.environ.get("NERFLAB_BLENDER")
    if blender := shutil.which(chosen or "blender"):
        return blender_command(blender)
    problem = f"NERFLAB_BLENDER is {chosen}, which is no program" if chosen else "None was found"
    raise NerfLabError(
        f"This needs Blender 4.5 or later. {problem}. Put blender on PATH, set NERFLAB_BLENDER to "
        "its executable, or install nerflab[blender]."
    )


def export_file(
    scene: Path, out: Path, options: Mapping[str, Any], monitor: Monitor = SILENT
) -> dict[str, Any]:
    """Renders a scene file into a dataset folder. `options` holds only the settings given."""
    out = out.absolute()
    settings = settings_for(out, options)
    command, request = _worker_for(scene), export_request(out, settings)
    # Shards rely on the record alone, since one that withdrew could pull the folder from the rest.
    if not (settings.shard or (out / RECORD_FILE).exists()):
        if settings.resume and not read_pending(out):
            monitor.note(f"{out} holds no export to resume, so one begins with the settings given.")
        request["announced"] = announce(out, settings)
    return _run(command, scene, request, monitor)


def add_views(
    scene: Path,
    dataset: Path,
    cameras: Sequence[Camera],
    monitor: Monitor = SILENT,
    *,
    device: str = ExportSettings.device,
) -> dict[str, Any]:
    """Renders more training views, whose cameras are in the dataset's coordinates."""
    return _run(_worker_for(scene), scene, adding_request(dataset, cameras, device), monitor)


def estimate_file(
    scene: Path, settings: ExportSettings, monitor: Monitor = SILENT
) -> dict[str, Any]:
    """The camera spacing, views, disk space and time that a scene needs."""
    return _run(_worker_for(scene), scene, estimate_request(settings), monitor)


def _worker_for(scene: Path) -> list[str]:
    if not scene.is_file():
        raise NerfLabError(f"There is no file {scene}. Give a .blend, .gltf or .glb file.")
    if scene.suffix.lower() not in SCENE_SUFFIXES:
        raise NerfLabError(f"{scene} is not a .blend, .gltf or .glb file. Save it as one.")
    return bpy_command()


def _run(command: list[str], scene: Path, request: Request, monitor: Monitor) -> dict[str, Any]:
    arguments = {"path": scene.absolute(), "request": request}
    return dict(Job(command, Task.ON_FILE, arguments).wait(monitor))
