"""Second rays through a proxy of a glass ball on a table, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from nerflab.backend.compute.launch import Device
from nerflab.backend.methods.fast.kernels import layout as at
from nerflab.backend.methods.fast.kernels.bouncing import COLOUR_GAIN, bounce_backward
from nerflab.backend.methods.fast.proxy import Proxy
from nerflab.backend.methods.fast.proxy_fusion import fused
from nerflab.backend.methods.fast.train_step import blank_gradient
from nerflab.backend.training.hull.grid_placement import Placement
from torch.nn.functional import normalize

CPU, RADIUS, TABLE, COUNT = Device(1), 16, 5.3, 2000
CENTRE = torch.tensor([40, 40, TABLE + RADIUS])


def paint(points):
    return points / 80


def with_table(places, normals, hidden):
    """A proxy of these samples of glass, on a table whose `hidden` points no view shows."""
    table = torch.rand(60_000, 3) * torch.tensor([72, 72, 0]) + torch.tensor([4, 4, TABLE])
    table = table[~hidden(table)]
    variances = torch.cat([torch.full((len(places),), -0.1), torch.zeros(len(table))])
    normals = torch.cat([normals, torch.eye(3)[2].expand_as(table)])
    places = torch.cat([places, table])
    samples = torch.column_stack(
        [places, normals, paint(places), variances, torch.ones(len(places))]
    )
    return Proxy.of_band(CPU, *fused(samples, [44, 81, 81]), np.zeros(3), 1.0)


@pytest.fixture
def ball():
    torch.manual_seed(0)
    normals = normalize(torch.randn(60_000, 3))
    return with_table(CENTRE + RADIUS * normals, normals, lambda p: (p - CENTRE).norm(dim=1) < 16.2)


def traced(proxy, origins, ways):
    """The rays are given in cells of half the size, about another corner."""
    rays, inputs = CPU.zeros(len(ways), at.RAY_COLUMNS), CPU.zeros(len(ways), at.DECODER_INPUTS)
    rays[:, :3], rays[:, at.VIEW : at.VIEW + 3], inputs[:, at.OPACITY] = 2 * (origins + 7), ways, 1
    proxy.tracer(CPU, Placement(np.full(3, -7.0), 0.5, (1, 1, 1)), rays, inputs)(0, len(ways))
    return rays, inputs


def rays_at_ball():
    """Origins, directions and the normals where they meet it, not at a graze or from under it."""
    normals = normalize(torch.randn(COUNT, 3))
    normals = normalize(normals.abs().where(torch.arange(3) == 2, normals) - 0.5 * torch.eye(3)[2])
    ways = normalize(0.7 * normalize(torch.randn(COUNT, 3)) - normals)
    return CENTRE + RADIUS * normals - 4 * ways, ways, normals


def refracted(ways, normals, ratio):
    along = ratio * (ways - (ways * normals).sum(1, keepdim=True) * normals)
    return along - (1 - along.square().sum(1, keepdim=True)).sqrt() * normals


def assert_goes_on(rays, inputs, columns, points, ways):
    """To the table's colour or, if it misses that, to the environment."""
    aim, column = columns
    landings = points + ways * (TABLE - points[:, 2:]) / ways[:, 2:]
    reach = torch.where(ways[:, 2] < 0, (landings[:, :2] - 40).abs().amax(dim=1), torch.inf)
    lands, leaves = (reach < 32) & (ways[:, 2] < -0.2), (reach > 45) & (ways[:, 2] > -0.1)
    assert min(lands.sum(), leaves.sum()) > 20
    assert (inputs[lands, column + 3] == 1).float().mean() > 0.98
    colours = inputs[lands, column : column + 3] / float(COLOUR_GAIN) + 0.5
    assert (colours - paint(landings[lands])).norm(dim=1).quantile(0.9) < 1 / 80  # a voxel
    assert rays[leaves, aim + 3].all() and not inputs[leaves, column : column + 4].any()
    assert (rays[leaves, aim : aim + 3] - ways[leaves]).norm(dim=1).quantile(0.9) < 0.04


