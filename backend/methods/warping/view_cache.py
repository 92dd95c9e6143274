"""The source views that were used last, decoded and on the device."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...compute.cameras import camera_row
from ...compute.gpu_memory import fitting
from ...compute.launch import Device
from ...core.camera import Camera, Floats
from ..source_views import Slots, Sources, in_turn
from .kernels.edges import invert_depth, mark_edges
from .kernels.tables import BORDER

_BUDGET_BYTES, _BYTES_PER_PIXEL = 300e6, 8
_MEMORY_SHARE = 0.2


def camera_table(cameras: Sequence[Camera], origin: Floats, slack: Sequence[float]) -> Tensor:
    """Rows as `kernels.tables` describes them."""
    rows = [
        [*camera_row(camera, origin), error] for camera, error in zip(cameras, slack, strict=True)
    ]
    return torch.from_numpy(np.array(rows, np.float32))


class ViewCache:
    """A fixed number of slots, however many views there are."""

    def __init__(self, sources: Sources, device: Device, origin: Floats, least_slots: int) -> None:
        self.sources, self._device = sources, device
        slack = [sources.depth_slack(view) for view in range(len(sources))]
        self.cameras = camera_table(sources.cameras, origin, slack).to(device.place)
        pixels = max(
            (camera.width + 2 * BORDER) * (camera.height + 2 * BORDER) for camera in sources.cameras
        )
        slot_bytes = _BYTES_PER_PIXEL * pixels
        slots = fitting(device.place, _MEMORY_SHARE, slot_bytes, _BUDGET_BYTES / slot_bytes)
        slots = min(max(slots, least_slots), len(sources))
        self.colours = device.zeros(slots, 4 * pixels, dtype=np.uint8)
        self.inverse_depth = device.zeros(slots, pixels)
        self.clear: dict[int, bool] = {}  # whether a view has a transparent background
        self._slots = Slots(slots)
        self._run = device.together if sources.has_own_depth else in_turn

    def load(self, views: Sequence[int]) -> list[int]:
        """The views' slots. Those that are missing are decoded side by side."""
        return self._slots.fill(views, self._decode, self._run)

    def marked(self, view: int) -> Tensor:
        """(H, W): a loaded view's inverse depth, negated beside depth edges."""
        return self._inverse_depth_in(self._slots.held[view], self.sources.cameras[view])

    def _inverse_depth_in(self, slot: int, camera: Camera) -> Tensor:
        return self.inverse_depth[slot, : camera.height * camera.width].view(camera.height, -1)

    def _decode(self, view: int, slot: int) -> None:
        device, camera = self._device, self.sources.cameras[view]
        rgba, depth = self.sources.rgba(view), self.sources.depth(view)
        self.clear[view] = bool((rgba[::2, ::2, 3] == 0).any())
        stray = np.float32(1 / self._middle_depth(camera, depth) if self.clear[view] else 0)
        whole_pixels = np.ascontiguousarray(rgba).view(np.int32)[..., 0]
        padded = torch.from_numpy(np.pad(whole_pixels, BORDER, "edge").view(np.uint8))
        colours = self.colours[slot, : padded.numel()].view(padded.shape).copy_(padded)
        depths = torch.from_numpy(np.ascontiguousarray(depth)).to(device.place)
        plain, row = torch.empty_like(depths), self.cameras[view : view + 1]
        device.bind(invert_depth, depths, colours, stray, plain)(0, camera.height)
        device.bind(mark_edges, row, plain, self._inverse_depth_in(slot, camera))(0, camera.height)

    def _middle_depth(self, camera: Camera, depth: Floats) -> float:
        some = depth[::4, ::4]
        return float(some[some > 0].mean()) if some.any() else self.sources.distance_from(camera)
