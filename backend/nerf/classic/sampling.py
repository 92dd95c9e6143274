"""Where along a ray to ask the networks. Places run from 0 at its near end to 1 at its far end."""

from __future__ import annotations

import torch
from torch import Tensor

_LEAST_WEIGHT = 1e-5  # spreads the samples of an empty ray evenly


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
