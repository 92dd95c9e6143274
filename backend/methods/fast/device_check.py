"""Checks that two devices give the same values and gradients for the same random field."""

from __future__ import annotations

import torch
from torch import Tensor

from ...compute.jit import BRICK
from ...compute.launch import Device
from ...core.errors import NerfLabError
from ...training.hull.grid_placement import Placement
from .config import Config
from .field import Marching
from .frame_renderer import blank_traces
from .grid import SparseGrid
from .kernels import layout as at
from .kernels.backpropagation import backpropagate
from .kernels.marching import march
from .train_step import blank_gradient

TOLERANCE = 2e-3  # of a result's norm; a sample on a cell's wall may fall on either side


def random_grid(device: Device, seed: int, bricks: int = 6) -> SparseGrid:
    """Scattered bricks with holes in them, and densities from clear to opaque."""
    generator = torch.Generator().manual_seed(seed)
    present = torch.rand((bricks,) * 3, generator=generator) < 0.15
    present[bricks // 2, bricks // 2] = True
    places = present.nonzero()
    active = torch.rand(len(places), *(BRICK,) * 3, generator=generator) < 0.8
    placement = Placement(torch.zeros(3).double().numpy(), 1.0, (bricks, bricks, bricks))
    grid = SparseGrid(device, placement, places.to(device.place), active.to(device.place))
    for rows in (grid.arrays.fine, grid.arrays.coarse):
        rows.copy_(torch.randn(rows.shape, generator=generator))
    grid.arrays.fine[:, 0].mul_(3).sub_(1.5)
    return grid


def random_rays(grid: SparseGrid, count: int, seed: int) -> Tensor:
    """Chords between points of the grid's box, half of them with a true surface."""
    generator = torch.Generator().manual_seed(seed)
    low, high = grid.box.cpu()
    start, end = low + (high - low) * torch.rand(2, count, 3, generator=generator)
    rays = torch.zeros(count, at.RAY_COLUMNS)
    rays[:, at.LENGTH] = (end - start).norm(dim=1)
    rays[:, at.ORIGIN : at.ORIGIN + 3] = start
    rays[:, at.DIRECTION : at.DIRECTION + 3] = (end - start) / rays[:, at.LENGTH, None]
    rays[:, at.TRUE_DISTANCE] = rays[:, at.LENGTH] * (
        2 * torch.rand(count, generator=generator) - 1
    )
    return rays


def trace(grid: SparseGrid, rays: Tensor, uniforms: Tensor, grads: Tensor) -> dict[str, Tensor]:
    """Marches `rays`, and backpropagates `grads` in their features. Results are on the host."""
    device, arrays = grid.device, grid.arrays
    rays, uniforms, grads = (tensor.to(device.place) for tensor in (rays, uniforms, grads))
    traces = blank_traces(device, len(rays), Config.ray_samples)
    device.run(march, len(rays), arrays, rays, uniforms, traces)
    fine, coarse = blank_gradient(device, arrays.fine), blank_gradient(device, arrays.coarse)
    owned = torch.tensor([0, len(arrays.fine), 0, len(arrays.coarse)], device=device.place).int()
    launch = device.bind(backpropagate, arrays, rays, uniforms, traces, grads, owned, fine, coarse)
    launch(0, len(rays))
    return {
        "features": traces.features.cpu(),
        "surface": traces.surface.cpu(),
        "spread": traces.spread.cpu(),
        "fine gradient": fine.values.cpu(),
        "coarse gradient": coarse.values.cpu(),
    }


def require_agreement(device: Device, standard: Device, ray_count: int = 2048) -> dict[str, float]:
    """Returns each result's relative error."""
    grids = random_grid(device, seed=0), random_grid(standard, seed=0)
    rays = random_rays(grids[1], ray_count, seed=1)
    grads = torch.randn(ray_count, at.FEATURES, generator=torch.Generator().manual_seed(2))
    uniforms = Marching(step=0.9, faintest=-4.0, opaque=0.01).uniforms(standard)
    uniforms[at.DEPTH_WEIGHT], uniforms[at.SPREAD_WEIGHT], uniforms[at.REGULARISER_REACH] = (
        0.5,
        0.3,
        8.0,
    )
    uniforms[at.BEHIND_WEIGHT] = 0.1
    found, expected = (trace(grid, rays, uniforms, grads) for grid in grids)
    errors = {
        key: float((found[key] - value).norm() / value.norm()) for key, value in expected.items()
    }
    for name, error in errors.items():
        if not error < TOLERANCE:
            raise NerfLabError(f"It differs from the CPU in its {name}, by {error:.2%}.")
    return errors
