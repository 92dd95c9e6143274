"""Surfaces as quads: made from depth maps, and drawn into the target's inverse depth buffer."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from ...compute.launch import Device, Launch
from ...compute.workload import ranges_of_at_most
from ...core.camera import Camera, Floats
from .kernels.meshing import BLOCK, place_quad, split_block
from .kernels.rasterising import draw_quad
from .kernels.tables import SPLAT
from .view_cache import ViewCache, camera_table


class Target:
    """A camera, and the nearest surface that has been drawn at each of its pixels."""

    def __init__(
        self, device: Device, camera: Camera, origin: Floats, crop: Floats | None = None,
        slack: float = 1.0,
    ) -> None:  # fmt: skip
        self._device, self.camera = device, camera
        self.table = camera_table([camera], origin, [slack]).to(device.place)
        box = np.empty((0, 3)) if crop is None else crop - origin
        self.box = torch.from_numpy(box.astype(np.float32)).to(device.place)
        self.surface = device.zeros(camera.height, camera.width)

    def painter(self, quads: Tensor) -> Launch:
        """Draws a range of the quads. Several may run at once."""
        device, (height, width) = self._device, self.surface.shape
        launches = [
            device.bind(draw_quad, quads, self.table, self.box, band, self.surface)
            for band in ranges_of_at_most(max(device.pixels_per_item / width, 1), 0, height)
        ]

        def paint(start: int, stop: int) -> None:
            for launch in launches:
                launch(start, stop)

        return paint

    def draw(self, quads: Tensor) -> None:
        self._device.spread(self.painter(quads), len(quads))


def quads_of(
    device: Device, cache: ViewCache, view: int, known: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """What a loaded view sees, without what the inverse depths `known` have: corners (quads, 4, 3),
    and each quad's side in pixels. It works on the calling thread alone."""
    marked, camera = cache.marked(view), cache.cameras[view : view + 1]
    spans = device.zeros(*marked.shape, dtype=np.uint8)
    blocks = math.prod(math.ceil(side / BLOCK) for side in marked.shape)
    known = marked[:0] if known is None else known
    device.bind(split_block, camera, marked, known, spans)(0, blocks)
    y, x = spans.nonzero().T
    found = spans[y, x]
    sides = found % SPLAT
    joined = torch.stack([x, y, sides], dim=1)[sides > 0]
    lone = torch.stack([x, y, torch.zeros_like(x)], dim=1)[found >= SPLAT]
    places = torch.cat([joined, lone])
    corners = device.zeros(len(places), 4, 3)
    device.bind(place_quad, camera, marked, places, corners)(0, len(places))
    return corners, places[:, 2]
