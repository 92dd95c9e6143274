"""Prefetching. It changes no result.

A ray reads a brick's id, then the brick's tables, then the rows that those name. On a large grid
each is a cache miss, and a CPU that takes them one sample at a time spends most of its life
waiting. These functions ask for a stretch of the ray at once, one link of that chain at a time.
"""

from __future__ import annotations

from typing import Any

from ....compute.jit import BRICK, ZERO, Array, Point, along, f32, i32, jitable
from ....compute.lanes import prefetch
from .interpolation import brick_at, cell_of, fine_row, place_in_brick
from .layout import BRICK_SIDE, COARSE_WIDTH, EMPTY, FINE_WIDTH, Grid

LOOKAHEAD_STEPS = 12


@jitable
def _steps_inside(grid: Grid, point: Point, heading: Point, step: Any) -> int:
    layers, rows, columns = grid.bricks.shape
    x, y, z = along(point, heading, step * f32(LOOKAHEAD_STEPS))
    inside = x < f32(columns * BRICK) and y < f32(rows * BRICK) and z < f32(layers * BRICK)
    return LOOKAHEAD_STEPS if inside and min(x, y, z) > ZERO else 0


@jitable
def prefetch_tables(grid: Grid, brick: int, cell: Point) -> None:
    first = brick * BRICK_SIDE**3 + place_in_brick(cell, BRICK_SIDE)
    prefetch(grid.fine_rows, first)
    prefetch(grid.fine_rows, first + BRICK_SIDE * (BRICK_SIDE + 1) + 1)
    prefetch(grid.coarse_rows, brick * 8)


@jitable
def prefetch_rows(
    grid: Grid, brick: int, cell: Point, is_new_brick: bool, fine: Array, coarse: Array
) -> None:
    """`fine` and `coarse` are laid out like the grid's rows."""
    for corner in range(8):
        prefetch(fine, fine_row(grid, brick, cell, corner) * FINE_WIDTH)
    if is_new_brick:
        for corner in range(8):
            prefetch(coarse, grid.coarse_rows[brick, corner] * COARSE_WIDTH)


@jitable
def look_ahead(grid: Grid, point: Point, heading: Point, step: Any) -> None:
    steps = _steps_inside(grid, point, heading, step)
    for index in range(steps):
        cell = cell_of(along(point, heading, f32(index) * step))
        brick = max(brick_at(grid, cell), i32(0))
        prefetch(grid.cells, brick * BRICK**3)
        prefetch_tables(grid, brick, cell)
    previous = i32(-1)
    for index in range(steps):
        cell = cell_of(along(point, heading, f32(index) * step))
        brick = brick_at(grid, cell)
        if brick >= 0 and grid.cells[brick, place_in_brick(cell, BRICK)] != EMPTY:
            prefetch_rows(grid, brick, cell, brick != previous, grid.fine, grid.coarse)
            previous = brick
