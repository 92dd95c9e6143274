"""For pixels that cover more than a training pixel did: several rays each, then a pixel filter."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..compute.gpu_memory import fitting
from ..core.camera import Camera, Floats
from .images import linear_from_srgb, srgb_from_linear

_MAX_FACTOR = 8
_MAX_RAYS = 4_000_000
_RAY_BYTES, _MEMORY_SHARE = 120, 0.4  # in the images, and while they are filtered
_FILTER_SIGMA_PX = 0.416  # the spread of Cycles' default Blackman-Harris filter


def footprint(camera: Camera, bounds: Floats) -> float:
    """The size of a pixel at the middle of `bounds` or, from inside them, at their walls."""
    distance = max(
        np.linalg.norm(camera.position - bounds.mean(axis=0)), np.ptp(bounds, axis=0).max() / 2
    )
    return float((1 if camera.orthographic else distance) / camera.fx)


def affordable_rays(place: torch.device) -> int:
    return fitting(place, _MEMORY_SHARE, _RAY_BYTES, _MAX_RAYS)


def rays_across_pixel(
    camera: Camera, bounds: Floats, trained_footprint: float, most_rays: int
) -> int:
    wanted = footprint(camera, bounds) / trained_footprint + 0.3
    affordable = math.sqrt(most_rays / (camera.width * camera.height))
    return max(int(min(wanted, affordable, _MAX_FACTOR)), 1)


def shrunk(images: Sequence[Tensor], factor: int) -> list[Tensor]:
    """RGBA, then any maps such as depth, from `factor` rays across each pixel to one value."""
    if factor == 1:
        return list(images)
    # Depth is never blended across an edge, so the ray nearest the pixel's centre gives it.
    middle = slice(factor // 2, None, factor)
    return [_filtered(images[0], factor), *(each[middle, middle] for each in images[1:])]


def _filtered(rgba: Tensor, factor: int) -> Tensor:
    """Light is averaged as a renderer does it: linear and premultiplied."""
    rgb, alpha = rgba[..., :3], rgba[..., 3:]
    brightest = float(rgb.max().clamp(min=1))
    image = torch.cat([linear_from_srgb(rgb, torch.where) * alpha, alpha], dim=2)
    for _ in range(2):
        image = _shrink_rows(image, factor).transpose(0, 1)
    alpha = image[..., 3:]
    rgb = srgb_from_linear(image[..., :3] / alpha.clamp(min=1e-12), torch.where)
    return torch.cat([rgb.clamp(0, brightest), alpha.clamp(0, 1)], dim=2)


def _shrink_rows(image: Tensor, factor: int) -> Tensor:
    offsets = (np.arange(3 * factor) + 0.5) / factor - 1.5
    # The field already holds the blur of a training pixel, which is one ray wide.
    weights = np.exp(-(offsets**2) / (2 * _FILTER_SIGMA_PX**2 * (1 - factor**-2)))
    padded = torch.cat([image[:factor].flip(0), image, image[-factor:].flip(0)])
    total = torch.zeros_like(padded[: len(image) : factor])
    for first, weight in enumerate(weights / weights.sum()):
        total.add_(padded[first : first + len(image) : factor], alpha=weight)
    return total
