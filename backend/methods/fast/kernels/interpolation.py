"""Finding a point's cell and blending the rows at its corners."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....compute.jit import BRICK, BRICK_BITS, ONE, ZERO, Array, Point, along, f32, i32, jitable
from ....compute.lanes import corner_weights, floor, item, lane, load, prefetch, zeros
from .layout import BRICK_SIDE, COARSE_WIDTH, FINE_WIDTH, Grid

PER_BRICK = f32(1 / BRICK)


@jitable
def cell_of(point: Point) -> Point:
    return i32(point[0]), i32(point[1]), i32(point[2])


@jitable
def brick_at(grid: Grid, cell: Point) -> Any:
    x, y, z = cell[0] >> BRICK_BITS, cell[1] >> BRICK_BITS, cell[2] >> BRICK_BITS
    return grid.bricks[np.uint32(z), np.uint32(y), np.uint32(x)]


@jitable
def place_in_brick(cell: Point, side: int) -> Any:
    last = BRICK - 1
    return ((cell[2] & last) * side + (cell[1] & last)) * side + (cell[0] & last)


@jitable
def fraction(point: Point, scale: Any) -> Point:
    """Where a point is in its cell, or with PER_BRICK in its brick."""
    x, y, z = point[0] * scale, point[1] * scale, point[2] * scale
    return x - floor(x), y - floor(y), z - floor(z)


@jitable
def first_corner(brick: int, cell: Point) -> Any:
    """The place of a cell's corner 0 in all of `fine_rows`."""
    return brick * BRICK_SIDE**3 + place_in_brick(cell, BRICK_SIDE)


@jitable
def corner_row(grid: Grid, first: Any, corner: int) -> Any:
    """Corners count x fastest, then y, then z."""
    shift = ((corner >> 2) * BRICK_SIDE + (corner >> 1 & 1)) * BRICK_SIDE + (corner & 1)
    return item(grid.fine_rows, first + shift)


@jitable
def coarse_row(grid: Grid, brick: int, corner: int) -> Any:
    return item(grid.coarse_rows, brick * 8 + corner)


@jitable
def _edge(grid: Grid, first: Any, corner: int, x: Any) -> Any:
    low = load(grid.fine, corner_row(grid, first, corner) * FINE_WIDTH, FINE_WIDTH)
    high = load(grid.fine, corner_row(grid, first, corner + 1) * FINE_WIDTH, FINE_WIDTH)
    return low + (high - low) * x


@jitable
def blend_cell(grid: Grid, first: Any, inside: Point) -> Any:
    x, y, z = inside
    a, b = _edge(grid, first, 0, x), _edge(grid, first, 2, x)
    c, d = _edge(grid, first, 4, x), _edge(grid, first, 6, x)
    low, high = a + (b - a) * y, c + (d - c) * y
    return low + (high - low) * z


@jitable
def blend_brick(grid: Grid, brick: int, weights: Any) -> Any:
    blend = zeros(COARSE_WIDTH)
    for corner in range(8):
        row = coarse_row(grid, brick, corner)
        blend += load(grid.coarse, row * COARSE_WIDTH, COARSE_WIDTH) * lane(weights, corner)
    return blend


@jitable
def within(point: Point, cell: Point, size: int) -> Point:
    """As `fraction`, in the cube of `size` that holds `cell`, which the point may have left."""
    low = f32(cell[0] & -size), f32(cell[1] & -size), f32(cell[2] & -size)
    return along((ZERO, ZERO, ZERO), along(point, low, -ONE), ONE / f32(size))


@jitable
def weights_at(inside: Point) -> Any:
    return corner_weights(inside[0], inside[1], inside[2])


@jitable
def prefetch_cell(grid: Grid, first: Any, rows: Array) -> None:
    """`rows` is laid out like the fine grid."""
    for corner in range(8):
        prefetch(rows, corner_row(grid, first, corner) * FINE_WIDTH)


@jitable
def prefetch_brick(grid: Grid, brick: int, rows: Array) -> None:
    """`rows` is laid out like the coarse grid."""
    for corner in range(8):
        prefetch(rows, coarse_row(grid, brick, corner) * COARSE_WIDTH)
