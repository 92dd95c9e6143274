"""What the kernels of every method are written with: types, constants and small vectors.

A *tile* is TILE^2 pixels. A *brick* is BRICK^3 cells of a grid.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import register_jitable

# A torch tensor on the host side, an array inside a kernel.
Array = Any

# Numba widens `float32 op literal` and `float32 op int` to float64, which is slow on a GPU.
f32: Any = np.float32
i32: Any = np.int32
ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)

JIT_OPTIONS = {"fastmath": {"contract", "nsz", "arcp"}, "error_model": "numpy", "_nrt": False}
jitable = register_jitable(forceinline=True, **JIT_OPTIONS)

BRICK_BITS = 2
BRICK = 1 << BRICK_BITS
TILE = 4
TILE_PIXELS = TILE * TILE


FLOAT, INT32 = ir.FloatType(), ir.IntType(32)


Point = tuple[Any, Any, Any]
_EXP_SERIES = tuple(map(f32, (0.0013400432, 0.009676037, 0.055503272, 0.24022107, 0.6931472)))


@jitable
def exp(x: Any) -> Any:
    """For |x| < 80, to 4 parts in a million. A library call would spill every SIMD register."""
    shifted = x * f32(1.442695041)
    exponent = i32(shifted + f32(127.5))
    fraction = shifted - f32(i32(exponent - 127))
    a, b, c, d, e = _EXP_SERIES
    series = ONE + fraction * (e + fraction * (d + fraction * (c + fraction * (b + fraction * a))))
    return series * i32(exponent << 23).view(np.float32)


@jitable
def along(origin: Point, direction: Point, distance: Any) -> Point:
    return (
        origin[0] + direction[0] * distance,
        origin[1] + direction[1] * distance,
        origin[2] + direction[2] * distance,
    )


@jitable
def triple(table: Array, row: int, column: int) -> Point:
    return table[row, column], table[row, column + 1], table[row, column + 2]


@jitable
def dot(a: Point, b: Point) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jitable
def reciprocal(direction: Point) -> Point:
    tiny = f32(1e-12)
    return (
        ONE / (direction[0] if abs(direction[0]) > tiny else tiny),
        ONE / (direction[1] if abs(direction[1]) > tiny else tiny),
        ONE / (direction[2] if abs(direction[2]) > tiny else tiny),
    )
