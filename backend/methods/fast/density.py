"""The grid's density at any place, as `kernels.marching` samples it."""

from __future__ import annotations

import itertools
import math

import numpy as np
import torch
from torch import Tensor

from ...compute.jit import BRICK
from ...core.camera import Floats
from .grid import SparseGrid
from .kernels.layout import BRICK_SIDE, EMPTY
from .kernels.marching import MAX_LOG_DENSITY

_SAMPLES_AT_ONCE = 1 << 18
_MOST_SAMPLES_ACROSS = 8


def mean_density(grid: SparseGrid, faintest: float, centres: Floats, side: float) -> Floats:
    """Per scene unit, over cubes within the grid's `bounds`, where space is not contracted."""
    placement, place = grid.placement, grid.device.place
    side /= placement.cell_size
    across = min(max(math.ceil(side), 1), _MOST_SAMPLES_ACROSS)
    steps = ((torch.arange(across, device=place) + 0.5) / across - 0.5) * side
    offsets = torch.cartesian_prod(steps, steps, steps)
    cells = torch.from_numpy(placement.to_cells(centres).astype(np.float32)).to(place)
    means = [
        _density(grid, faintest, (some[:, None] + offsets).view(-1, 3)).view(-1, across**3).mean(1)
        for some in cells.split(_SAMPLES_AT_ONCE // across**3)
    ]
    return torch.cat(means).cpu().numpy() / np.float32(placement.cell_size)


def _density(grid: SparseGrid, faintest: float, points: Tensor) -> Tensor:
    """Per cell edge."""
    arrays, density = grid.arrays, points.new_zeros(len(points))
    shape = points.new_tensor(grid.placement.bricks[::-1]) * BRICK
    kept = ((points >= 0) & (points < shape)).all(dim=1).nonzero()[:, 0]
    cells = points[kept].long()
    bricks = arrays.bricks[(cells // BRICK).flip(1).unbind(dim=1)].long()
    kept, cells, bricks = (each[bricks >= 0] for each in (kept, cells % BRICK, bricks))
    x, y, z = cells.unbind(dim=1)
    active = arrays.cells[bricks, (z * BRICK + y) * BRICK + x] != EMPTY
    first = (((bricks * BRICK_SIDE + z) * BRICK_SIDE + y) * BRICK_SIDE + x)[active]
    kept = kept[active]
    shares = [(1 - each, each) for each in points[kept].frac().unbind(dim=1)]
    log_density = points.new_zeros(len(kept))
    for k, j, i in itertools.product((0, 1), repeat=3):
        rows = arrays.fine_rows.view(-1)[first + (k * BRICK_SIDE + j) * BRICK_SIDE + i]
        log_density += arrays.fine[rows, 0] * shares[0][i] * shares[1][j] * shares[2][k]
    density[kept] = log_density.clamp(max=float(MAX_LOG_DENSITY)).exp() * (log_density > faintest)
    return density
