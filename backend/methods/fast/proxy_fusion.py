"""Fuses samples of surfaces into a narrow band of signed distance, normals and colours.

It is implicit moving least squares (Kolluri 2005). Lengths are in voxels, and shapes are z, y, x.
"""

from __future__ import annotations

import itertools

import numpy as np
import torch
from torch import Tensor

_SPREAD = 0.6  # of a surfel's weight
_LEANING = 3.0  # of the two layers towards normals that face up and down
_AGREEING = 0.7  # a cosine
_LEVEL, _LEAST_FLOOR_VOXELS, _COVERED = 0.99, 200, 0.85


def fused(samples: Tensor, shape: list[int]) -> tuple[Tensor, Tensor]:
    """Which voxels are in the band, and their rows as in `layout.Surfels`.

    A sample is a place, a normal, a colour, its variance from texture and noise, and a weight.
    """
    surfels = _binned(samples, shape)
    return _band(torch.cat([surfels, _hidden_floors(surfels, shape)]), shape)


def keys_of(voxels: Tensor, shape: list[int]) -> Tensor:
    x, y, z = voxels.round().long().unbind(dim=-1)
    return (z * shape[1] + y) * shape[2] + x


def _binned(samples: Tensor, shape: list[int]) -> Tensor:
    """A surfel for each voxel, or two if it faces both up and down.

    A surfel is a place, a normal, a colour and that colour's variance with the view.
    """
    keys, slots = (2 * keys_of(samples[:, :3], shape) + (samples[:, 5] < 0)).unique(
        return_inverse=True
    )
    weighted = samples.clone()
    weighted[:, 9] = samples[:, 6:9].square().mean(dim=1) - samples[:, 9]
    weighted[:, :10] *= samples[:, 10:]
    sums = samples.new_zeros(len(keys), 11).index_add_(0, slots, weighted)
    means = sums[:, :10] / sums[:, 10:]
    means[:, 9] -= means[:, 6:9].square().mean(dim=1)
    return means


def _hidden_floors(surfels: Tensor, shape: list[int]) -> Tensor:
    """Surfels for the holes in level surfaces, where something stands on them."""
    from scipy import ndimage  # slow to load, and of no use to a model that is only rendered

    found = surfels.cpu().numpy()
    x, y, z = np.rint(found[:, :3]).astype(int).T
    tops = np.zeros(shape[1:], int)
    np.maximum.at(tops, (y, x), z)
    is_level, patches = found[:, 5] > _LEVEL, [found[:0]]
    for layer in np.flatnonzero(np.bincount(z[is_level]) >= _LEAST_FLOOR_VOXELS):
        own = np.flatnonzero(is_level & (z == layer))
        floor = np.full(shape[1:], -1)
        floor[y[own], x[own]] = own
        labels, _ = ndimage.label(ndimage.binary_fill_holes(floor >= 0) & (floor < 0))
        # One that is open to the sky would have been seen, as would the middle of a ring.
        sizes, covered = (np.bincount(labels.ravel(), w) for w in (None, tops.ravel() > layer + 1))
        holes = (labels > 0) & (covered > _COVERED * sizes)[labels]
        _, nearest = ndimage.distance_transform_edt(floor < 0, return_indices=True)
        patch = found[floor[tuple(nearest[:, holes])]]
        patch[:, 1], patch[:, 0] = holes.nonzero()
        patches.append(patch)
    return torch.from_numpy(np.concatenate(patches)).to(surfels)


def _band(surfels: Tensor, shape: list[int]) -> tuple[Tensor, Tensor]:
    """Spreads each surfel to the 27 voxels around it.

    A voxel's layer takes those that agree with its most upward or downward ones, so that a ball
    does not melt into its table. Weighing them by that agreement would turn a curve's normals.
    """
    places, normals = surfels[:, :3], surfels[:, 3:6]
    keys, offsets = keys_of(places, shape), places.round() - places
    steps = places.new_tensor(list(itertools.product((-1, 0, 1), repeat=3)))
    band = torch.zeros(shape, dtype=torch.bool, device=places.device)
    for shift in keys_of(steps, shape):
        band.view(-1)[keys + shift] = True
    ranks = band.view(-1).cumsum(0, dtype=torch.int32) - 1
    rows = [ranks[keys + shift].long() for shift in keys_of(steps, shape)]
    squares = (
        offsets.square().sum(dim=1) + 2 * steps @ offsets.T + steps.square().sum(dim=1)[:, None]
    )
    closeness = (squares / (-2 * _SPREAD**2)).exp()[..., None, None]
    heights = (offsets * normals).sum(dim=1) + steps @ normals.T

    ways, sums = (places.new_zeros(int(ranks[-1]) + 1, 2, n) for n in (3, 9))
    leaning = (normals[:, None, 2:] * normals.new_tensor([[_LEANING], [-_LEANING]])).exp()
    leaning = leaning * normals[:, None]
    for own, weights in zip(rows, closeness, strict=True):
        ways.index_add_(0, own, leaning * weights.sqrt())
    ways = torch.nn.functional.normalize(ways, dim=2)
    values = torch.nn.functional.pad(surfels[:, None, 2:], (0, 1), value=1.0)
    for own, weights, height in zip(rows, closeness, heights, strict=True):
        agrees = (ways[own] * normals[:, None]).sum(dim=2, keepdim=True) > _AGREEING
        values[:, 0, 0] = height
        sums.index_add_(0, own, values * (weights * torch.where(agrees, 1, 1e-4)))
    return band, sums[..., :-1] / sums[..., -1:]
