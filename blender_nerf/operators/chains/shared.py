"""Steps that several chains take."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bpy

from ....backend.core.jobs.job import Job, python_command
from ....backend.core.jobs.tasks import Task
from ....backend.core.run import Run
from ...common.scene_state import absolute
from ...importers import Pauses
from ..activity import Activity, Stage


def current_run(activity: Activity) -> Run:
    return Run.open(absolute(activity.scene.nerflab.run_path))


def on_open_scene(activity: Activity, start: Callable[..., Job], *arguments: Any) -> Job:
    """`start` is from `snapshot`. Its working copy needs no thumbnail, which takes a render."""
    activity.raise_if_stopped()
    user = bpy.context.preferences
    preview_type, was_dirty = user.filepaths.file_preview_type, user.is_dirty
    user.filepaths.file_preview_type = "NONE"
    # The user may have turned to another scene since the button was pressed.
    scene, layer = activity.scene, bpy.context.view_layer
    layer = layer if layer.id_data == scene else scene.view_layers[0]
    try:
        with bpy.context.temp_override(scene=scene, view_layer=layer):
            return start(bpy.context, *arguments)
    finally:
        user.filepaths.file_preview_type, user.is_dirty = preview_type, was_dirty


def listing(dataset: Path) -> Job:
    return Job(python_command(sys.executable), Task.LIST_VIEWS, {"dataset": dataset})


def present_split(activity: Activity, run: Run) -> Stage[str]:
    """The chosen split, or the nearest thing that the dataset has."""
    wanted = activity.scene.nerflab.split
    present: dict[str, Any] = {"train": True, **run.held_out_checksums}
    if not run.held_out_checksums and run.settings.get("holdout") != 0:
        present = (yield listing(run.dataset))["splits"]
    split = next(each for each in (wanted, "test", "val", "train") if present.get(each))
    if split != wanted:
        activity.note(f"The dataset has no {wanted} views, so these are its {split} views.")
    return split


def in_turns(activity: Activity, stage: str, work: Pauses, total: int) -> Stage[None]:
    activity.progress(stage, 0, total)
    for done in work:
        activity.raise_if_stopped()
        if done is not None:
            activity.progress(stage, done, total)
        yield None


def pass_on_warnings(activity: Activity, result: dict[str, Any]) -> None:
    for warning in result["warnings"]:
        activity.note(warning)