def test_a_ray_is_mirrored(ball):
    origins, ways, normals = rays_at_ball()
    rays, inputs = traced(ball, origins, ways)
    cosines = -(ways * normals).sum(1, keepdim=True)
    assert (inputs[:, at.FACING] - cosines[:, 0]).abs().max() < 0.03
    columns = at.MIRRORED, at.MIRRORED_INPUT
    assert_goes_on(rays, inputs, columns, CENTRE + RADIUS * normals, ways + 2 * cosines * normals)
    assert not inputs[:, at.REFRACTED_INPUT :].any()


@pytest.mark.parametrize("ior", [1.33, 1.7])
def test_a_ray_is_bent_twice_by_snells_law(ball, ior):
    origins, ways, normals = rays_at_ball()
    rays, inputs = traced(replace(ball, ior=ior), origins, ways)
    inside = refracted(ways, normals, 1 / ior)
    exits = normals - 2 * (normals * inside).sum(1, keepdim=True) * inside
    columns = at.ONWARD, at.REFRACTED_INPUT
    assert_goes_on(rays, inputs, columns, CENTRE + RADIUS * exits, refracted(inside, -exits, ior))


def test_a_block_with_no_underside_mirrors_wholly_where_it_stands():
    torch.manual_seed(0)
    normals = torch.cat([torch.eye(3), -torch.eye(3)[:2]]).repeat(9000, 1)
    offsets = torch.where(normals != 0, normals, 2 * torch.rand(len(normals), 3) - 1)
    block = with_table(
        CENTRE + RADIUS * offsets, normals, lambda p: (p - CENTRE)[:, :2].abs().amax(1) < RADIUS
    )
    way = normalize(torch.tensor([[1, 0, -0.8]]))
    entry = CENTRE + torch.tensor([[-RADIUS, 0, -10]])
    rays, _ = traced(replace(block, ior=1.5), entry - 5 * way, way)
    expected = torch.cat([way[0] * torch.tensor([1, 1, -1]), torch.ones(1)])
    torch.testing.assert_close(rays[0, at.ONWARD : at.ONWARD + 4], expected, atol=0.02, rtol=0)


def test_a_hole_that_views_look_through_is_left_open():
    torch.manual_seed(0)
    normals = normalize(torch.randn(9000, 3))
    ring = with_table(CENTRE + 8 * normals, normals, lambda p: (p - CENTRE)[:, :2].norm(dim=1) < 20)
    assert ring.surfels.voxels[5, 40, 40] < 0 <= ring.surfels.voxels[5, 10, 10]


def test_paint_is_not_traced(ball):
    origins = torch.rand(COUNT, 3) * 10 + 8
    _, inputs = traced(replace(ball, ior=1.5), origins, -torch.eye(3)[2].expand(COUNT, 3))
    assert not inputs[:, at.FACING :].any()


def test_the_backward_pass_is_the_transpose_of_the_colours_lookup(ball):
    ball, (origins, ways, _) = replace(ball, ior=1.5), rays_at_ball()
    rays, inputs = traced(ball, origins, ways)
    grads, gradient = torch.randn_like(inputs), blank_gradient(CPU, ball.surfels.rows)
    CPU.run(bounce_backward, COUNT, ball.surfels, rays, inputs, grads, gradient)
    change = torch.zeros_like(ball.surfels.rows)
    change[..., at.SURFEL_COLOUR : at.VARIATION].normal_()
    assert not gradient.values[change == 0].any()
    ball.surfels.rows.add_(change)
    effect = ((traced(ball, origins, ways)[1] - inputs) * grads).sum()
    assert float((gradient.values * change).sum()) == pytest.approx(float(effect), rel=1e-3)
