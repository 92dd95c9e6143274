"""The fast method's model, and its rendering."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ...compute.jit import TILE_PIXELS
from ...compute.launch import Device
from ...core.camera import Camera, Floats
from ...core.method_table import Frame
from ...imaging.antialiasing import affordable_rays, rays_across_pixel, shrunk
from ...imaging.images import expand_highlights
from ...training.training_images import TrainingImages
from .density import mean_density
from .frame_renderer import FrameRenderer
from .grid import SparseGrid
from .kernels import layout as at
from .kernels.layout import BACKDROP_COLUMNS

_DEPTH_UNIT_PX = 2.0
_SKY_CORES = 50.0


_PIXELS = 50_000
_BINS_PER_UNIT = 5  # along each axis; the sphere of directions crosses about 400 bins


@dataclass(frozen=True)
class Marching:
    """As in `Config`."""

    step: float
    faintest: float
    opaque: float

    def uniforms(self, device: Device) -> Tensor:
        uniforms = torch.zeros(at.UNIFORMS)
        uniforms[at.STEP], uniforms[at.FAINTEST], uniforms[at.OPAQUE] = (
            self.step,
            self.faintest,
            self.opaque,
        )
        return uniforms.to(device.place)


@dataclass(frozen=True)
class Scenery:
    """What the training images were like."""

    pixel_size: float  # of a typical pixel at the subject, in scene units
    footprint: float  # of the widest pixel, as `antialiasing.footprint` measures it
    solid: bool  # none had a transparent background, so no view of the field has a hole
    hdr: bool = False  # the decoder gives `compress_highlights` of sRGB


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
    pose_corrections: Floats  # see `TrainingImages`
    corrections: Tensor
    motion: Floats  # see `CameraOptimiser`

    def __post_init__(self) -> None:
        self.device, self.bounds, self._reach = self.grid.device, self.grid.bounds, self.grid.reach
        self._renderer: FrameRenderer | None = None
        self._most_rays = affordable_rays(self.device.place)

    def uniforms(self) -> Tensor:
        uniforms = self.marching.uniforms(self.device)
        uniforms[at.DEPTH_UNIT] = (
            _DEPTH_UNIT_PX * self.scenery.pixel_size / self.grid.placement.cell_size
        )
        uniforms[at.SKY_DISTANCE] = _SKY_CORES * max(self.grid.placement.core)
        return uniforms

    def density_at(self, centres: Floats, side: float) -> Floats:
        """As `geometry.volume.Volumetric`."""
        moved = centres @ self.motion[:3, :3].T + self.motion[:3, 3]
        return mean_density(self.grid, self.marching.faintest, moved, side)

    def render(self, camera: Camera, crop: Floats | None = None, antialias: bool = True) -> Frame:
        most_rays = self._most_rays if antialias else 0
        factor = rays_across_pixel(camera, self.bounds, self.scenery.footprint, most_rays)
        camera = camera.resized(camera.width * factor, camera.height * factor)
        camera = replace(camera, camera_to_world=self.motion @ camera.camera_to_world)
        box = self._reach if crop is None else np.clip(crop, *self._reach)
        if self._renderer is None or self._renderer.size != (camera.width, camera.height):
            self._renderer = None  # frees its memory for the next
            self._renderer = FrameRenderer(
                self.grid, self.weights, self.hidden, self.uniforms(), self.backdrop, camera
            )
        with self.device.own_threads():
            images = self._renderer.paint(
                camera, box, self.weights, self.scenery.solid and crop is None
            )
        if self.scenery.hdr:
            images[0][..., :3] = expand_highlights(images[0][..., :3])
        rgba, depth, uncertainty = map(self.device.to_host, shrunk(images, factor))
        if self.scenery.hdr:
            return Frame(rgba.clip(max=1), depth, uncertainty, unclipped=rgba)
        return Frame(rgba, depth, uncertainty)


def backdrop_of(images: TrainingImages) -> Tensor:
    """Rows of a direction and the images' mean colour around it. Empty unless they are solid."""
    if not images.are_solid:
        return torch.zeros(0, BACKDROP_COLUMNS)
    count = len(images.places) * TILE_PIXELS
    pixels = torch.arange(0, count, count // _PIXELS | 1, device=images.places.device)
    ways = np.concatenate([
        camera.unproject(centres, np.ones(1)) - camera.position
        for camera, _, centres in images.per_camera(images.pixel_places(pixels))
    ])  # fmt: skip
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    colours = images.colours.view(-1, 4)[pixels, :3].cpu().numpy() / 255
    keys = np.rint(ways * _BINS_PER_UNIT) @ (2 * _BINS_PER_UNIT + 1) ** np.arange(3)
    _, bins, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = [np.bincount(bins, column) / counts for column in (*ways.T, *colours.T)]
    return torch.from_numpy(np.column_stack(means)).float()
