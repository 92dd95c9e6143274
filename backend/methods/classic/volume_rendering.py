"""The discrete volume rendering equations in plain PyTorch: the standard that the kernels meet.

The last axis runs over a ray's samples, front to back. Sample i stands for a stretch of
`lengths[i]` with constant density.
"""

from __future__ import annotations

import torch
from torch import Tensor

_LEAST_WEIGHT = 1e-5  # spreads the samples of an empty ray evenly


def weights_from_density(density: Tensor, lengths: Tensor | float) -> Tensor:
    """The share of the ray's light that each sample stops: T_i * (1 - exp(-sigma_i * delta_i))."""
    optical_depth = density * lengths
    # Shifting, rather than subtracting from the full sum, survives an infinite density.
    in_front = torch.nn.functional.pad(optical_depth[..., :-1], (1, 0)).cumsum(dim=-1)
    return torch.exp(-in_front) * -torch.expm1(-optical_depth)


def composite(weights: Tensor, values: Tensor) -> Tensor:
    """(..., samples) and (..., samples, channels) to premultiplied (..., channels)."""
    return (weights[..., None] * values).sum(dim=-2)


def median_distance(density: Tensor, starts: Tensor, lengths: Tensor | float) -> Tensor:
    """The ray distance at which half the light has been stopped, or -1 if that never happens."""
    behind = (density * lengths).cumsum(dim=-1)
    half = torch.log(behind.new_tensor(2.0))
    crossing = (behind < half).sum(dim=-1, keepdim=True).clamp(max=behind.shape[-1] - 1)
    distance = starts + lengths - (behind - half) / density
    return torch.where(behind[..., -1] >= half, distance.gather(-1, crossing)[..., 0], -1.0)


def spread_of(weights: Tensor, distances: Tensor) -> Tensor:
    """The standard deviation of the ray distance at which light is stopped, or 0 if none is."""
    shares = weights / weights.sum(dim=-1, keepdim=True).clamp(min=1e-12)
    mean = (shares * distances).sum(dim=-1, keepdim=True)
    return (shares * (distances - mean) ** 2).sum(dim=-1).sqrt()


def stratified(rays: int, count: int, generator: torch.Generator | None) -> Tensor:
    """(rays, count): one place in each of `count` equal bins; with no generator, its middle."""
    inside = torch.rand(rays, count, generator=generator) if generator else torch.tensor(0.5)
    return ((torch.arange(count) + inside) / count).expand(rays, count)


def inverse_transform(edges: Tensor, weights: Tensor, quantiles: Tensor) -> Tensor:
    """The `quantiles` of the distribution that spreads each weight evenly between its two edges."""
    cumulative = torch.nn.functional.pad((weights + _LEAST_WEIGHT).cumsum(dim=-1), (1, 0))
    cumulative = cumulative / cumulative[:, -1:]
    upper = torch.searchsorted(cumulative, quantiles.contiguous(), right=True)
    upper = upper.clamp(1, weights.shape[1])
    low, high = cumulative.gather(1, upper - 1), cumulative.gather(1, upper)
    share = (quantiles - low) / (high - low).clamp(min=1e-12)
    return torch.lerp(edges.gather(1, upper - 1), edges.gather(1, upper), share.clamp(0, 1))
