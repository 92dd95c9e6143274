"""The kernels against dense grids, `grid_sample` and autograd in float64."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from nerflab.backend.compute.contraction import locate
from nerflab.backend.compute.jit import BRICK, exp
from nerflab.backend.compute.launch import Device
from nerflab.backend.methods.classic.volume_rendering import (
    composite,
    median_distance,
    spread_of,
    weights_from_density,
)
from nerflab.backend.methods.fast.config import Config
from nerflab.backend.methods.fast.device_check import random_grid, random_rays, trace
from nerflab.backend.methods.fast.field import Marching
from nerflab.backend.methods.fast.frame_renderer import blank_traces
from nerflab.backend.methods.fast.grid import SparseGrid
from nerflab.backend.methods.fast.kernels import layout as at
from nerflab.backend.methods.fast.kernels.backpropagation import backpropagate
from nerflab.backend.methods.fast.kernels.marching import MAX_LOG_DENSITY, march
from nerflab.backend.methods.fast.kernels.pose_gradients import pose_backward
from nerflab.backend.methods.fast.train_step import blank_gradient
from nerflab.backend.training.hull.grid_placement import Placement

CPU = Device(threads=2)
STEP = 0.75  # exact in float32, so both sides sample the same places


def dense(grid, rows, table, side):
    """(channels, Z, Y, X) at the vertices."""
    size = (side - 1) * grid.placement.bricks[0] + 1
    index = torch.zeros(size, size, size, dtype=torch.long)
    for place, entries in zip(grid.places * (side - 1), table, strict=True):
        block = index[tuple(slice(p, p + side) for p in place.flip(0))]
        block.copy_(torch.maximum(block, entries.view(side, side, side)))
    return rows[index].permute(3, 0, 1, 2)


def reference(grid, fine, coarse, rays, marching, shift=0):
    """Features, each sample's weight and distance, and the median distance."""
    distances = torch.arange(64).double() * STEP
    rays = rays.double()
    points = rays[:, None, :3] + rays[:, None, 3:6] * distances[:, None] + shift
    cells = grid.placement.bricks[0] * BRICK
    active = torch.zeros(cells, cells, cells, dtype=torch.bool)
    for place, block in zip(grid.places * BRICK, grid.active, strict=True):
        active[tuple(slice(p, p + BRICK) for p in place.flip(0))] = block

    def sample(volume):
        where = (points / cells * 2 - 1)[None, None]
        found = torch.nn.functional.grid_sample(volume[None], where, align_corners=True)
        return found[0, :, 0].permute(1, 2, 0)

    fine_values = sample(dense(grid, fine, grid.arrays.fine_rows, at.BRICK_SIDE))
    coarse_values = sample(dense(grid, coarse, grid.arrays.coarse_rows, 2))
    log_density = fine_values[..., 0]
    counted = active[points.long().clamp(0, cells - 1).flip(2).unbind(2)]
    counted &= (distances < rays[:, at.LENGTH, None]) & (log_density > marching.faintest)
    # The cap limits the value but not the gradient, so that a density above it can come down.
    capped = log_density - (log_density - float(MAX_LOG_DENSITY)).relu().detach()
    density = capped.exp() * counted
    ended = (-density.cumsum(1) * STEP).exp() < marching.opaque
    weights = weights_from_density(torch.where(ended, 1e9, density), STEP)
    values = torch.cat(
        [coarse_values, torch.ones_like(weights)[..., None], fine_values[..., 1:]], 2
    )
    median = median_distance(density, (distances - STEP / 2).expand_as(density), STEP)
    return composite(weights, values), weights, distances, median


def setting(seed, opaque=0.01, count=300):
    grid, marching = random_grid(CPU, seed), Marching(STEP, faintest=-4.0, opaque=opaque)
    grads = torch.randn(count, at.FEATURES, generator=torch.Generator().manual_seed(seed))
    uniforms = marching.uniforms(CPU)
    uniforms[at.REGULARISER_REACH] = 8.0
    return grid, marching, random_rays(grid, count, seed), uniforms, grads


def assert_near(found, expected, tolerance=1e-4):
    assert expected.norm() > 0
    assert (found - expected).norm() / expected.norm() < tolerance


@pytest.mark.parametrize(("seed", "opaque"), [(0, 0.0), (1, 0.01), (2, 0.01), (3, 0.2)])
def test_values_and_gradients_match_pytorch(seed, opaque):
    grid, marching, rays, uniforms, grads = setting(seed, opaque)
    uniforms[at.DEPTH_WEIGHT], uniforms[at.BEHIND_WEIGHT], uniforms[at.SPREAD_WEIGHT] = (
        0.7,
        0.2,
        0.4,
    )
    found = trace(grid, rays, uniforms, grads)

    fine, coarse = (r.double().requires_grad_() for r in (grid.arrays.fine, grid.arrays.coarse))
    features, weights, distances, median = reference(grid, fine, coarse, rays, marching)
    surface = torch.where(features[:, at.OPACITY] >= 0.5, median.clamp(min=0), -1).detach()
    known = rays[:, at.TRUE_DISTANCE] >= 0
    target = torch.where(known, rays[:, at.TRUE_DISTANCE], surface)
    in_front = distances < target[:, None]
    own = 0.4 * (surface >= 0)[:, None]
    strength = torch.where(known[:, None], torch.where(in_front, 0.7, 0.2), own)
    miss = ((distances - target[:, None]).abs() - 0.5).relu() / 8
    depth_grad = torch.where(miss < 1, miss, torch.where(in_front, miss.sqrt(), 1))
    ((features * grads).sum() + (strength * weights * depth_grad).sum()).backward()

    assert_near(found["features"], features)
    assert_near(found["surface"], surface)
    assert_near(found["spread"], spread_of(weights, distances).detach(), 1e-3)
    assert_near(found["fine gradient"], fine.grad)
    assert_near(found["coarse gradient"], coarse.grad)


