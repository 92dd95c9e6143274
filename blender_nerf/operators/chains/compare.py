"""Compare, and Compare This View."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ....backend.core.files.atomic import read_json, write_json
from ....backend.core.files.folders import next_vacant
from ....backend.core.jobs.tasks import Task
from ....backend.core.method_table import IMAGE_BASED_METHODS
from ....backend.core.readers import read_dataset
from ....backend.core.run import Run
from ....synthetic.blender.cameras import read_camera
from ....synthetic.blender.snapshot import start_export
from ....synthetic.record import read_record
from ...common.dataset_transform import moved, origin_of
from ...common.scene_state import absolute
from ...properties import score_lists
from ...properties.setting_groups import export_settings
from .. import reports
from ..activity import Activity, Steps
from .shared import current_run, on_open_scene, pass_on_warnings, present_split


def compare(activity: Activity) -> Steps:
    run = current_run(activity)
    split = yield from present_split(activity, run)
    state = activity.scene.nerflab
    ticked = [name for name in IMAGE_BASED_METHODS if getattr(state, f"compare_{name}")]
    # Training a new field leaves the list alone, so it may name the current run.
    others = dict.fromkeys(absolute(each.path) for each in state.other_runs if each.path)
    result = yield activity.backend(
        Task.COMPARE, run=run.folder, split=split, methods=[run.method, *ticked],
        with_runs=[each for each in others if each != run.folder], lpips=state.compare_lpips,
        device=state.train.device,
    )  # fmt: skip
    reports.remember(run.folder, Path(result["folder"], result["report"]))
    pass_on_warnings(activity, result)
    return (yield from _list(activity, run, result["methods"], Path(result["folder"])))


def list_earlier_comparison(activity: Activity) -> Steps:
    run = current_run(activity)
    record = run.scores_path(activity.scene.nerflab.split)
    return (yield from _list(activity, run, read_json(record)["methods"], record.parent))


def compare_view(activity: Activity) -> Steps:
    scene, run = activity.scene, current_run(activity)
    name = scene.camera.name
    camera = read_camera(
        scene.camera.evaluated_get(bpy.context.evaluated_depsgraph_get()), scene.render
    )
    folder = next_vacant(run.folder / "views", "view")
    write_json(folder / "camera.json", {"frames": [camera.to_frame("view")]})
    usual, origin = export_settings(scene), origin_of(run.dataset)
    if record := read_record(run.dataset):
        alike = ("background", "denoise", "view_transform")
        usual = replace(usual, **{name: record.settings[name] for name in alike})
    if usual.view_transform != "scene":
        usual = replace(usual, exposure=origin.exposure)
    # One view of the file rig, so that truth is lit, filtered and coloured as a dataset is.
    settings = replace(
        usual, rig="file", poses=str(folder / "camera.json"), resolution=None, time=False,
        preset="none", hdr=False, isolate=usual.subject_alone,
    )  # fmt: skip
    device = (yield on_open_scene(activity, start_export, folder / "truth", settings))["device"]
    # The other notes are advice about datasets, which one view is not.
    activity.notes[:] = device["notes"] if device else []
    to_scene = origin.to_scene
    view = yield activity.backend(
        Task.SCORE_PAIR,
        run=run.folder,
        camera=moved(camera, np.linalg.inv(to_scene)).to_json(),
        truth=read_dataset(folder / "truth").splits["train"][0].image_path,
        out=folder / "result",
    )
    score_lists.add_view(
        activity.scene.nerflab, {**view, "name": name}, Path(view["folder"]), to_scene
    )
    return f"{name}: {view['psnr']:.2f} dB, SSIM {view['ssim']:.3f}."


def _list(activity: Activity, run: Run, methods: dict[str, Any], folder: Path) -> Steps:
    to_scene = origin_of(run.dataset).to_scene
    score_lists.forget(activity.scene.nerflab)
    for scored in methods.values():
        score_lists.add_method(activity.scene.nerflab, scored, folder, to_scene)
        yield None
    state = activity.scene.nerflab
    state.method_index = 0
    return f"Compared {state.summary}."
