import math

import pytest
import torch
from nerflab.backend.methods.classic.volume_rendering import (
    composite,
    median_distance,
    weights_from_density,
)


@pytest.mark.parametrize("samples", [1, 7, 100])
def test_uniform_slab_follows_beer_lambert_at_any_step(samples):
    density, step = torch.full((samples,), 0.8, dtype=torch.float64), 2.5 / samples
    weights = weights_from_density(density, step)
    colour = composite(weights, torch.tensor([0.2, 0.9]).double().expand(samples, 2))
    opacity = 1 - math.exp(-0.8 * 2.5)
    assert colour.tolist() == pytest.approx([0.2 * opacity, 0.9 * opacity])
    starts = torch.arange(samples).double() * step
    assert median_distance(density, starts, step).item() == pytest.approx(math.log(2) / 0.8)


def test_error_falls_with_the_square_of_the_step():
    # With density 2t and colour t^2 on [0, 1], the integral is 1 - 2/e.
    def error(samples):
        t = (torch.arange(samples).double() + 0.5) / samples
        colour = composite(weights_from_density(2 * t, 1 / samples), (t * t)[:, None])
        return abs(colour.item() - (1 - 2 / math.e))

    assert error(16) / error(32) == pytest.approx(4, rel=0.05)
    assert error(256) < 1e-5


@pytest.mark.parametrize("dense", [1e4, 1e30, math.inf])
def test_an_extreme_density_hides_everything_behind_it(dense):
    assert weights_from_density(torch.tensor([0.0, dense, dense, 1.0]), 1.0).tolist() == [
        0,
        1,
        0,
        0,
    ]


def test_a_tiny_density_is_not_rounded_away():
    weights = weights_from_density(torch.full((10,), 1e-20), 1.0)
    assert weights.sum().item() == pytest.approx(1e-19, rel=1e-5, abs=0)
    assert median_distance(torch.full((10,), 1e-20), torch.arange(10.0), 1.0) == -1


@pytest.mark.parametrize("seed", range(5))
def test_weights_and_the_light_left_over_sum_to_one(seed):
    generator = torch.Generator().manual_seed(seed)
    density = (6 * torch.randn(50, 30, generator=generator).double() - 4).exp()
    lengths = torch.rand(50, 30, generator=generator).double()
    weights = weights_from_density(density, lengths)
    assert (weights >= 0).all()
    left_over = (-(density * lengths).sum(dim=1)).exp()
    torch.testing.assert_close(weights.sum(dim=1) + left_over, torch.ones(50).double())
