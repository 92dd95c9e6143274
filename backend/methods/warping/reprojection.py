"""What `warp` and `lumigraph` share: from a surface and some source views to a frame."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ...compute.gpu_memory import fitting
from ...compute.launch import Device
from ...core.camera import Camera, Floats
from ...core.dataset import View
from ...core.method_table import Frame, Method
from ...core.spacing import PoseIndex
from ...imaging.antialiasing import affordable_rays, footprint, rays_across_pixel, shrunk
from ..source_views import Sources
from .kernels.blending import blend_pixel
from .kernels.filling import MIXED, fill_hole
from .kernels.tables import SLACK, Blend, Canvas, Chosen
from .surfaces import Target
from .view_cache import ViewCache

# Every view of a frame may have to be decoded first, so large images get fewer.
_FEWEST_VIEWS, _MOST_VIEWS, _PIXELS_PER_FRAME = 6, 12, 1_600_000
SPARE_VIEWS = 2  # beyond the budget, for what no other view sees
# For each pixel of one source view: the fewest slots, and that view's quads while they are made.
_SOURCE_PIXEL_BYTES, _SOURCES_SHARE = 220, 0.7
_FEWEST_SOURCE_PIXELS = 128**2


@dataclass(frozen=True)
class Choice:
    views: list[int]
    weights: Floats  # of each view in the frame as a whole
    nearest_depth: float  # of what the target sees
    fades: Floats | None = None  # if given, views are weighed pixel by pixel, times these


class Reprojection(ABC):
    """A `Method`, once it is told where the surface is and which views colour it."""

    name: str

    def __init__(
        self, views: Sequence[View], device: Device, field: Callable[[], Method] | None = None
    ) -> None:
        for view in views:
            view.camera.require_perspective(self.name)
        views = _shrunk_to_fit(views, device)
        self.sources, self.device = Sources(views, field), device
        self.sources.require_depth(self.name)
        self.bounds, self.poses = self.sources.bounds, PoseIndex(self.sources.cameras)
        pixels = max(view.camera.width * view.camera.height for view in views)
        self.view_budget = min(max(_PIXELS_PER_FRAME // pixels, _FEWEST_VIEWS), _MOST_VIEWS)
        self.cache = ViewCache(
            self.sources, device, self.poses.centre, self.view_budget + SPARE_VIEWS
        )
        self._footprint = max(footprint(camera, self.bounds) for camera in self.sources.cameras)
        self._slack = float(self.cache.cameras[:, SLACK].max())
        self._most_rays = affordable_rays(device.place)

    @abstractmethod
    def prepare(self, target: Target) -> Choice:
        """Draws the surface into `target`, and chooses the views."""

    def target(self, camera: Camera, crop: Floats | None = None) -> Target:
        camera.require_perspective(self.name)
        return Target(self.device, camera, self.poses.centre, crop, self._slack)

    def render(self, camera: Camera, crop: Floats | None = None, antialias: bool = True) -> Frame:
        most_rays = self._most_rays if antialias else 0
        factor = rays_across_pixel(camera, self.bounds, self._footprint, most_rays)
        target = self.target(camera.resized(camera.width * factor, camera.height * factor), crop)
        with self.device.own_threads():
            images = self._colour(target, self.prepare(target), crop is not None)
        return Frame(*map(self.device.to_host, shrunk(images, factor)))

    def _colour(self, target: Target, choice: Choice, cropped: bool) -> tuple[Tensor, Tensor]:
        device, cache, views = self.device, self.cache, choice.views
        trust = [0.0 if cropped else self._trust(view, target.camera, choice) for view in views]
        fades = np.ones(len(views)) if choice.fades is None else choice.fades
        weights = np.stack([choice.weights, fades, trust], axis=1).astype(np.float32)
        chosen = Chosen(
            cache.cameras[views],
            torch.from_numpy(weights).to(device.place),
            torch.tensor(cache.load(views), dtype=torch.int32, device=device.place),
            cache.colours,
            cache.inverse_depth,
        )
        clear = any(cache.clear[view] for view in views)
        blend = Blend(
            choice.fades is not None, clear, np.float32(max(trust) if clear or cropped else 1)
        )
        size = target.surface.shape
        canvas = Canvas(device.zeros(*size, 4), device.zeros(*size), device.zeros(*size))
        scene = target.table, target.box, target.surface
        device.run(blend_pixel, size.numel(), chosen, blend, *scene, canvas)
        holes = (canvas.unseen > float(MIXED)).nonzero().contiguous()
        device.run(fill_hole, len(holes), holes, canvas)
        return canvas.rgba, canvas.depth

    def _trust(self, view: int, camera: Camera, choice: Choice) -> float:
        """1 for a view taken from the target's place, falling to 0 at one pixel of parallax."""
        source = self.sources.cameras[view]
        if source.orthographic or camera.orthographic:
            return 0.0
        baseline = float(np.linalg.norm(source.position - camera.position))
        return max(1 - baseline * source.fx / choice.nearest_depth, 0.0)


def _shrunk_to_fit(views: Sequence[View], device: Device) -> Sequence[View]:
    """Their images are read at their cameras' size."""
    pixels = max(view.camera.width * view.camera.height for view in views)
    kept = fitting(device.place, _SOURCES_SHARE, _SOURCE_PIXEL_BYTES, pixels, _FEWEST_SOURCE_PIXELS)
    scale = math.sqrt(kept / pixels)
    return views if scale == 1 else [replace(v, camera=v.camera.scaled(scale)) for v in views]
