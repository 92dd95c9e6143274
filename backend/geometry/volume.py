"""A field's own density on a sparse grid of voxels, coloured from its scans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..core.camera import Floats
from ..core.monitor import Monitor
from ..imaging.images import Bytes, linear_from_srgb
from .fusion import BLOCK, Grid, Scan, project, to_voxels, widened

Density = Callable[[Floats, float], Floats]

OPAQUE_PER_VOXEL = 4.0  # an optical depth; more would only swell outlines
_SURVEY_RESOLUTION = 64
_FAINTEST = 0.02  # as an optical depth across the whole subject
_SURFACE_VOXELS = 2
_VOXELS_AT_ONCE = 1 << 19
_HAZE_WEIGHT = 0.2
_SEEN_SHARE = 0.3  # of the scans; the visual hull under a subject grazes a few


@runtime_checkable
class Volumetric(Protocol):
    """A method that has a density."""

    def density_at(self, centres: Floats, side: float) -> Floats:
        """(N,): the mean extinction per scene unit in cubes around `centres` (N, 3)."""


@dataclass(frozen=True)
class Volume:
    """In scene units. The names are those of the arrays in geometry.npz."""

    voxel_indices: NDArray[np.int32]  # (M, 3)
    voxel_density: Floats  # (M,) extinction per scene unit
    voxel_colors: Floats  # (M, 3) linear
    voxel_origin: Floats  # (3,) the centre of voxel (0, 0, 0)
    voxel_size: float


def sample_volume(
    density_at: Density,
    bounds: Floats,
    scans: Sequence[Scan],
    surface: tuple[Floats, Bytes],
    resolution: int,
    monitor: Monitor,
) -> Volume | None:
    """`surface` has points and their colours. None if the field is empty.

    What no scan sees, such as the inside of a solid, was never trained and is left out.
    """
    points, colours = surface

    def density_of(grid: Grid, places: NDArray[Any], side: float) -> Floats:
        centres = grid.to_world(places)
        inside = ((centres >= bounds[0]) & (centres <= bounds[1])).all(axis=1)
        values = density_at(centres, side) * inside
        return values * (values > _FAINTEST / np.ptp(bounds, axis=0).max())

    survey = Grid.around(bounds, _SURVEY_RESOLUTION)
    places = np.argwhere(np.ones(survey.shape, bool))
    places = places[density_of(survey, places, 0) > 0]
    places = places[_seen_colours(scans, places, survey, 1)[0] > _SEEN_SHARE]
    outline = [points, *(survey.to_world(places + way) for way in (-1, 1))]
    if not len(points) + len(places):
        return None
    grid = Grid.around(np.concatenate(outline), resolution)

    on_surface = np.zeros([side // BLOCK for side in grid.shape], bool)
    centres = np.argwhere(~on_surface) * BLOCK + (BLOCK - 1) / 2
    on_surface[tuple(axis // BLOCK for axis in grid.nearest(points))] = True
    tried = widened(on_surface | (density_of(grid, centres, 0) > 0).reshape(on_surface.shape), 1)
    shares, block_colours = np.zeros(tried.shape), np.zeros((*tried.shape, 3), np.float32)
    shares[tried], block_colours[tried] = _seen_colours(scans, centres[tried.ravel()], grid, BLOCK)
    shown = to_voxels(shares > _SEEN_SHARE) | grid.near(points, _SURFACE_VOXELS + 1)

    density, wanted = np.zeros(grid.shape, np.float32), np.argwhere(shown)
    chunks = np.split(wanted, range(_VOXELS_AT_ONCE, len(wanted), _VOXELS_AT_ONCE))
    for chunk in monitor.each(chunks, "Sampling density"):
        density[tuple(chunk.T)] = density_of(grid, chunk, grid.voxel_size)
    if not density.any():
        return None
    # Colour reaches one empty voxel further, or interpolation would blend it with black.
    kept = widened(density > 0, 1)
    voxels = np.argwhere(kept)
    srgb = block_colours[tuple((voxels // BLOCK).T)]
    if len(points):
        near = np.flatnonzero(grid.near(points, _SURFACE_VOXELS)[kept])
        tree = KDTree(points, balanced_tree=False)
        srgb[near] = colours[tree.query(grid.to_world(voxels[near]), eps=0.5, workers=-1)[1]]
    return Volume(
        voxel_indices=voxels.astype(np.int32),
        voxel_density=density[kept].clip(max=np.float32(OPAQUE_PER_VOXEL / grid.voxel_size)),
        voxel_colors=linear_from_srgb(srgb / np.float32(255)),
        voxel_origin=grid.origin,
        voxel_size=grid.voxel_size,
    )


def _seen_colours(
    scans: Sequence[Scan], places: NDArray[Any], grid: Grid, side: float
) -> tuple[Floats, Floats]:
    """For cubes of `side` voxels: the share of the scans facing it that it shows in, and its sRGB.

    A pixel's colour counts most for the place where its light stops.
    """
    (shown, facing), size = np.zeros((2, len(places))), np.float32(grid.voxel_size)
    total, weights = np.zeros((len(places), 3), np.float32), np.zeros(len(places), np.float32)
    for scan, (pixels, depth, in_view) in zip(scans, project(scans, places, grid), strict=True):
        shown += in_view & (depth < scan.reach.take(pixels, mode="clip") / size + side)
        facing += in_view
        rgba = scan.rgba.reshape(-1, 4).take(pixels, axis=0, mode="clip")
        miss = (scan.depth.take(pixels, mode="clip") / size - depth) / side
        weight = np.where(np.isinf(miss), _HAZE_WEIGHT, 1 / (1 + miss * miss))
        weight *= in_view * (rgba[:, 3] / np.float32(255))
        total += weight[:, None] * rgba[:, :3]
        weights += weight
    return shown / facing.clip(min=1), total / weights.clip(min=1e-20)[:, None]
