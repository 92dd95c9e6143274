"""What a whole scene shows where the field has nothing, such as sky that no camera faced."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..kernels.layout import BACKDROP_COLUMNS, TILE_PIXELS
from .photos import Photos

_PIXELS = 50_000
_BINS_PER_UNIT = 5  # along each axis; the sphere of directions crosses about 400 bins


def backdrop_of(photos: Photos) -> Tensor:
    """Rows of a direction and the images' mean colour around it. Empty unless they are solid."""
    if not photos.are_solid:
        return torch.zeros(0, BACKDROP_COLUMNS)
    count = len(photos.places) * TILE_PIXELS
    pixels = torch.arange(0, count, count // _PIXELS | 1, device=photos.places.device)
    ways = np.concatenate([
        camera.unproject(centres, np.ones(1)) - camera.position
        for camera, _, centres in photos.per_camera(photos.pixel_places(pixels))
    ])  # fmt: skip
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    colours = photos.colours.view(-1, 4)[pixels, :3].cpu().numpy() / 255
    keys = np.rint(ways * _BINS_PER_UNIT) @ (2 * _BINS_PER_UNIT + 1) ** np.arange(3)
    _, bins, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = [np.bincount(bins, column) / counts for column in (*ways.T, *colours.T)]
    return torch.from_numpy(np.column_stack(means)).float()
