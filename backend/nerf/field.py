"""The fast method's model, and its rendering."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..core.camera import Camera, Floats
from ..core.method import Frame
from ..kernels import layout as at
from ..kernels.launch import Device
from .antialiasing import affordable_rays, rays_across_pixel, shrunk
from .canvas import Canvas
from .grid import SparseGrid

_DEPTH_UNIT_PX = 2.0
_SKY_CORES = 50.0


@dataclass(frozen=True)
class Marching:
    """As in `Recipe`."""

    step: float
    faintest: float
    opaque: float

    def knobs(self, device: Device) -> Tensor:
        knobs = torch.zeros(at.KNOBS)
        knobs[at.STEP], knobs[at.FAINTEST], knobs[at.OPAQUE] = self.step, self.faintest, self.opaque
        return knobs.to(device.place)


@dataclass(frozen=True)
class Scenery:
    """What the training images were like."""

    pixel_size: float  # of a typical pixel at the subject, in scene units
    footprint: float  # of the widest pixel, as `antialiasing.footprint` measures it
    solid: bool  # none had a transparent background, so no view of the field has a hole


@dataclass(eq=False)
class Field:
    """A `Method`. Training changes the values of its grid and its weights in place."""

    grid: SparseGrid
    weights: Tensor
    hidden: int
    marching: Marching
    scenery: Scenery
    backdrop: Tensor  # see `backdrop_of`
    # Of the training cameras, for training further.
    pins: Floats  # see `Photos`
    corrections: Tensor
    motion: Floats  # see `Calibration`

    def __post_init__(self) -> None:
        self.device, self.bounds, self._reach = self.grid.device, self.grid.bounds, self.grid.reach
        self._canvas: Canvas | None = None
        self._most_rays = affordable_rays(self.device.place)

    def knobs(self) -> Tensor:
        knobs = self.marching.knobs(self.device)
        knobs[at.DEPTH_UNIT] = (
            _DEPTH_UNIT_PX * self.scenery.pixel_size / self.grid.placement.cell_size
        )
        knobs[at.SKY_DISTANCE] = _SKY_CORES * max(self.grid.placement.core)
        return knobs

    def render(self, camera: Camera, crop: Floats | None = None, antialias: bool = True) -> Frame:
        most_rays = self._most_rays if antialias else 0
        factor = rays_across_pixel(camera, self.bounds, self.scenery.footprint, most_rays)
        camera = camera.resized(camera.width * factor, camera.height * factor)
        camera = replace(camera, camera_to_world=self.motion @ camera.camera_to_world)
        box = self._reach if crop is None else np.clip(crop, *self._reach)
        if self._canvas is None or self._canvas.size != (camera.width, camera.height):
            self._canvas = None  # frees its memory for the next
            self._canvas = Canvas(
                self.grid, self.weights, self.hidden, self.knobs(), self.backdrop, camera
            )
        with self.device.own_threads():
            images = self._canvas.paint(
                camera, box, self.weights, self.scenery.solid and crop is None
            )
        return Frame(*map(self.device.to_host, shrunk(images, factor)))
