"""Transform coding of a small light field: 8x8 pixels of all its views make one 4D block.

A *strip* is (rows, columns, H, W, 4) RGBA bytes: the same pixel rows of a rectangle of views.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn, idctn

from ...core.camera import Floats
from ...imaging.images import Bytes, to_bytes

BLOCK = 8
# One coefficient that is not zero: how far it comes after the one before, and its level. That is
# twice its size in steps, less one if it is negative, so that the upper byte is nearly always 0.
ENTRY = np.dtype([("gap", "<u4"), ("level", "<u2")])
_RAY_AXES = (1, 2, 3, 4)
# Rounding up from 0.65 rather than 0.5 drops many coefficients that cost more than they give.
_ROUND_UP = 0.35
# The 3-point DCT parts brightness from colour; alpha is left alone.
_COLOUR_AXES = np.eye(4, dtype=np.float32)
_COLOUR_AXES[:3, :3] = dctn(np.eye(3), axes=1, norm="ortho")


@dataclass(frozen=True)
class Spectrum:
    coefficients: Floats  # (frequencies, shown): frequency first, which puts the zeros together
    shown: NDArray[np.int_]  # the blocks that are not wholly transparent
    blocks: int


def transform(strip: Bytes) -> Spectrum:
    rows, columns, height, width, _ = strip.shape
    padded = np.pad(
        strip, [(0, 0), (0, 0), (0, -height % BLOCK), (0, -width % BLOCK), (0, 0)], "edge"
    )
    split = padded.reshape(rows, columns, -1, BLOCK, padded.shape[3] // BLOCK, BLOCK, 4)
    blocks = split.transpose(2, 4, 0, 1, 3, 5, 6).reshape(-1, rows, columns, BLOCK, BLOCK, 4)
    shown = np.flatnonzero(blocks[..., 3].any(axis=_RAY_AXES))
    rgba = blocks[shown].astype(np.float32)
    rgba[..., :3] *= rgba[..., 3:] / 255
    coefficients = dctn(_turned(rgba, _COLOUR_AXES), axes=_RAY_AXES, norm="ortho", overwrite_x=True)
    return Spectrum(coefficients.reshape(len(shown), blocks[0].size).T.copy(), shown, len(blocks))


def quantise(spectrum: Spectrum, step: float) -> bytes:
    """The entries, with their first bytes together, then their second and so on, for deflate."""
    frequencies, blocks = np.nonzero(np.abs(spectrum.coefficients) >= (1 - _ROUND_UP) * step)
    kept = spectrum.coefficients[frequencies, blocks]
    entries = np.empty(len(kept), ENTRY)
    entries["gap"] = np.diff(frequencies * spectrum.blocks + spectrum.shown[blocks], prepend=0)
    entries["level"] = 2 * np.floor(np.abs(kept) / step + _ROUND_UP).clip(1) - (kept < 0)
    return entries.view(np.uint8).reshape(-1, ENTRY.itemsize).T.tobytes()


def coefficient_count(shape: tuple[int, ...]) -> int:
    rows, columns, height, width, channels = shape
    return rows * columns * (height + -height % BLOCK) * (width + -width % BLOCK) * channels


def restore(data: bytes, step: float, shape: tuple[int, ...]) -> Bytes:
    """The strip of that shape. Raises ValueError or IndexError if `data` cannot be one."""
    rows, columns, height, width, _ = shape
    down, across = math.ceil(height / BLOCK), math.ceil(width / BLOCK)
    block = rows, columns, BLOCK, BLOCK, 4
    entries = np.frombuffer(data, np.uint8).reshape(ENTRY.itemsize, -1).T.copy().view(ENTRY)[:, 0]
    frequencies, numbers = np.divmod(entries["gap"].cumsum(dtype=np.int64), down * across)
    is_shown = np.bincount(numbers, minlength=down * across) > 0
    coefficients = np.zeros((is_shown.sum(), math.prod(block)), np.float32)
    halves, negative = np.divmod(entries["level"], 2)
    values = np.where(negative, -1.0 - halves, halves) * step
    coefficients[is_shown.cumsum()[numbers] - 1, frequencies] = values
    rgba = idctn(coefficients.reshape(-1, *block), axes=_RAY_AXES, norm="ortho", overwrite_x=True)
    rgba = _turned(rgba, _COLOUR_AXES.T / 255)
    rgba[..., :3] /= rgba[..., 3:].clip(1 / 255, 1)
    blocks = np.zeros((down * across, *block), np.uint8)
    blocks[is_shown] = to_bytes(rgba)
    split = blocks.reshape(down, across, *block).transpose(2, 3, 0, 4, 1, 5, 6)
    return split.reshape(rows, columns, down * BLOCK, across * BLOCK, 4)[:, :, :height, :width]


def _turned(rgba: Floats, axes: Floats) -> Floats:
    return (rgba.reshape(-1, 4) @ axes).reshape(rgba.shape)