def backward_by_owners(grid, rays, uniforms, grads, cuts):
    traces = blank_traces(CPU, len(rays), Config.ray_samples)
    CPU.run(march, len(rays), grid.arrays, rays, uniforms, traces)
    gradients = [blank_gradient(CPU, rows) for rows in (grid.arrays.fine, grid.arrays.coarse)]
    launches = []
    for low, high in itertools.pairwise(cuts):
        owned = torch.tensor([int(s * len(g.values)) for g in gradients for s in (low, high)]).int()
        launches.append(
            CPU.bind(backpropagate, grid.arrays, rays, uniforms, traces, grads, owned, *gradients)
        )
    CPU.together([lambda launch=launch: launch(0, len(rays)) for launch in launches])
    return traces, gradients


def test_threads_lose_no_update_and_add_in_one_order():
    grid, _, rays, uniforms, grads = setting(4, count=20_000)
    _, alone = backward_by_owners(grid, rays, uniforms, grads, [0, 1])
    _, shared = backward_by_owners(grid, rays, uniforms, grads, [0, 0.3, 0.37, 0.8, 1])
    for one, many in zip(alone, shared, strict=True):
        assert torch.equal(one.values, many.values)
        assert many.touched[many.values.view(-1, at.LINE).any(dim=1)].all()


def test_pose_grads_match_autograd():
    grid, marching, rays, uniforms, grads = setting(5)
    uniforms[at.DEPTH_WEIGHT], rays[:, at.OFFSET] = 0.7, 30.0  # the pull must not move cameras
    traces, _ = backward_by_owners(grid, rays, uniforms, grads, [0, 1])
    found = torch.zeros(len(rays), at.CORRECTIONS)
    CPU.run(pose_backward, len(rays), grid.arrays, rays, traces, grads, found)

    turn, shift = (torch.zeros(len(rays), 1, 3).double().requires_grad_() for _ in range(2))
    from_camera = rays[:, None, 3:6].double() * (30 + torch.arange(64)[:, None] * STEP)
    motion = shift + torch.linalg.cross(turn, from_camera)
    fine, coarse = grid.arrays.fine.double(), grid.arrays.coarse.double()
    (reference(grid, fine, coarse, rays, marching, motion)[0] * grads).sum().backward()
    assert_near(found[:, at.SHIFT : at.SHIFT + 3], shift.grad[:, 0])
    assert_near(found[:, at.TURN : at.TURN + 3], turn.grad[:, 0])


def test_exp_is_accurate_over_its_whole_range():
    for x in np.linspace(-79, 79, 997, dtype=np.float32):
        assert exp(x) == pytest.approx(np.exp(float(x)), rel=2e-5, abs=0)


@pytest.mark.parametrize("seed", range(20))
def test_a_contracted_ray_knows_its_heading_and_stays_in_the_grid(seed):
    random = np.random.default_rng(seed)
    core, direction = (30.0, 20.0, 45.0), random.normal(size=3)
    ray = tuple(random.uniform(-50, 200, 3)), tuple(direction / np.linalg.norm(direction))
    distance = 10 ** random.uniform(0, 3)
    point, heading, stretch = locate(core, *ray, distance)
    later, _, _ = locate(core, *ray, distance + 0.01 * stretch)
    np.testing.assert_allclose((np.array(later) - point) / 0.01, heading, atol=0.02)
    assert (np.array(point) > 0).all()
    assert (np.array(point) < 4 * np.array(core)).all()


def test_skipping_in_contracted_space_misses_nothing():
    placement = replace(Placement(np.zeros(3), 1.0, (24, 24, 24)), core=(24.0, 24.0, 24.0))
    generator = torch.Generator().manual_seed(0)
    solid = torch.rand(1, 1, 12, 12, 12, generator=generator) < 0.02
    solid = torch.nn.functional.interpolate(solid.float(), scale_factor=8)[0, 0] > 0
    sparse = SparseGrid.from_dense(CPU, placement, solid)
    sparse.arrays.fine[:, 0] = 3.0
    full = SparseGrid.from_dense(CPU, placement, torch.ones_like(solid))
    full.arrays.fine[:, 0] = 3.0
    cells = solid.view(24, 4, 24, 4, 24, 4).permute(0, 2, 4, 1, 3, 5)
    cells = cells[full.places.flip(1).unbind(dim=1)]
    full.arrays.cells.copy_(cells.reshape(-1, 64))  # the same cells, with no brick to skip
    rays = torch.zeros(4000, at.RAY_COLUMNS)
    rays[:, :3] = 48 + 40 * torch.randn(4000, 3, generator=generator)
    rays[:, 3:6] = torch.nn.functional.normalize(torch.randn(4000, 3, generator=generator))
    rays[:, at.LENGTH] = 2000
    uniforms, grads = Marching(0.5, -4.0, 0.01).uniforms(CPU), torch.zeros(4000, at.FEATURES)
    skipping, stepping = (trace(g, rays, uniforms, grads)["surface"] >= 0 for g in (sparse, full))
    assert stepping.sum() > 200
    assert (skipping != stepping).sum() < 0.04 * stepping.sum()  # rays that graze a corner
