"""Reads 8-bit images between their pixels. Texels hold straight alpha; sums are premultiplied.

A *filter* is an interpolation kernel as a table, (PHASES, 16): for each place between two samples,
the weights of the four samples around it, each repeated for R, G, B and A.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types

from ....compute.jit import HALF, ONE, ZERO, Array, f32, i32, jitable
from ....compute.lanes import Lanes, bytes_as_floats, compiled_as, counted, load, shuffle

u32: Any = np.uint32  # an index of this type needs no test for being negative

BORDER = 3  # texels around each image
# Places are rounded to a phase, so float32's own error never mixes a neighbour into a sample.
PHASE_BITS = 7
PHASES = 1 << PHASE_BITS
FAINT = f32(2**-12)  # added to 8-bit alpha, so that a transparent pixel keeps its colour


def premultiplied(texels: Array, offset: Any, count: int) -> Any:
    """`count` bytes of RGBA as lanes: alpha up to 255, and colour up to 255 times alpha."""
    rgba = texels.reshape(-1)[offset : offset + count].reshape(-1, 4).astype(np.float32)
    rgba[:, 3] += FAINT
    rgba[:, :3] *= rgba[:, 3:]
    return rgba.ravel()


@compiled_as(premultiplied, lambda a, o, n: counted(n), types.Array, types.Integer, types.Integer)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    rgba = bytes_as_floats(context, builder, signature, values)
    kind, count = rgba.type, rgba.type.count
    rgba = builder.fadd(rgba, kind([-0.0, -0.0, -0.0, float(FAINT)] * (count // 4)))
    alpha_or_one = [count if lane % 4 == 3 else lane | 3 for lane in range(count)]
    return builder.fmul(rgba, shuffle(builder, alpha_or_one, rgba, kind([1.0] * count)))


def folded(row: Any) -> Any:
    """The sum of the four texels in sixteen lanes."""
    return row.reshape(4, 4).sum(axis=0)


@compiled_as(folded, lambda row: Lanes(4), Lanes)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = values[0]
    for half in (8, 4):
        row = builder.fadd(*(shuffle(builder, range(i, i + half), row) for i in (0, half)))
    return row


@jitable
def taps_at(place: Any) -> tuple[Any, Any]:
    """The first of the four samples around `place`, and the filter's row. `place` is above -1."""
    fixed = i32((place + ONE) * f32(PHASES) + HALF)
    return (fixed >> PHASE_BITS) - 2, u32(fixed & PHASES - 1)


@jitable
def first_texel(images: Array, slot: Any, column: Any, row: Any) -> Any:
    """Counts texels from the start of `images`, which is (slots, H, W, ...) with the border."""
    return (slot * images.shape[1] + row + BORDER) * images.shape[2] + column + BORDER


@jitable
def sample(texels: Array, slot: Any, x: Any, y: Any, weights: Array) -> Any:
    """Four texels that add up to the value at a place. Pixel centres are whole numbers."""
    column, across = taps_at(x)
    row, down = taps_at(y)
    offset, stride = 4 * first_texel(texels, slot, column, row), 4 * texels.shape[2]
    rows = premultiplied(texels, offset + stride, 16) * weights[down, 4]
    rows += premultiplied(texels, offset + 2 * stride, 16) * weights[down, 8]
    if weights[down, 0] != ZERO:
        rows += premultiplied(texels, offset, 16) * weights[down, 0]
        rows += premultiplied(texels, offset + 3 * stride, 16) * weights[down, 12]
    return rows * load(weights, 16 * across, 16)
