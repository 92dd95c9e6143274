"""Where a worker begins: it opens a scene and carries out one of `synthetic.orders`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import bpy

from ...backend.core.camera import Camera
from ...backend.core.errors import CancelledError, NerfLabError
from ...backend.core.monitor import Monitor
from ..intent import withdraw
from ..orders import Order
from ..settings import ExportSettings
from .adding import add_to_dataset
from .estimating import estimate_open
from .export import export_open
from .loading import open_scene
from .snapshot import open_snapshot


def on_file(path: str, order: Order, monitor: Monitor) -> dict[str, Any]:
    try:
        open_scene(Path(path))
        return _carry_out(order, monitor, path)
    except NerfLabError as error:
        if not isinstance(error, CancelledError):
            withdraw(order.get("announced", []))
        raise


def on_snapshot(
    folder: str, scene: str, view_layer: str, painted: list[str], order: Order, monitor: Monitor
) -> dict[str, Any]:
    monitor.progress("Opening", 0, 1)
    open_snapshot(Path(folder), painted)
    chosen = bpy.data.scenes[scene]
    with bpy.context.temp_override(scene=chosen, view_layer=chosen.view_layers[view_layer]):
        return _carry_out(order, monitor, "the open scene")


def _carry_out(order: Order, monitor: Monitor, source: str) -> dict[str, Any]:
    # Dying loses nothing, and lingering after a killed parent would keep its rerun out.
    monitor.orphan_grace_seconds = 0
    context, preferences = bpy.context, order.get("preferences")
    if order["kind"] == "add":
        cameras = [Camera.from_json(each) for each in order["cameras"]]
        dataset, device = Path(order["dataset"]), order["device"]
        return add_to_dataset(context, dataset, cameras, monitor, source, device, preferences)
    settings = ExportSettings.from_options(order["settings"])
    if order["kind"] == "estimate":
        return estimate_open(context, settings, monitor, source, preferences)
    return export_open(context, Path(order["out"]), settings, monitor, source, preferences)
