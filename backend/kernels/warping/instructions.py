"""Two operations that Numba lacks, in the manner of `lanes`."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ..lanes import FLOAT, INT32, Lanes, address, compiled_as


def load_pixel(colours: Any, offset: Any) -> Any:
    """Four bytes as four floats."""
    return colours.reshape(-1)[offset : offset + 4].astype(np.float32)


@compiled_as(load_pixel, lambda a, o: Lanes(4), types.Array, types.Integer)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = ir.VectorType(ir.IntType(8), 4).as_pointer()
    pixel = builder.load(
        builder.bitcast(address(context, builder, signature, values), kind), align=4
    )
    return builder.uitofp(pixel, ir.VectorType(FLOAT, 4))


def raise_to(array: Any, offset: Any, value: Any) -> None:
    """An atomic maximum of floats that are not negative, whose bits sort as integers do."""
    np.maximum.at(array.reshape(-1), offset, value)


@compiled_as(raise_to, lambda a, o, v: types.none, types.Array, types.Integer, types.float32)
def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer = builder.bitcast(address(context, builder, signature, values), INT32.as_pointer())
    builder.atomic_rmw("max", pointer, builder.bitcast(values[2], INT32), "monotonic")
    return context.get_dummy_value()
