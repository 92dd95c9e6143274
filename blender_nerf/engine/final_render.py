"""One image of F12 or of an animation."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np

from ...backend.core.camera import Camera
from ...synthetic.blender.working_space import converted, rec709_to_working
from . import connection
from .field_placement import Placement, scene_camera
from .world import world_behind

_NO_HIT_DEPTH = 1e10  # as in Cycles, so that the two depth passes combine
_POLL_SECONDS = 0.005


def render_frame(engine: Any, depsgraph: Any, channel: int) -> None:
    scene, layer = depsgraph.scene_eval, depsgraph.view_layer.name
    size = engine.resolution_x, engine.resolution_y
    camera = _within_border(scene_camera(depsgraph, engine.camera_override, *size), scene.render)
    client = connection.connect(scene, retry=True)
    placement = Placement.of(depsgraph, client.origin)
    baked = client.origin.view_transform
    if baked != "Standard" and scene.view_settings.view_transform != "Standard":
        engine.report({"WARNING"}, f"The dataset has {baked} baked in. Render with Standard.")
    engine.update_stats("", "Rendering the field")
    client.request(channel, placement.in_field(camera), placement.crop, "final")
    while not (frame := client.take_frame(channel)):
        if engine.test_break():
            client.withdraw(channel)
            return
        time.sleep(_POLL_SECONDS)
    depth, uncertainty = frame.passes * placement.scale
    passes = {"Depth": np.where(depth > 0, depth, _NO_HIT_DEPTH), "Uncertainty": uncertainty}
    for name in passes:
        engine.add_pass(name, 1, engine.VALUE_PASSES[name], layer=layer)
    result = engine.begin_result(0, 0, camera.width, camera.height, layer=layer)
    rgba_linear = converted(frame.rgba_linear, rec709_to_working() * client.origin.light_scale)
    if not scene.render.film_transparent:
        behind = world_behind(camera, scene.world, client.run.dataset)
        rgba_linear = rgba_linear + (1 - rgba_linear[..., 3:]) * behind
    for name, pixels in {"Combined": rgba_linear, **passes}.items():
        result.layers[0].passes[name].rect.foreach_set(pixels.astype(np.float32).ravel())
    engine.end_result(result)


def _within_border(camera: Camera, render: Any) -> Camera:
    if not render.use_border:
        return camera
    size = np.array([camera.width, camera.height], np.float32)
    left, bottom = (size * np.array([render.border_min_x, render.border_min_y], "f4")).astype(int)
    right, top = (size * np.array([render.border_max_x, render.border_max_y], "f4")).astype(int)
    return replace(
        camera, width=int(right - left), height=int(top - bottom),
        cx=camera.cx - left, cy=camera.cy - (camera.height - top),
    )  # fmt: skip
