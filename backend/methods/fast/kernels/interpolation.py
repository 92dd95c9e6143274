"""Finding a point's cell and blending the rows at its corners."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....compute.jit import BRICK, BRICK_BITS, Point, f32, i32, jitable
from ....compute.lanes import corner_weights, lane, load, zeros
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
def fine_weights(point: Point, cell: Point) -> Any:
    return corner_weights(point[0] - f32(cell[0]), point[1] - f32(cell[1]), point[2] - f32(cell[2]))


@jitable
def coarse_weights(point: Point, cell: Point) -> Any:
    return corner_weights(
        point[0] * PER_BRICK - f32(cell[0] >> BRICK_BITS),
        point[1] * PER_BRICK - f32(cell[1] >> BRICK_BITS),
        point[2] * PER_BRICK - f32(cell[2] >> BRICK_BITS),
    )


@jitable
def fine_row(grid: Grid, brick: int, cell: Point, corner: int) -> Any:
    """Corners count x fastest, then y, then z."""
    shift = ((corner >> 2) * BRICK_SIDE + (corner >> 1 & 1)) * BRICK_SIDE + (corner & 1)
    return grid.fine_rows[np.uint32(brick), place_in_brick(cell, BRICK_SIDE) + shift]


@jitable
def blend_fine(grid: Grid, brick: int, point: Point, cell: Point) -> Any:
    weights, blend = fine_weights(point, cell), zeros(FINE_WIDTH)
    for corner in range(8):
        row = fine_row(grid, brick, cell, corner)
        blend += load(grid.fine, row * FINE_WIDTH, FINE_WIDTH) * lane(weights, corner)
    return blend


@jitable
def blend_coarse(grid: Grid, brick: int, point: Point, cell: Point) -> Any:
    weights, blend = coarse_weights(point, cell), zeros(COARSE_WIDTH)
    for corner in range(8):
        row = grid.coarse_rows[np.uint32(brick), corner]
        blend += load(grid.coarse, row * COARSE_WIDTH, COARSE_WIDTH) * lane(weights, corner)
    return blend
