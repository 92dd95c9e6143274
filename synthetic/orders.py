"""What a worker is asked to do with a scene, checked as far as it can be without Blender."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..backend.core.camera import Camera
from ..backend.core.errors import NerfLabError
from .folder import require_finished, require_usable
from .settings import MAX_SIDE_PX, MAX_VIEWS, MIN_SIDE_PX, ExportSettings

Order = dict[str, Any]  # JSON values, which `blender.tasks` reads
_POSE_TOLERANCE = 1e-4


def export_order(out: Path, settings: ExportSettings) -> Order:
    require_usable(out, settings.joins)
    return {"kind": "export", "out": out.absolute(), "settings": asdict(settings)}


def estimate_order(settings: ExportSettings) -> Order:
    return {"kind": "estimate", "settings": asdict(settings)}


def adding_order(dataset: Path, cameras: Sequence[Camera]) -> Order:
    if dataset.name == "transforms_train.json":  # which the readers take for its folder
        dataset = dataset.parent
    require_finished(dataset)
    if len(cameras) > MAX_VIEWS:
        raise NerfLabError(f"At most {MAX_VIEWS:,} views can be added at once. Give fewer cameras.")
    for number, camera in enumerate(cameras):
        if need := _unmet_need(camera):
            raise NerfLabError(f"Camera {number} cannot be rendered. Give it {need}.")
    listed = [camera.to_json() for camera in cameras]
    return {"kind": "add", "dataset": dataset.absolute(), "cameras": listed}


def _unmet_need(camera: Camera) -> str | None:
    lens, pose = [camera.fx, camera.fy, camera.cx, camera.cy], camera.camera_to_world
    if camera.orthographic or any(camera.distortion):
        return "a perspective lens without distortion"
    if not all(MIN_SIDE_PX <= side <= MAX_SIDE_PX for side in (camera.width, camera.height)):
        return f"{MIN_SIDE_PX} to {MAX_SIDE_PX} pixels a side"
    if not (np.isfinite(lens).all() and min(camera.fx, camera.fy) > 0):
        return "a finite lens with a positive focal length"
    rigid = (
        pose.shape == (4, 4)
        and np.isfinite(pose).all()
        and np.allclose(camera.rotation @ camera.rotation.T, np.eye(3), atol=_POSE_TOLERANCE)
        and np.linalg.det(camera.rotation) > 0
    )
    return None if rigid else "a pose that is a rotation and a translation"
