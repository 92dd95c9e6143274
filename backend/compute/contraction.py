"""Fits endless space into the grid, for rooms, landscapes and photographs.

Rays are straight in *open* coordinates. Inside the core, the middle half of the grid along each
axis, these are the grid's own. A point that is m times as far out as the core's surface moves in
to 2 - 1 / m. `core` holds the core's half extents, or zeros if the grid is not contracted.
"""

from __future__ import annotations

import math
from typing import Any

from .jit import ONE, ZERO, Point, along, f32, jitable

HORIZON = f32(100)  # in core sizes; rays end here
TWO = f32(2)


@jitable
def _centred(core: Point, point: Point) -> tuple[Point, Any]:
    """The point in core sizes from the centre, and its largest coordinate."""
    x, y, z = point[0] / core[0] - TWO, point[1] / core[1] - TWO, point[2] / core[2] - TWO
    return (x, y, z), max(abs(x), abs(y), abs(z))


@jitable
def _placed(core: Point, unit: Point, scale: Any) -> Point:
    x, y, z = along((TWO, TWO, TWO), unit, scale)
    return x * core[0], y * core[1], z * core[2]


@jitable
def contract(core: Point, point: Point) -> Point:
    if core[0] == ZERO:
        return point
    unit, reach = _centred(core, point)
    if reach <= ONE:
        return point
    return _placed(core, unit, (TWO - ONE / min(reach, HORIZON)) / reach)


@jitable
def expand(core: Point, point: Point) -> tuple[Point, Any]:
    """The inverse of `contract`, and how many times wider a cell is there than in the core."""
    if core[0] == ZERO:
        return point, ONE
    unit, norm = _centred(core, point)
    if norm <= ONE:
        return point, ONE
    scale = ONE / (max(TWO - norm, ONE / HORIZON) * norm)
    return _placed(core, unit, scale), scale


@jitable
def locate(core: Point, origin: Point, direction: Point, distance: Any) -> tuple[Point, Point, Any]:
    """A ray's point and unit direction in the grid, and the ray distance that crosses one cell."""
    point = along(origin, direction, distance)
    if core[0] == ZERO:
        return point, direction, ONE
    unit, reach = _centred(core, point)
    if reach <= ONE:
        return point, direction, ONE
    growth = direction[2] / (core[2] * unit[2])  # of the reach, relative to itself
    for axis in range(2):
        if abs(unit[axis]) == reach:
            growth = direction[axis] / (core[axis] * unit[axis])
    scale = (TWO - ONE / reach) / reach
    outwards = unit[0] * core[0], unit[1] * core[1], unit[2] * core[2]
    inwards = growth * (TWO / reach - TWO) / reach
    x, y, z = along(along((ZERO, ZERO, ZERO), direction, scale), outwards, inwards)
    stretch = ONE / f32(math.sqrt(x * x + y * y + z * z))
    return contract(core, point), (x * stretch, y * stretch, z * stretch), stretch


@jitable
def advance(core: Point, cells: Any, stretch: Any) -> Any:
    """A ray distance that crosses at most `cells`, although they shrink on the way in."""
    if stretch == ONE:
        return cells
    return (
        cells * stretch / (ONE + cells * f32(math.sqrt(stretch)) / min(core[0], core[1], core[2]))
    )
