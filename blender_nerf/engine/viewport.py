"""What one rendered viewport has asked the view server for, and the picture that it shows."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import gpu
import numpy as np
from gpu_extras.presets import draw_texture_2d

from ...backend.core.camera import Camera, Floats
from ...backend.core.errors import NerfLabError
from ...backend.core.jobs.view_protocol import Kind
from ...synthetic.blender.working_space import converted, rec709_to_working, working_space
from ...synthetic.blender.world_map import plain_colour
from . import connection
from .field_placement import Placement, behind, camera_from_projection
from .view_client import ViewClient
from .world import world_behind

_WORLD_SIDE_PX = 320


def _texture(rgba: Floats) -> Any:
    pixels = gpu.types.Buffer("FLOAT", rgba.size, rgba.ravel())
    return gpu.types.GPUTexture(rgba.shape[1::-1], format="RGBA16F", data=pixels)


class Viewport:
    def __init__(self, channel: int) -> None:
        self._channel = channel
        self._asked: Any = None
        self._serial = self._shown_serial = 0
        self._is_sharp = False
        self._texture: Any = None
        self._world: Any = None
        self._asked_world: Any = None
        self._shown_by: ViewClient | None = None

    def refresh(self, context: Any, depsgraph: Any) -> str:
        """Never waits. Returns the line that the viewport shows in its corner."""
        connection.awaited.pop(self._channel, None)
        try:
            client = connection.connect(depsgraph.scene, retry=self._serial == 0)
            self._ask(client, context, depsgraph)
            self._receive(client)
        except (NerfLabError, OSError) as error:
            self._asked = self._texture = self._shown_by = None
            return str(error).splitlines()[0]
        if not self._is_sharp:
            connection.await_frame(self._channel, client)
        return "" if self._shown_by is client else f"Loading {client.method or 'the field'}"

    def draw(self, region: Any) -> None:
        if self._texture:
            # The viewport is in the working space; Blender applies the view transform afterwards.
            gpu.state.blend_set("ALPHA_PREMULT")
            for texture in filter(None, (self._world, self._texture)):
                draw_texture_2d(texture, (0, 0), region.width, region.height)
            gpu.state.blend_set("NONE")

    def _ask(self, client: ViewClient, context: Any, depsgraph: Any) -> None:
        region, view = context.region, context.region_data
        placement = Placement.of(depsgraph, client.origin)
        in_scene = camera_from_projection(
            view.window_matrix, view.view_matrix.inverted(), region.width, region.height
        )
        self._update_world(in_scene, depsgraph.scene, client.run.dataset)
        camera = placement.in_field(in_scene)
        if camera.orthographic and view.view_perspective != "CAMERA":
            camera = behind(camera, np.array(client.run.bounds))
        is_heat_map = depsgraph.scene.nerflab.show_uncertainty and not client.method
        kind: Kind = "uncertainty" if is_heat_map else "colour"
        asked = (client, camera.to_json(), str(placement.crop), kind, working_space())
        if asked != self._asked:
            self._serial = client.request(self._channel, camera, placement.crop, kind)
            self._asked, self._is_sharp = asked, False

    def _update_world(self, camera: Camera, scene: Any, dataset: Path) -> None:
        """Small, so that it keeps up with the mouse."""
        is_shown = not (scene.render.film_transparent or scene.nerflab.show_uncertainty)
        asked = (is_shown, camera.to_json(), dataset, str(plain_colour(scene.world)))
        if asked != self._asked_world:
            small = camera.fitted(_WORLD_SIDE_PX)
            self._world = _texture(world_behind(small, scene.world, dataset)) if is_shown else None
            self._asked_world = asked

    def _receive(self, client: ViewClient) -> None:
        if frame := client.take_frame(self._channel):
            rgba = converted(frame.rgba_linear, rec709_to_working() * client.origin.light_scale)
            self._texture = _texture(rgba)
            self._shown_serial, self._shown_by = frame.serial, client
            self._is_sharp = frame.sharp and frame.serial == self._serial
