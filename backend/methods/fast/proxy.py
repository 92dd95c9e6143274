"""The surfaces that a dataset's depth and normals show, for tracing second rays through."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ...compute.jit import BRICK, TILE, TILE_PIXELS, f32
from ...compute.launch import Device, Launch
from ...core.camera import Floats
from ...training.hull.grid_placement import Placement
from ...training.training_images import TrainingImages
from ...training.view_dependence import rays_at
from .grid import clearance
from .kernels import layout as at
from .kernels.bouncing import COLOUR_GAIN, bounce
from .kernels.layout import Surfels
from .proxy_fusion import fused, keys_of

MAX_VOXELS = 256**3
_VOXELS, _SURFACE_VOXELS, _VOXEL_PX, _MARGIN = 4e6, 2e5, 1.3, 4
_COARSEST_PX, _MOST_REACH = 3.0, 2.0
_SAMPLES, _JUDGED_SAMPLES = 1_500_000, 15_000
_SMOOTH = 0.965  # the cosine between the normals of neighbouring pixels on one surface
_DIRECTION_BINS = 10  # in a unit
# From water to diamond. What has no glass is explained best by the first, which bends least.
_IORS = 1.2, 1.33, 1.4, 1.45, 1.5, 1.55, 1.6, 1.75, 2.0, 2.42
_WORTH_REFRACTING, _WORTH_MIRRORING = 4e-4, 2e-3  # see `_explained`


@dataclass(frozen=True)
class Proxy:
    surfels: Surfels
    corner: Floats
    voxel_size: float
    ior: float = 0.0  # of all its glass; 0 if it has none

    @classmethod
    def of_band(
        cls, device: Device, band: Tensor, rows: Tensor, corner: Floats, voxel_size: float
    ) -> Proxy:
        """`rows` has the values of the voxels that `band` marks, in order."""
        band = band.to(device.place)
        voxels = device.zeros(*band.shape, dtype=np.int32).fill_(-1)
        voxels[band] = torch.arange(len(rows), dtype=torch.int32, device=device.place)
        bricks = torch.nn.functional.max_pool3d(band[None].float(), BRICK, ceil_mode=True)[0]
        surfels = Surfels(clearance(bricks.byte()), voxels, device.copy(rows, np.float32))
        return cls(surfels, corner, voxel_size)

    def tracer(self, device: Device, placement: Placement, rays: Tensor, inputs: Tensor) -> Launch:
        """For rays in the cells of `placement`."""
        shift = tuple(map(f32, (placement.corner - self.corner) / self.voxel_size))
        scale = f32(placement.cell_size / self.voxel_size)
        return device.bind(bounce, self.surfels, shift, scale, f32(self.ior), rays, inputs)


def proxy_of(
    device: Device, images: TrainingImages, bounds: Floats, pixel_size: float
) -> Proxy | None:
    """Of what is in and near `bounds`. None unless tracing explains some of the images' colours."""
    pixels = _plain_pixels(images)
    depths = images.depths.view(-1)[pixels].cpu().numpy()
    if not len(depths):
        return None
    points, directions, _ = rays_at(images, images.pixel_places(pixels), depths)
    # Glass shows what is far behind it, so the proxy reaches as far as its voxels can afford to.
    extent = np.ptp(bounds, axis=0)
    reach = np.clip(_COARSEST_PX * pixel_size * np.cbrt(_VOXELS / extent.prod()), 1, _MOST_REACH)
    middle = bounds.mean(axis=0)
    inside = np.flatnonzero((np.abs(points - middle) <= reach * extent / 2).all(axis=1))
    if not len(inside):
        return None
    points, pixels = points[inside], pixels[torch.from_numpy(inside).to(device.place)]
    low, high = np.array([(axis.min(), axis.max()) for axis in points.T]).T
    places, ways = (
        torch.from_numpy(each).float().to(device.place)
        for each in (points - low, directions[inside])
    )
    voxel_size, shape = _voxels_for(places, high - low, _VOXEL_PX * pixel_size)
    places, corner = places / voxel_size + _MARGIN, low - _MARGIN * voxel_size
    samples = _samples(images, pixels, places, ways)
    proxy = Proxy.of_band(device, *fused(samples, shape), corner, voxel_size)

    some = slice(None, None, len(samples) // _JUDGED_SAMPLES + 1)
    judged = places[some], ways[some], samples[some, 6:9]
    gains = {ior: _explained(device, replace(proxy, ior=ior), *judged) for ior in _IORS}
    ior = max(gains, key=lambda each: gains[each][1])
    as_mirror, as_glass = gains[ior]
    if as_glass - gains[_IORS[0]][1] > _WORTH_REFRACTING:
        return replace(proxy, ior=ior)
    return proxy if as_mirror > _WORTH_MIRRORING else None


def _voxels_for(places: Tensor, extent: Floats, size: float) -> tuple[float, list[int]]:
    """The least size from `size` up that memory and the model's file can afford, and the shape."""
    while True:
        shape = (np.ceil(extent / size).astype(int) + 2 * _MARGIN + 1)[::-1].tolist()
        if (count := math.prod(shape)) <= _VOXELS:
            marks = torch.zeros(count, dtype=torch.bool, device=places.device)
            if marks.index_fill_(0, keys_of(places / size, shape), 1).sum() <= _SURFACE_VOXELS:
                return float(size), shape
        size *= 1.08


def _plain_pixels(images: TrainingImages) -> Tensor:
    """Some of those that show one surface. With two, the depth is of one and the normal of both."""
    depths, alphas = images.depths.view(-1), images.colours.view(-1, 4)[:, 3]
    stride = int((depths[::TILE_PIXELS] > 0).sum()) * TILE_PIXELS // _SAMPLES | 1
    pixels = ((depths[::stride] > 0) & (alphas[::stride] == 255)).nonzero()[:, 0] * stride
    own, across, down = (_looked_up(images.normals, pixels ^ beside) for beside in (0, 1, TILE))
    cosines = torch.minimum((own * across).sum(dim=1), (own * down).sum(dim=1)) / 127**2
    return pixels[cosines > _SMOOTH]


def _looked_up(tiles: Tensor, pixels: Tensor) -> Tensor:
    """The first three of each pixel's four bytes, which are quickest to fetch as one number."""
    found = tiles.view(torch.int32).view(-1).index_select(0, pixels)
    return found.view(tiles.dtype).view(-1, 4)[:, :3].float()


def _samples(images: TrainingImages, pixels: Tensor, places: Tensor, ways: Tensor) -> Tensor:
    """As `fused` takes them. A pixel that grazes its surface counts for little."""
    normals = _looked_up(images.normals, pixels) / 127
    colours, beside = (_looked_up(images.colours, pixels ^ each) / 255 for each in (0, 1))
    variance = (colours - beside).square().mean(dim=1, keepdim=True) / 2
    weights = (ways * normals).sum(dim=1, keepdim=True).clamp(max=-0.01).square()
    return torch.cat([places, normals, colours, variance, weights], dim=1)


def _explained(
    device: Device, proxy: Proxy, places: Tensor, ways: Tensor, colours: Tensor
) -> list[float]:
    """The covariance of the samples' colours with what a mirror, and what glass, would show there.

    Both are taken about each place's mean colour, so for paint they are 0.
    """
    rays, inputs = (device.zeros(len(places), n) for n in (at.RAY_COLUMNS, at.DECODER_INPUTS))
    rays[:, at.ORIGIN : at.ORIGIN + 3], rays[:, at.VIEW : at.VIEW + 3] = places - 3 * ways, ways
    inputs[:, at.OPACITY] = 1
    placement = Placement(proxy.corner, proxy.voxel_size, (1, 1, 1))
    device.spread(proxy.tracer(device, placement, rays, inputs), len(rays))
    _, voxels, rows = proxy.surfels
    own = voxels.view(-1)[keys_of(places, list(voxels.shape))]
    means, gains = rows[own, 0, at.SURFEL_COLOUR : at.SURFEL_COLOUR + 3], []
    for column, aim in ((at.MIRRORED_INPUT, at.MIRRORED), (at.REFRACTED_INPUT, at.ONWARD)):
        shown, known = inputs[:, column : column + 4].split(3, dim=1)
        shown = shown / float(COLOUR_GAIN) + 0.5
        free = rays[:, aim + 3] > 0
        shown[free], known[free] = _others_seen(rays[free, aim : aim + 3], colours[free])
        gains.append(float(((shown - means) * known * (colours - means)).mean()))
    return gains


def _others_seen(directions: Tensor, colours: Tensor) -> tuple[Tensor, Tensor]:
    """The mean colour of the other rays in each one's direction, and 1 if there are any."""
    side = 2 * _DIRECTION_BINS + 1
    keys = keys_of((directions + 1) * _DIRECTION_BINS, [side] * 3)
    others = keys.bincount()[keys, None] - 1
    sums = colours.new_zeros(side**3, 3).index_add_(0, keys, colours)
    return (sums[keys] - colours) / others.clamp(min=1), (others > 0).float()
