"""`nerflab improve`: plans views where a run is weakest, renders them, and trains on."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .backend.core.camera import Camera
from .backend.core.errors import NerfLabError
from .backend.core.improve_settings import ImproveSettings
from .backend.core.monitor import SILENT, Monitor
from .backend.core.resuming import claimed_run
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
    run, added = Run.open(folder), []
    device = TrainSettings.resuming(run.settings, training).device
    if not scene.is_file():
        raise NerfLabError(f"There is no file {scene}. Give the scene of {run.dataset}.")
    if settings.views:
        from .backend.planning.next_views import plan_next_views

        planned = plan_next_views(str(folder), settings.views, device, monitor)["cameras"]
        cameras = [Camera.from_json(each) for each in planned]
        added = add_views(scene, run.dataset, cameras, monitor)["added"]
    trained = train_on(str(folder), training, monitor)
    return {**trained, "dataset": str(run.dataset), "added_views": len(added)}


def train_on(run: str, training: Mapping[str, Any], monitor: Monitor = SILENT) -> dict[str, Any]:
    """A worker's task: resumes a run whose dataset has gained training views."""
    from .backend.nerf.training import train_run

    folder = Path(run)
    dataset = Run.open(folder).dataset
    with claimed_run(dataset, folder, {**training, "resume": True}) as (claimed, settings):
        return train_run(dataset, claimed, settings, monitor, may_grow=True)
