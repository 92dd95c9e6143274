"""The `lightfield` method: each ray is interpolated from the captured rays around it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...core.camera import Camera, Floats
from ...core.dataset import View
from ...core.light_field_settings import LightFieldSettings
from ...core.method import Frame, Method
from ...images import Bytes
from ...kernels.launch import Device
from ...kernels.lightfield.crossing import STAND_INS, Canvas
from ...kernels.lightfield.gathering import gather_rays
from ..sources import Sources
from .depths import survey
from .filters import REACH, filter_table
from .lattice import DeviceRig
from .resident import Pyramid, texels_of
from .rig import Integers, find_rig

FULL_SUM = np.array([255 * 255] * 3 + [255], np.float32)  # of opaque white on a canvas


class LightField:
    """A `Method`. Its only geometry is one focal plane, so it never opens `field`."""

    def __init__(
        self, views: Sequence[View], device: Device, field: Callable[[], Method] | None = None
    ) -> None:
        self.rig = find_rig([view.camera for view in views], "lightfield")
        self.kernel, self.prefilter = LightFieldSettings.kernel, LightFieldSettings.prefilter
        self.sources, self.device = Sources(views, None), device
        self.on_device = DeviceRig(self.rig, device)
        self._filters = {name: self.on_device.floats(filter_table(name)) for name in REACH}
        self._pyramid = Pyramid(device, self.rig.cameras, self._load)
        self.depths = survey(self.rig, self.sources, self.picture)
        self.bounds = self.depths.box(self.rig)

    def render(self, camera: Camera, crop: Floats | None = None, antialias: bool = True) -> Frame:
        focus, kernel = self.depths.focus, self.kernel
        blur_px = self.depths.parallax_px(self.rig) * self.prefilter
        level = self.on_device.level_for(camera, focus, blur_px) if antialias else 0
        canvas = self.on_device.canvas(camera, crop)
        self._gather(canvas, self.on_device.views_for(camera, REACH[kernel]), level, focus, kernel)
        return self.on_device.developed(canvas)

    def add_view(self, canvas: Canvas, view: int, depth: float, level: int = 0) -> None:
        """Adds one view to every pixel, as if all that it shows lay on the plane at `depth`."""
        alone = np.array([[[view] + [-1] * (STAND_INS - 1)]])
        self._gather(canvas, [view], level, depth, "quadrilinear", alone)

    def picture(self, view: int, camera: Camera, depth: float) -> Floats:
        """(H, W, 4): `add_view` on a blank canvas; premultiplied, and 0 outside the view."""
        canvas = self.on_device.canvas(camera)
        self.add_view(canvas, view, depth, self.on_device.level_for(camera, depth))
        return canvas.sums.cpu().numpy() / FULL_SUM

    def _gather(
        self, canvas: Canvas, views: Sequence[int], level: int, depth: float, kernel: str,
        table: Integers | None = None,
    ) -> None:  # fmt: skip
        for slots, (texels,) in self._pyramid.batches(level, views):
            lattice = self.on_device.lattice(level, slots, table)
            arguments = canvas, lattice, texels, np.float32(1 / depth), self._filters[kernel]
            self.device.run(gather_rays, canvas.depth.numel(), *arguments)

    def _load(self, view: int, camera: Camera) -> tuple[Bytes]:
        return (texels_of(self.sources.rgba(view), camera),)
