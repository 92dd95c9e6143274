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
from .decoder import Decoder
from .frame_renderer import FrameRenderer, blank_traces
from .grid import SparseGrid
from .kernels import layout as at
from .kernels.layout import BACKDROP_COLUMNS
from .kernels.shading import OVERSHOOT, encode
from .point_samples import SAMPLES_AT_ONCE, cells_per_unit, density_at, features_at, mean_density
from .surroundings import Surroundings

_DEPTH_UNIT_PX = 2.0
_SKY_CORES = 50.0
_APPROACH_CELLS = 8  # a point is looked at from this far, to find a proxy's surface
_PIXELS = 50_000
_BINS_PER_UNIT = 5  # along each axis; the sphere of directions crosses about 400 bins


@dataclass(frozen=True)
class Marching:
    """As in `Config`."""

    step: float
    faintest: float
    opaque: float
    glaze: float = 0.0

    def uniforms(self, device: Device) -> Tensor:
        uniforms = torch.zeros(at.UNIFORMS)
        uniforms[at.STEP], uniforms[at.FAINTEST], uniforms[at.OPAQUE] = (
            self.step,
            self.faintest,
            self.opaque,
        )
        uniforms[at.GLAZE] = self.glaze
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
    surroundings: Surroundings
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

    @property
    def reflects(self) -> bool:
        return self.surroundings.are_reflected

    def uniforms(self) -> Tensor:
        uniforms = self.marching.uniforms(self.device)
        uniforms[at.DEPTH_UNIT] = (
            _DEPTH_UNIT_PX * self.scenery.pixel_size / self.grid.placement.cell_size
        )
        if self.grid.placement.is_open:
            core = np.ptp(self.bounds, axis=0).max() / 2 / self.grid.placement.cell_size
            uniforms[at.SKY_DISTANCE] = _SKY_CORES * core
        return uniforms

    def density_at(self, centres: Floats, side: float) -> Floats:
        """As `geometry.volume.Volumetric`."""
        moved = centres @ self.motion[:3, :3].T + self.motion[:3, 3]
        return mean_density(self.grid, self.marching.faintest, moved, side)

    def query(self, points: Floats, directions: Floats | None) -> tuple[Floats, Floats]:
        """As `serving.models.Queryable`. A typical colour is one seen from outside, or ahead."""
        points = points @ self.motion[:3, :3].T + self.motion[:3, 3]
        if directions is None:
            frustum, inwards = self.grid.placement.frustum, self.bounds.mean(axis=0) - points
            directions = np.tile(frustum.matrix[3, :3], (len(points), 1)) if frustum else inwards
            directions = directions / np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-30)
        else:
            directions = directions @ self.motion[:3, :3].T
        places = self.grid.placement.grid_points(self.device, points).split(SAMPLES_AT_ONCE)
        ways = torch.from_numpy(directions).to(places[0]).split(SAMPLES_AT_ONCE)
        density = torch.cat([density_at(self.grid, self.marching.faintest, p) for p in places])
        rgb = torch.cat(list(map(self._colour_at, places, ways)))
        rgb = expand_highlights(rgb).clamp(max=1) if self.scenery.hdr else rgb
        per_unit = density.cpu().numpy() * cells_per_unit(self.grid, points, directions)
        return per_unit, rgb.cpu().numpy()

    def _colour_at(self, places: Tensor, directions: Tensor) -> Tensor:
        device, count = self.device, len(places)
        rays, traces = device.zeros(count, at.RAY_COLUMNS), blank_traces(device, count)
        rays[:, at.VIEW : at.VIEW + 3] = directions
        rays[:, at.ORIGIN : at.ORIGIN + 3] = places - _APPROACH_CELLS * directions
        traces.features.copy_(features_at(self.grid, places))
        inputs, outputs = (device.zeros(count, n) for n in (at.DECODER_INPUTS, at.DECODER_OUTPUTS))
        device.run(encode, count, rays, traces, inputs)
        for launch in self.surroundings.launches(device, self.grid.placement, rays, inputs):
            device.spread(launch, count)
        Decoder(device, self.weights, self.hidden, count).forward(inputs, outputs)
        colours = outputs[:, :3].sigmoid() * float(1 + 2 * OVERSHOOT) - float(OVERSHOOT)
        return colours.clamp(0, 1) * traces.features[:, at.OPACITY, None]

    def render(self, camera: Camera, crop: Floats | None = None, antialias: bool = True) -> Frame:
        most_rays = self._most_rays if antialias else 0
        factor = rays_across_pixel(camera, self.bounds, self.scenery.footprint, most_rays)
        camera = camera.resized(camera.width * factor, camera.height * factor)
        camera = replace(camera, camera_to_world=self.motion @ camera.camera_to_world)
        box = self._reach if crop is None else np.clip(crop, *self._reach)
        if self._renderer is None or self._renderer.size != (camera.width, camera.height):
            self._renderer = None  # frees its memory for the next
            self._renderer = FrameRenderer(
                self.grid,
                self.surroundings,
                self.weights,
                self.hidden,
                self.uniforms(),
                self.backdrop,
                camera,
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
