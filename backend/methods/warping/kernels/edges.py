"""From a depth map to inverse depth, and the edges in it."""

from __future__ import annotations

from typing import Any

from ....compute.jit import ONE, ZERO, Array, f32, jitable
from ....compute.workload import accesses
from .projection import tolerance, unsigned
from .tables import BORDER

EDGE_BEND = f32(4)  # in units of `tolerance`
NOTHING = f32(1e-29)  # any smaller inverse depth means that nothing was hit

_SKY_BESIDE_EDGE = f32(1e-30)  # zero has no sign to mark
_ADOPTION_RADIUS_PX = 4
_FAINTEST_ALPHA = 24


@jitable
def extremes(values: Array, x: int, y: int, radius: int) -> tuple[Any, Any]:
    """The least and the greatest around a pixel."""
    height, width = values.shape
    least = greatest = values[y, x]
    for row in range(max(y - radius, 0), min(y + radius + 1, height)):
        for column in range(max(x - radius, 0), min(x + radius + 1, width)):
            value = values[unsigned(row), unsigned(column)]
            least, greatest = min(least, value), max(greatest, value)
    return least, greatest


@accesses(lambda depth, *_: 96 * depth.shape[1])
def invert_depth(y: int, depth: Array, colours: Array, stray: Any, inverse_depth: Array) -> None:
    """Hair and smoke have alpha but no depth. If `stray` is above 0, they take the depth of a
    surface nearby, or else that inverse depth. A silhouette's own fringe is left as it is."""
    row = unsigned(y)
    for x in range(depth.shape[1]):
        value, alpha = depth[row, unsigned(x)], colours[y + BORDER, unsigned(4 * (x + BORDER) + 3)]
        found = ONE / value if value > ZERO and alpha > 0 else ZERO
        lost = stray > ZERO and found == ZERO and alpha >= _FAINTEST_ALPHA
        if lost and extremes(depth, x, y, 1)[1] == ZERO:
            nearby = extremes(depth, x, y, _ADOPTION_RADIUS_PX)[1]
            found = ONE / nearby if nearby > ZERO else stray
        inverse_depth[row, unsigned(x)] = found


@jitable
def _three_around(index: int, size: int) -> tuple[Any, Any, Any]:
    first = max(min(index - 1, size - 3), 0)
    return unsigned(first), unsigned(min(first + 1, size - 1)), unsigned(min(first + 2, size - 1))


@jitable
def bend_at(inverse_depth: Array, x: int, y: int) -> Any:
    """The larger second difference, which is 0 on a plane however steep it is."""
    (height, width), row, column = inverse_depth.shape, unsigned(y), unsigned(x)
    (left, middle, right), (top, level, bottom) = _three_around(x, width), _three_around(y, height)
    across = (
        inverse_depth[row, left] + inverse_depth[row, right] - f32(2) * inverse_depth[row, middle]
    )
    down = (
        inverse_depth[top, column]
        + inverse_depth[bottom, column]
        - f32(2) * inverse_depth[level, column]
    )
    return max(abs(across), abs(down))


@accesses(lambda camera, inverse_depth, marked: 14 * inverse_depth.shape[1])
def mark_edges(y: int, camera: Array, inverse_depth: Array, marked: Array) -> None:
    for x in range(inverse_depth.shape[1]):
        value = inverse_depth[unsigned(y), unsigned(x)]
        edge = bend_at(inverse_depth, x, y) > EDGE_BEND * tolerance(camera, 0, value)
        marked[unsigned(y), unsigned(x)] = -max(value, _SKY_BESIDE_EDGE) if edge else value
