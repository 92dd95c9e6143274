"""Where a worker begins: it opens a scene and carries out one of `synthetic.requests`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import bpy

from ...backend.core.camera import Camera
from ...backend.core.errors import CancelledError, NerfLabError
from ...backend.core.monitor import Monitor
from ..export_settings import ExportSettings
from ..pending_export import withdraw
from ..requests import Request
from .added_views import add_to_dataset
from .export import export_open
from .loading import open_scene
from .probes import estimate_open
from .snapshot import open_snapshot


def on_file(path: str, request: Request, monitor: Monitor) -> dict[str, Any]:
    try:
        open_scene(Path(path))
        return _carry_out(request, monitor, path)
    except NerfLabError as error:
        if not isinstance(error, CancelledError):
            withdraw(request.get("announced", []))
        raise


def on_snapshot(
    folder: str,
    blend: str,
    scene: str,
    view_layer: str,
    painted: list[str],
    request: Request,
    monitor: Monitor,
) -> dict[str, Any]:
    monitor.progress("Opening", 0, 1)
    open_snapshot(Path(folder), blend, painted)
    chosen = bpy.data.scenes[scene]
    with bpy.context.temp_override(scene=chosen, view_layer=chosen.view_layers[view_layer]):
        return _carry_out(request, monitor, "the open scene")


def _carry_out(request: Request, monitor: Monitor, source: str) -> dict[str, Any]:
    # Dying loses nothing, and lingering after a killed parent would keep its rerun out.
    monitor.orphan_grace_seconds = 0
    context, preferences = bpy.context, request.get("preferences")
    if request["kind"] == "add":
        cameras = [Camera.from_json(each) for each in request["cameras"]]
        dataset, device = Path(request["dataset"]), request["device"]
        return add_to_dataset(context, dataset, cameras, monitor, source, device, preferences)
    settings = ExportSettings.from_options(request["settings"])
    if request["kind"] == "estimate":
        return estimate_open(context, settings, monitor, source, preferences)
    return export_open(context, Path(request["out"]), settings, monitor, source, preferences)
