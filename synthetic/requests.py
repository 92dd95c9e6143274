"""What a worker is asked to do with a scene, checked as far as it can be without Blender."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..backend.core.camera import Camera
from ..backend.core.dataset import TRAIN_FILE
from ..backend.core.errors import NerfLabError
from .dataset_folder import require_finished, require_usable
from .export_settings import MAX_VIEWS, ExportSettings
from .plan import unmet_need

Request = dict[str, Any]  # JSON values, which `blender.worker_tasks` reads


def export_request(out: Path, settings: ExportSettings) -> Request:
    require_usable(out, settings.joins)
    return {"kind": "export", "out": out.absolute(), "settings": asdict(settings)}


def estimate_request(settings: ExportSettings) -> Request:
    return {"kind": "estimate", "settings": asdict(settings)}


def adding_request(
    dataset: Path, cameras: Sequence[Camera], device: str = ExportSettings.device
) -> Request:
    ExportSettings(device=device)  # checks the name
    if dataset.name == TRAIN_FILE:  # which the readers take for its folder
        dataset = dataset.parent
    require_finished(dataset)
    if len(cameras) > MAX_VIEWS:
        raise NerfLabError(f"At most {MAX_VIEWS:,} views can be added at once. Give fewer cameras.")
    for number, camera in enumerate(cameras):
        if need := unmet_need(camera):
            raise NerfLabError(f"Camera {number} cannot be rendered. Give it {need}.")
    listed = [camera.to_json() for camera in cameras]
    return {"kind": "add", "dataset": dataset.absolute(), "cameras": listed, "device": device}
