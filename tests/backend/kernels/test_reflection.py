"""The environment map's kernels, against closed forms and autograd."""

import pytest
import torch
from nerflab.backend.compute.launch import Device
from nerflab.backend.methods.fast.kernels import layout as at
from nerflab.backend.methods.fast.kernels.reflection import (
    mirror,
    normal_loss,
    reflect,
    reflect_backward,
)
from nerflab.backend.methods.fast.surroundings import Surroundings
from nerflab.backend.methods.fast.train_step import blank_gradient
from torch.nn.functional import normalize

CPU, COUNT = Device(1), 500


def blank_environment(*arguments, **options):
    return Surroundings.blank(*arguments, **options).environment


def hits(views, normals):
    rays, inputs = CPU.zeros(len(views), at.RAY_COLUMNS), CPU.zeros(len(views), at.DECODER_INPUTS)
    rays[:, at.VIEW : at.VIEW + 3], inputs[:, :3], inputs[:, at.OPACITY] = views, normals, 1
    CPU.run(mirror, len(rays), rays, inputs)
    return rays, inputs


def reflected(environment, views, normals):
    rays, inputs = hits(views, normals)
    CPU.run(reflect, len(rays), rays, environment, inputs)
    return inputs


def random_environment(**options):
    environment = blank_environment(CPU, 32, **options)
    environment.rows.normal_()
    return environment


@pytest.mark.parametrize("seed", range(3))
def test_a_ray_sees_what_lies_in_its_mirrored_direction(seed):
    torch.manual_seed(seed)
    views, normals = normalize(torch.randn(2, COUNT, 3), dim=2)
    cosines = -(views * normals).sum(1, keepdim=True)
    mirrored = views + 2 * cosines * normals
    environment, straight = random_environment(), blank_environment(CPU, 32, range(at.LEVELS))
    straight.rows.copy_(environment.rows)
    found = reflected(environment, views, 0.7 * normals)
    expected = reflected(straight, mirrored, normals)[:, at.PLAIN_INPUTS :]
    assert expected[:, : at.LEVELS * at.TEXEL_WIDTH].std() > 0.5
    torch.testing.assert_close(found[:, at.PLAIN_INPUTS :], expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(found[:, at.FACING], cosines[:, 0])


@pytest.mark.parametrize("axis", range(3))
def test_the_map_has_no_seam_at_its_folds(axis):
    torch.manual_seed(axis)
    environment, sides = random_environment(straight_levels=range(at.LEVELS)), []
    views = torch.randn(COUNT, 3)
    for offset in (-1e-6, 1e-6):
        views[:, axis] = offset
        sides.append(reflected(environment, normalize(views), torch.zeros(COUNT, 3)))
    torch.testing.assert_close(*sides, atol=2e-3, rtol=0)


def test_the_backward_pass_is_the_transpose_of_the_lookup():
    torch.manual_seed(0)
    environment = random_environment(straight_levels=[1])
    views, normals = normalize(torch.randn(2, COUNT, 3), dim=2)
    grads, gradient = torch.randn(COUNT, at.DECODER_INPUTS), blank_gradient(CPU, environment.rows)
    shared = environment.levels, *hits(views, normals), grads, gradient
    for level in range(at.LEVELS):
        CPU.run(reflect_backward, COUNT, level, *shared)
    for _ in range(3):
        environment.rows.normal_()
        effect = (reflected(environment, views, normals) * grads)[:, at.PLAIN_INPUTS :].sum()
        assert abs((gradient.values * environment.rows).sum() - effect) < 1e-2


def test_the_normals_gradient_is_that_of_autograd_where_they_are_known():
    torch.manual_seed(0)
    targets, inputs = torch.rand(COUNT, at.TARGET_COLUMNS), torch.randn(COUNT, at.DECODER_INPUTS)
    truth, uniforms = targets[:, at.NORMAL : at.NORMAL + 3], torch.zeros(at.UNIFORMS)
    truth[::2], uniforms[at.NORMAL_WEIGHT], grads = 0, 0.3, torch.zeros_like(inputs)
    CPU.run(normal_loss, COUNT, uniforms, targets, inputs, grads)
    distances = ((inputs.requires_grad_()[:, :3] - truth).square().sum(1) + 0.05**2).sqrt()
    (0.3 * distances * targets[:, at.IMPORTANCE_WEIGHT])[1::2].sum().backward()
    torch.testing.assert_close(grads, inputs.grad)


def test_a_map_of_any_size_is_made_again_from_its_stored_shape():
    for side in range(600):
        first = Surroundings.blank(CPU, side, straight_levels=[side % at.LEVELS])
        assert blank_environment(CPU, **first.shape).levels.equal(first.environment.levels), side
