"""The `layers` method: the lumigraph of a planar rig, as RGBA planes composited front to back."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage
from skimage.measure import block_reduce

from ...compute.launch import Device
from ...core.camera import Camera, Floats
from ...core.dataset import View
from ...core.method_table import Frame, Method
from ...imaging.images import Bytes
from ..source_views import Sources
from .depths import inverse_depths, nearest_resized
from .kernels.compositing import FRONT_TILE, Sheets, composite_layers
from .kernels.texels import BORDER
from .lattice import REACH, DeviceRig, stand_ins
from .rig import find_rig
from .view_pyramid import Pyramid, bordered, texels_of

_FEWEST_LAYERS, _MOST_LAYERS = 16, 255  # and one at infinity; a layer's number is a byte
_STRAY_DEPTHS = 1e-4  # the share of pixels at either end that may be a field's floaters
_SILHOUETTE_PX = 5


class Layers:
    """A `Method`. Neighbouring layers differ by a pixel of parallax between neighbouring views."""

    def __init__(
        self, views: Sequence[View], device: Device, field: Callable[[], Method] | None = None
    ) -> None:
        self.rig = find_rig([view.camera for view in views], "layers")
        self._sources, self._device = Sources(views, field), device
        self._sources.require_depth("layers")
        self._on_device = DeviceRig(self.rig, device)
        self._pyramid = Pyramid(device, self.rig.cameras, self._load, self._sources.has_own_depth)
        self._solid = bool(self._sources.rgba(self.rig.middle)[..., 3].all())
        self.inverse_depths = self._planes()
        self.bounds = self._sources.bounds

    def render(self, camera: Camera, crop: Floats | None = None, antialias: bool = True) -> Frame:
        on_device, rig = self._on_device, self.rig
        level = on_device.level_for(camera, 1 / self.inverse_depths.mean()) if antialias else 0
        capacity, canvas = self._pyramid.capacity, on_device.canvas(camera, crop)
        views, table = on_device.views_for(camera, REACH["quadrilinear"]), None
        if len(views) > capacity:  # with geometry, the closest views can do for the rest
            views.sort(key=lambda view: math.dist(rig.cameras[view].position, camera.position))
            views = views[:capacity]
            table = stand_ins(rig, views)
        slots, arrays = next(self._pyramid.batches(level, views))
        planes = on_device.floats(np.append(self.inverse_depths, 0))
        lattice = on_device.lattice(level, slots, table)
        sheets = Sheets._make([*arrays, planes, self._solid])
        self._device.run(composite_layers, canvas.depth.numel(), canvas, lattice, sheets)
        return on_device.developed(canvas)

    def _inverse_depth(self, view: int) -> Floats:
        return inverse_depths(self.rig, self.rig.cameras[view], self._sources.depth(view))

    def _planes(self) -> Floats:
        """Inverse depths, nearest first, over all that the corner and middle views see."""
        diagonals = self.rig.cells @ [[1, 1], [1, -1]]
        chosen = {self.rig.middle, *diagonals.argmin(0).tolist(), *diagonals.argmax(0).tolist()}
        seen = np.concatenate([each[each > 0] for each in map(self._inverse_depth, chosen)])
        one_px = 1 / self.rig.parallax_px
        far, near = (
            np.quantile(seen, [_STRAY_DEPTHS, 1 - _STRAY_DEPTHS]) if len(seen) else [one_px] * 2
        )
        count = min(max(math.ceil((near - far) / one_px) + 1, _FEWEST_LAYERS), _MOST_LAYERS)
        return np.linspace(max(near, far * 1.001), far, count, dtype=float)

    def _load(self, view: int, camera: Camera) -> tuple[Bytes, Bytes, Bytes]:
        planes, rgba = self.inverse_depths, self._sources.rgba(view)
        inverse = self._inverse_depth(view)
        places = (planes[0] - inverse) * np.float32(1 / (planes[0] - planes[1]))
        layers = np.where(inverse > 0, np.rint(places).clip(0, len(planes) - 1), len(planes))
        layers = bordered(nearest_resized(layers.astype(np.uint8), camera))
        texels = texels_of(rgba, camera)
        # Depth is of a pixel's centre, so the rim of a silhouette has colour but no depth.
        rim = (layers == len(planes)) & (texels[..., 3] > 0) & (texels[..., 3] < 255)
        layers = np.where(rim, ndimage.minimum_filter(layers, _SILHOUETTE_PX), layers)
        return texels, layers, _fronts(layers)


def _fronts(layers: Bytes) -> Bytes:
    inside = layers[BORDER:, BORDER:]
    return ndimage.minimum_filter(block_reduce(inside, FRONT_TILE, np.min, cval=255), 3)
