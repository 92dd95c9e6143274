"""The discrete volume rendering equations in plain PyTorch: the standard that the kernels meet.

The last axis runs over a ray's samples, front to back. Sample i stands for a stretch of
`lengths[i]` with constant density.
"""

from __future__ import annotations

import torch
from torch import Tensor


def weights_from_density(density: Tensor, lengths: Tensor | float) -> Tensor:
    """The share of the ray's light that each sample stops: T_i * (1 - exp(-sigma_i * delta_i))."""
    thickness = density * lengths
    # Shifting, rather than subtracting from the full sum, survives an infinite density.
    in_front = torch.nn.functional.pad(thickness[..., :-1], (1, 0)).cumsum(dim=-1)
    return torch.exp(-in_front) * -torch.expm1(-thickness)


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
