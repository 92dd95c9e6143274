"""Works on the open scene by handing a copy of it to a worker, so the original is never touched."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...backend.core.camera import Camera
from ...backend.core.errors import NerfLabError
from ...backend.core.jobs.job import Job
from ...backend.core.jobs.tasks import Task
from ..export_settings import ExportSettings
from ..launch import bpy_command
from ..requests import Request, adding_request, estimate_request, export_request
from .caches import copy_point_caches
from .cycles_preferences import live_preferences
from .loading import open_scene
from .working_space import working_space

_SCENE_FILE = "scene.blend"


class _SnapshotJob(Job):
    """Deletes its copy of the scene when it ends."""

    def __init__(self, snapshot: tempfile.TemporaryDirectory[str], **arguments: Any) -> None:
        self._snapshot = snapshot
        super().__init__(bpy_command(), Task.ON_SNAPSHOT, {"folder": snapshot.name, **arguments})

    def kill(self) -> None:
        super().kill()
        self._snapshot.cleanup()


def start_export(context: Any, out: Path, settings: ExportSettings) -> Job:
    return _start(context, export_request(out, _with_absolute_poses(settings)))


def start_estimate(context: Any, settings: ExportSettings) -> Job:
    return _start(context, estimate_request(_with_absolute_poses(settings)))


def start_adding_views(
    context: Any, dataset: Path, cameras: Sequence[Camera], device: str = ExportSettings.device
) -> Job:
    return _start(context, adding_request(dataset, cameras, device))


def _with_absolute_poses(settings: ExportSettings) -> ExportSettings:
    return replace(settings, poses=settings.poses and bpy.path.abspath(settings.poses))


def _start(context: Any, request: Request) -> Job:
    """On the scene as it is now, with its unsaved edits, selection and preferences."""
    snapshot = tempfile.TemporaryDirectory(prefix="nerflab-", ignore_cleanup_errors=True)
    path = Path(snapshot.name, _SCENE_FILE)
    try:
        bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True, compress=False)
    except RuntimeError as error:
        snapshot.cleanup()
        raise NerfLabError(f"Cannot save a working copy of the scene: {error}") from error
    # Saving a .blend leaves out paint that has not been saved to its image.
    painted = [
        each for each in bpy.data.images if each.is_dirty and each.type in ("IMAGE", "UV_TEST")
    ]
    for number, image in enumerate(painted):
        pixels = np.empty((image.size[1], image.size[0], image.channels), np.float32)
        image.pixels.foreach_get(pixels.ravel())
        np.save(path.with_name(f"{number}.npy"), pixels)
    return _SnapshotJob(
        snapshot,
        blend=bpy.data.filepath,
        scene=context.scene.name,
        view_layer=context.view_layer.name,
        painted=[image.name for image in painted],
        request=request | {"preferences": live_preferences()},
    )


def open_snapshot(folder: Path, blend: str, painted: list[str]) -> None:
    """The worker's half of `_start`."""
    if blend:
        copy_point_caches(Path(blend), folder / _SCENE_FILE)
    open_scene(folder / _SCENE_FILE)
    for number, name in enumerate(painted):
        if image := bpy.data.images.get(name):  # an image that nothing uses is not saved
            pixels = np.load(folder / f"{number}.npy")
            if not image.size[0]:
                image.source = "GENERATED"
            if image.is_float and not image.colorspace_settings.is_data:
                # Float pixels are in the working space, and packing keeps the image's old label.
                image.colorspace_settings.name = working_space()
            image.scale(pixels.shape[1], pixels.shape[0])
            image.pixels.foreach_set(pixels.ravel())
            image.pack()
