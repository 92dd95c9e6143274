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
from ..backend.core.jobs import Job, blender_command, python_command
from ..backend.core.monitor import SILENT, Monitor
from .intent import announce, read_intent
from .orders import Order, adding_order, estimate_order, export_order
from .record import RECORD_FILE, settings_for
from .settings import ExportSettings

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
    command, order = _worker_for(scene), export_order(out, settings)
    # Shards rely on the record alone, since one that withdrew could pull the folder from the rest.
    if not (settings.shard or (out / RECORD_FILE).exists()):
        if settings.resume and not read_intent(out):
            monitor.note(f"{out} holds no export to resume, so one begins with the settings given.")
        order["announced"] = announce(out, settings)
    return _run(command, scene, order, monitor)


def add_views(
    scene: Path,
    dataset: Path,
    cameras: Sequence[Camera],
    monitor: Monitor = SILENT,
    *,
    device: str = ExportSettings.device,
) -> dict[str, Any]:
    """Renders more training views, whose cameras are in the dataset's coordinates."""
    return _run(_worker_for(scene), scene, adding_order(dataset, cameras, device), monitor)


def estimate_file(
    scene: Path, settings: ExportSettings, monitor: Monitor = SILENT
) -> dict[str, Any]:
    """The camera spacing, views, disk space and time that a scene needs."""
    return _run(_worker_for(scene), scene, estimate_order(settings), monitor)


def _worker_for(scene: Path) -> list[str]:
    if not scene.is_file():
        raise NerfLabError(f"There is no file {scene}. Give a .blend, .gltf or .glb file.")
    if scene.suffix.lower() not in SCENE_SUFFIXES:
        raise NerfLabError(f"{scene} is not a .blend, .gltf or .glb file. Save it as one.")
    return bpy_command()


def _run(command: list[str], scene: Path, order: Order, monitor: Monitor) -> dict[str, Any]:
    arguments = {"path": scene.absolute(), "order": order}
    return dict(Job(command, "synthetic.blender.tasks:on_file", arguments).wait(monitor))
