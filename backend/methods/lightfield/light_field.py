"""The `lightfield` method: each ray is interpolated from the captured rays around it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...compute.launch import Device
from ...core.camera import Camera, Floats
from ...core.dataset import View
from ...core.method_table import Frame, Method
from ...core.settings.commands import LightFieldSettings
from ...imaging.images import Bytes
from ..source_views import Sources
from .depths import survey
from .kernels.crossing import STAND_INS, Canvas, gather_rays
from .lattice import REACH, DeviceRig, filter_table
from .rig import Integers, find_rig
from .view_pyramid import Pyramid, texels_of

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
