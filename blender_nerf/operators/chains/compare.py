"""Compare, Compare This View, and View Splat Files."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ....backend.core.files.atomic import read_json, write_json
from ....backend.core.files.folders import next_vacant
from ....backend.core.jobs.tasks import Task
from ....backend.core.method_table import IMAGE_BASED_METHODS
from ....backend.core.readers import read_dataset
from ....backend.core.settings.compare import ProtocolSettings, is_splat_file
from ....synthetic.blender.cameras import read_camera
from ....synthetic.blender.snapshot import start_export
from ....synthetic.record import read_record
from ...common.dataset_transform import moved, origin_of
from ...common.scene_state import absolute, output_folder
from ...properties import score_lists
from ...properties.setting_groups import export_settings, read_settings
from .. import polls, reports
from ..activity import Activity, Steps
from .shared import current_run, on_open_scene, pass_on_warnings, present_split


def compare(activity: Activity) -> Steps:
    """Without a model, other programs' renders are scored against the dataset alone."""
    if polls.model(activity.scene):
        state = activity.scene.nerflab
        source = dataset = absolute(state.dataset_path)
        split, methods, runs = state.split, [], []
        out: Path | None = output_folder(activity.scene) / "compare" / split
    else:
        run = current_run(activity)
        split = yield from present_split(activity, run)
        state = activity.scene.nerflab
        source, dataset, methods, out = run.folder, run.dataset, [run.method], None
        # Training a new field leaves the list alone, so it may name the current run.
        others = dict.fromkeys(absolute(each.path) for each in state.other_runs if each.path)
        runs = [each for each in others if each != run.folder]
    methods += [name for name in IMAGE_BASED_METHODS if getattr(state, f"compare_{name}")]
    run_path = absolute(state.run_path)
    result = yield activity.backend(
        Task.COMPARE, run=source, split=split, methods=methods, with_runs=runs, out=out,
        renders=[f"{name}={path}" for name, path in _outside_renders(state)],
        lpips=state.compare_lpips, device=state.train.device,
        **asdict(read_settings(ProtocolSettings, state.protocol)),
    )  # fmt: skip
    reports.remember(run_path, Path(result["folder"], result["report"]))
    pass_on_warnings(activity, result)
    for scored in result["methods"].values():
        if scored["matching"]:
            activity.note(f"{scored['label']}: {scored['matching']}.")
    return (yield from _list(activity, dataset, result["methods"], Path(result["folder"])))


def view_splat_files(activity: Activity) -> Steps:
    state, pages = activity.scene.nerflab, output_folder(activity.scene) / "viewers"
    dataset, device = (
        None if polls.dataset(activity.scene) else absolute(state.dataset_path),
        state.train.device,
    )
    for file in [path for _, path in _outside_renders(state) if is_splat_file(path)]:
        out = next_vacant(pages, file.stem)
        result = yield activity.backend(
            Task.EXTRACT, run=file, out=out, dataset=dataset, device=device
        )
        pass_on_warnings(activity, result)
        reports.open_in_browser(Path(result["files"]["viewer"]))
    return f"Opening the viewer, which is in {pages}."


def _outside_renders(state: Any) -> list[tuple[str, Path]]:
    listed = ((each.name, absolute(each.path)) for each in state.other_renders if each.path)
    return [((name or path.stem).replace("=", " "), path) for name, path in listed]


def list_earlier_comparison(activity: Activity) -> Steps:
    run = current_run(activity)
    record = run.scores_path(activity.scene.nerflab.split)
    return (yield from _list(activity, run.dataset, read_json(record)["methods"], record.parent))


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
    yield None  # loading its picture and the undo step would together be a stall
    return f"{name}: {view['psnr']:.2f} dB, SSIM {view['ssim']:.3f}."


def _list(activity: Activity, dataset: Path, methods: dict[str, Any], folder: Path) -> Steps:
    to_scene = origin_of(dataset).to_scene
    score_lists.forget(activity.scene.nerflab)
    for scored in methods.values():
        score_lists.add_method(activity.scene.nerflab, scored, folder, to_scene)
        yield None
    state = activity.scene.nerflab
    state.method_index = 0
    return f"Compared {state.summary}."
