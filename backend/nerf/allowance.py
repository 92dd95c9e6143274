"""Shares a GPU's free memory among the parts of the fast method. On the CPU nothing is cut.

Each cost includes the temporary tensors of its worst moment. A test adds up the real ones.
"""

from __future__ import annotations

from dataclasses import dataclass

from ..kernels import memory
from ..kernels.launch import Device
from ..kernels.layout import TILE_PIXELS

_TILE_BYTES, _DEPTH_TILE_BYTES = 77, 64  # in `Photos`
_SAMPLER_TILE_BYTES = 100
_PHOTOS_SHARE = 0.45

# Shares of what the photos leave. The rest is for the validation views.
_ROW_BYTES, _ROWS_SHARE = 150, 0.55
_BRICK_BYTES, _INDEX_SHARE = 12, 0.1
_RAY_BYTES, _BATCH_SHARE = 6000, 0.25
_HULL_CELL_BYTES, _HULL_SHARE = 24, 0.6  # freed before the others are needed


def affordable_pixels(device: Device, with_depth: bool) -> float:
    tile_bytes = _TILE_BYTES + _DEPTH_TILE_BYTES * with_depth + _SAMPLER_TILE_BYTES
    return max(_PHOTOS_SHARE * memory.free_bytes(device.place) / tile_bytes, 1) * TILE_PIXELS


@dataclass(frozen=True)
class Allowance:
    """The most that training may have of each."""

    rows: float  # of the fine grid
    bricks: float  # in the dense index
    batch: float
    hull_cells: float

    @classmethod
    def beside(cls, device: Device, tiles: int) -> Allowance:
        """When the photos' `tiles` are on the device, and their sampler is not yet."""
        free = max(memory.free_bytes(device.place) - tiles * _SAMPLER_TILE_BYTES, 1)
        return cls(
            free * _ROWS_SHARE / _ROW_BYTES,
            free * _INDEX_SHARE / _BRICK_BYTES,
            free * _BATCH_SHARE / _RAY_BYTES,
            free * _HULL_SHARE / _HULL_CELL_BYTES,
        )
