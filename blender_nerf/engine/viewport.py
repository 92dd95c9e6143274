"""What one rendered viewport has asked the view server for, and the picture that it shows."""

from __future__ import annotations

from typing import Any

import gpu
import numpy as np
from gpu_extras.presets import draw_texture_2d

from ...backend.core.errors import NerfLabError
from ...backend.core.jobs.view_protocol import Kind
from ...synthetic.blender.working_space import converted, rec709_to_working, working_space
from . import connection
from .field_placement import Placement, behind, camera_from_projection
from .view_client import ViewClient


class Viewport:
    def __init__(self, channel: int) -> None:
        self._channel = channel
        self._asked: Any = None
        self._serial = self._shown_serial = 0
        self._is_sharp = False
        self._texture: Any = None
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
            draw_texture_2d(self._texture, (0, 0), region.width, region.height)
            gpu.state.blend_set("NONE")

    def _ask(self, client: ViewClient, context: Any, depsgraph: Any) -> None:
        region, view = context.region, context.region_data
        placement = Placement.of(depsgraph, client.origin)
        camera = placement.in_field(
            camera_from_projection(
                view.window_matrix, view.view_matrix.inverted(), region.width, region.height
            )
        )
        if camera.orthographic and view.view_perspective != "CAMERA":
            camera = behind(camera, np.array(client.run.bounds))
        is_heat_map = depsgraph.scene.nerflab.show_uncertainty and not client.method
        kind: Kind = "uncertainty" if is_heat_map else "colour"
        asked = (client, camera.to_json(), str(placement.crop), kind, working_space())
        if asked != self._asked:
            self._serial = client.request(self._channel, camera, placement.crop, kind)
            self._asked, self._is_sharp = asked, False

    def _receive(self, client: ViewClient) -> None:
        if frame := client.take_frame(self._channel):
            rgba = converted(frame.rgba_linear, rec709_to_working() * client.origin.light_scale)
            pixels = gpu.types.Buffer("FLOAT", rgba.size, rgba.ravel())
            self._texture = gpu.types.GPUTexture(rgba.shape[1::-1], format="RGBA16F", data=pixels)
            self._shown_serial, self._shown_by = frame.serial, client
            self._is_sharp = frame.sharp and frame.serial == self._serial
