"""Carries a field over to a grid whose cell edges are `shrink` times as long."""

from __future__ import annotations

from typing import Any

from ....compute.jit import BRICK, HALF, ZERO, Array, Point, along, f32, i32, jitable, triple
from ....compute.lanes import store
from ....compute.workload import accesses
from .interpolation import (
    blend_brick,
    blend_cell,
    brick_at,
    cell_of,
    first_corner,
    place_in_brick,
    weights_at,
    within,
)
from .layout import BRICK_SIDE, COARSE_WIDTH, EMPTY, FINE_WIDTH, Grid


@jitable
def _position(places: Array, brick: int, index: int, side: int, offset: Any, shrink: Any) -> Point:
    """In the old grid, of the index-th cell or vertex of a new brick with `side` to an edge."""
    x, y, z = triple(places, brick, 0)
    return (
        (f32(x * BRICK + index % side) + offset) * shrink,
        (f32(y * BRICK + index // side % side) + offset) * shrink,
        (f32(z * BRICK + index // (side * side)) + offset) * shrink,
    )


@jitable
def _brick_if_present(grid: Grid, point: Point, whole_brick: bool) -> Any:
    """Negative unless the point lies in an active cell or, if `whole_brick`, in any brick."""
    cell, (layers, rows, columns) = cell_of(point), grid.bricks.shape
    beyond = cell[0] >= columns * BRICK or cell[1] >= rows * BRICK or cell[2] >= layers * BRICK
    if beyond or min(point[0], point[1], point[2]) < ZERO:
        return i32(-1)
    brick = brick_at(grid, cell)
    if brick < 0 or whole_brick or grid.cells[brick, place_in_brick(cell, BRICK)] != EMPTY:
        return brick
    return i32(-1)


@jitable
def _clamp(value: Any, cell: Any, size: int) -> Any:
    low = f32(cell & -size)
    return min(max(value, low), low + f32(size))


@jitable
def _nearest(grid: Grid, point: Point, radius: Any, size: int) -> tuple[Any, Point, Point]:
    """The brick, point and cell closest to `point` in a present cube of `size` within `radius`."""
    probe, brick = point, _brick_if_present(grid, point, size > 1)
    for corner in range(8):
        if brick >= 0:
            break
        way = f32(corner & 1) - HALF, f32(corner >> 1 & 1) - HALF, f32(corner >> 2) - HALF
        probe = along(point, way, radius + radius)
        brick = _brick_if_present(grid, probe, size > 1)
    x, y, z = cell_of(probe)
    closest = _clamp(point[0], x, size), _clamp(point[1], y, size), _clamp(point[2], z, size)
    return brick, closest, (x, y, z)


@accesses(6 * BRICK**3)
def inherit_cells(brick: int, old: Grid, places: Array, shrink: Any, cells: Array) -> None:
    """A new cell is active if the old one at its centre is."""
    for index in range(BRICK**3):
        centre = _position(places, brick, index, BRICK, HALF, shrink)
        cells[brick, index] = _brick_if_present(old, centre, False) >= 0


@accesses(42 * (BRICK_SIDE**3 + 8))
def inherit_values(brick: int, old: Grid, places: Array, shrink: Any, new: Grid) -> None:
    """Neighbouring bricks write the same values to the rows that they share."""
    for index in range(BRICK_SIDE**3):
        row = new.fine_rows[brick, index]
        if row > 0:
            vertex = _position(places, brick, index, BRICK_SIDE, ZERO, shrink)
            source, point, cell = _nearest(old, vertex, shrink * HALF, 1)
            if source >= 0:
                values = blend_cell(old, first_corner(source, cell), within(point, cell, 1))
                store(new.fine, row * FINE_WIDTH, values)
    for corner in range(8):
        index = (
            (corner >> 2) * BRICK_SIDE**2 + (corner >> 1 & 1) * BRICK_SIDE + (corner & 1)
        ) * BRICK
        vertex = _position(places, brick, index, BRICK_SIDE, ZERO, shrink)
        source, point, cell = _nearest(old, vertex, f32(BRICK) * HALF, BRICK)
        if source >= 0:
            row = new.coarse_rows[brick, corner]
            values = blend_brick(old, source, weights_at(within(point, cell, BRICK)))
            store(new.coarse, row * COARSE_WIDTH, values)
