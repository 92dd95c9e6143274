"""How a dataset relates to the scene that it was exported from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ...backend.core.camera import Camera, Floats
from ...backend.core.dataset import TRAIN_FILE
from ...backend.core.errors import NerfLabError
from ...backend.core.files.atomic import read_json


@dataclass(frozen=True)
class Origin:
    to_scene: Floats = field(default_factory=lambda: np.eye(4))  # a preset moves and scales
    view_transform: str = "Standard"
    exposure: float = 0.0  # in stops, of the dataset's images and so of its fields

    @property
    def light_scale(self) -> float:
        """From a field's linear colour to the scene's light."""
        return float(2**-self.exposure)


def origin_of(dataset: Path) -> Origin:
    record = (dataset if dataset.is_dir() else dataset.parent) / TRAIN_FILE
    return _read(record, record.stat().st_mtime_ns) if record.is_file() else Origin()


@lru_cache(maxsize=4)  # the viewport asks on every redraw
def _read(record: Path, _version: int) -> Origin:
    fields = read_json(record)
    try:
        if "nerflab_format" not in fields:
            return Origin()
        to_dataset = np.array(fields["scene_to_dataset"], float).reshape(4, 4)
        exposure = float(np.clip(float(fields.get("exposure", 0)), -64, 64))
        return Origin(np.linalg.inv(to_dataset), str(fields["view_transform"]), exposure)
    except (KeyError, TypeError, ValueError) as error:
        raise NerfLabError(f"{record} is damaged ({error!r}). Export again.") from error


def scale_of(similarity: Floats) -> float:
    return float(np.cbrt(np.linalg.det(similarity[:3, :3])))


def moved(camera: Camera, similarity: Floats) -> Camera:
    """The camera that sees the same picture after the world has been moved, turned and scaled."""
    scale = scale_of(similarity)
    pose = similarity @ camera.camera_to_world
    pose[:3, :3] /= scale
    zoom = 1 / scale if camera.orthographic else 1.0
    return replace(camera, camera_to_world=pose, fx=camera.fx * zoom, fy=camera.fy * zoom)
