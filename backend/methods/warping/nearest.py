"""The floor that other methods are measured against: the closest training view."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageOps

from ...compute.launch import Device
from ...core.camera import Camera, Floats
from ...core.dataset import View
from ...core.method_table import Frame, Method
from ...core.spacing import PoseIndex
from ..source_views import Sources


class Nearest:
    """A `Method`. Its depth is the chosen view's own, and 0 if the dataset has none."""

    def __init__(
        self, views: Sequence[View], device: Device, field: Callable[[], Method] | None = None
    ) -> None:
        self._sources = Sources(views, field)
        self._poses = PoseIndex(self._sources.cameras)

    @property
    def bounds(self) -> Floats:
        return self._sources.bounds

    def render(self, camera: Camera, crop: Floats | None = None, antialias: bool = True) -> Frame:
        sources, index = self._sources, self._poses.closest(camera, 1)[0]
        if crop is not None:
            sources.require_depth("Cropping")
        rgba, own = sources.rgba(index), sources.cameras[index]
        wanted = crop is not None or sources.views[index].depth_path
        depth = sources.depth(index) if wanted else np.zeros(rgba.shape[:2], np.float32)
        if crop is not None:
            points = own.unproject(own.pixel_centres(), depth)
            kept = (depth > 0) & ((points >= crop[0]) & (points <= crop[1])).all(axis=-1)
            rgba, depth = rgba * kept[..., None], depth * kept
        size = camera.width, camera.height
        if size != (own.width, own.height):
            rgba = np.asarray(ImageOps.fit(Image.fromarray(rgba), size))
            depth = np.array(ImageOps.fit(Image.fromarray(depth), size, Image.Resampling.NEAREST))
        return Frame(rgba / np.float32(255), depth)
