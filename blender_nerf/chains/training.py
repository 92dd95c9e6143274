"""Train, Continue and Improve."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...backend.core.camera import Camera
from ...backend.core.errors import NerfLabError
from ...backend.core.folders import next_vacant
from ...backend.core.improve_settings import ImproveSettings
from ...backend.core.run import MODEL_FILE, Run
from ...backend.core.train_settings import TrainSettings
from ...synthetic.blender.snapshot import start_adding_views
from ...synthetic.orders import adding_order
from .. import scores, screen, thumbnails
from ..activity import Activity, Steps
from ..paths import absolute, output_folder
from ..setting_groups import budget_and_device, read_settings
from .shared import current_run, on_open_scene


def train(activity: Activity) -> Steps:
    state = activity.scene.nerflab
    settings = asdict(read_settings(TrainSettings, state.train))
    dataset, run = absolute(state.dataset_path), next_vacant(output_folder(activity.scene), "run")
    thumbnails.hide("curve", "preview")
    return (yield from _train(activity, "api:train", run, dataset=dataset, **settings))


def train_further(activity: Activity) -> Steps:
    run, given = current_run(activity), budget_and_device(activity.scene.nerflab.train)
    given |= {"dataset": run.dataset, "resume": True}
    return (yield from _train(activity, "api:train", run.folder, **given))


def improve(activity: Activity) -> Steps:
    state, run = activity.scene.nerflab, current_run(activity)
    count = read_settings(ImproveSettings, state.improve).views
    training = budget_and_device(state.train)
    device = TrainSettings.resuming(run.settings, training).device
    lines = []
    if count:
        adding_order(run.dataset, [])  # a dataset that cannot grow fails now, not after planning
        planned = yield activity.backend(
            "backend.planning.next_views:plan_next_views",
            run=run.folder, count=count, device=device,
        )  # fmt: skip
        cameras = [Camera.from_json(each) for each in planned["cameras"]]
        adding = run.dataset, cameras, activity.scene.nerflab.export.device
        lines = (yield on_open_scene(activity, start_adding_views, *adding))["lines"]
    trained = yield from _train(activity, "improving:train_on", run.folder, training=training)
    return "\n".join([*lines, trained])


def _train(activity: Activity, task: str, run: Path, **arguments: Any) -> Steps:
    try:
        yield activity.backend(task, run=run, **arguments)
    finally:
        # Even a killed backend leaves its last checkpoint, which Continue can take up.
        with suppress(NerfLabError):
            if (run / MODEL_FILE).is_file():
                activity.scene.nerflab.run_path = str(run)
                scores.forget(activity.scene.nerflab)
                screen.redraw_viewports()  # a rendered viewport then loads the new model
    return f"Trained to {Run.open(run).curve[-1]['psnr']:.1f} dB. The model is in {run}."
