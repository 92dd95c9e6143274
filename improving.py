"""`nerflab improve`: plans views where a run is weakest, renders them, and trains on."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .backend.core.camera import Camera
from .backend.core.errors import NerfLabError
from .backend.core.improve_settings import ImproveSettings
from .backend.core.monitor import Monitor
from .backend.core.run import Run
from .backend.core.train_settings import TrainSettings
from .synthetic.launch import add_views


def improve_run(
    folder: Path,
    scene: Path,
    settings: ImproveSettings,
    training: Mapping[str, Any],
    monitor: Monitor,
) -> dict[str, Any]:
    """`training` holds the train settings that the user gave."""
    run = Run.open(folder)
    device = TrainSettings.resuming(run.settings, training).device
    if not scene.is_file():
        raise NerfLabError(f"There is no file {scene}. Give the scene of {run.dataset}.")
    from .backend.nerf.training import train_run
    from .backend.planning.next_views import plan_next_views

    before = len(run.read_dataset().splits["train"])
    if settings.views:
        planned = plan_next_views(str(folder), settings.views, device, monitor)["cameras"]
        add_views(scene, run.dataset, [Camera.from_json(each) for each in planned], monitor)
    added = len(run.read_dataset().splits["train"]) - before
    trained = train_run(run.dataset, folder, {**training, "resume": True}, monitor, may_grow=True)
    return {**trained, "dataset": str(run.dataset), "added_views": added}
