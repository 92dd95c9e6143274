"""Operations that Numba lacks, in the manner of `lanes`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types

from ....compute.jit import INT32
from ....compute.lanes import Lanes, address, bytes_as_floats, compiled_as, shuffle


def load_four_pixels(colours: Any, offset: Any) -> Any:
    """Sixteen bytes of straight RGBA as premultiplied floats, from 0 to 255 squared."""
    pixels = colours.reshape(-1)[offset : offset + 16].reshape(4, 4).astype(np.float32)
    return np.column_stack([pixels[:, :3] * pixels[:, 3:], pixels[:, 3] * 255]).ravel()


@compiled_as(load_four_pixels, lambda a, o: Lanes(16), types.Array, types.Integer)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pixels = bytes_as_floats(context, builder, signature, values)
    alphas = [16 if lane % 4 == 3 else lane | 3 for lane in range(16)]
    return builder.fmul(pixels, shuffle(builder, alphas, pixels, pixels.type([255.0] * 16)))


def pixel_of(pixels: Any, index: int) -> Any:
    """One of four pixels. The index is a constant."""
    return pixels[4 * index : 4 * index + 4]


@compiled_as(
    pixel_of,
    lambda pixels, index: Lanes(4) if isinstance(index, types.IntegerLiteral) else None,
    Lanes,
    types.IntegerLiteral,
)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first = 4 * signature.args[1].literal_value
    return shuffle(builder, range(first, first + 4), values[0])


def raise_to(array: Any, offset: Any, value: Any) -> None:
    """An atomic maximum of floats that are not negative, whose bits sort as integers do."""
    np.maximum.at(array.reshape(-1), offset, value)


@compiled_as(raise_to, lambda a, o, v: types.none, types.Array, types.Integer, types.float32)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer = builder.bitcast(address(context, builder, signature, values), INT32.as_pointer())
    builder.atomic_rmw("max", pointer, builder.bitcast(values[2], INT32), "monotonic")
    return context.get_dummy_value()
