"""The demo's last step, in a worker: the add-on's own Import and Compare, saved in the .blend."""

from __future__ import annotations

from pathlib import Path

import bpy

from ..backend.core.errors import NerfLabError
from ..backend.core.monitor import SILENT, Monitor
from ..synthetic.blender.loading import open_scene
from . import register
from .operators.activity import Activity
from .operators.chains.compare import list_earlier_comparison
from .operators.chains.import_results import import_results


def add_results(blend: str, monitor: Monitor = SILENT) -> None:
    """The run beside `blend` has been compared already, so this needs no backend."""
    monitor.progress("Importing", 0, 1)
    register()
    open_scene(Path(blend))
    scene = bpy.context.scene
    scene.nerflab.dataset_path, scene.nerflab.run_path = "//dataset", "//run"
    scene.render.resolution_x = scene.render.resolution_y  # the views are square
    for chain in (import_results, list_earlier_comparison):
        activity = Activity("Import", scene, chain)
        activity.run_blocking()
        if activity.failed:
            raise NerfLabError(activity.message)
    bpy.context.preferences.filepaths.save_version = 0
    bpy.ops.wm.save_mainfile()
    monitor.progress("Importing", 1, 1)
