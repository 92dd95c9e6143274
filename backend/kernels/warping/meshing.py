"""From a depth map to quads that never bridge a depth edge."""

from __future__ import annotations

from typing import Any

from ..interpolation import along
from ..layout import HALF, ONE, ZERO, Array, f32, jitable
from .projection import ray_of, tolerance, unsigned
from .tables import SPLAT

BLOCK_BITS = 3
BLOCK = 1 << BLOCK_BITS  # the side of the largest quad, in pixels

# In units of `tolerance`.
EDGE_BEND = f32(3)
_FLATNESS = f32(0.2)
_ALREADY_KNOWN = f32(0.7)

_SPLAT_RADIUS_PX = f32(0.4)
_ADOPTION_RADIUS_PX = 4
_FAINTEST_ALPHA = 24


@jitable
def _nearest_around(depth: Array, x: int, y: int, radius: int) -> Any:
    height, width = depth.shape
    nearest = ZERO
    for row in range(max(y - radius, 0), min(y + radius + 1, height)):
        for column in range(max(x - radius, 0), min(x + radius + 1, width)):
            if depth[row, column] > ZERO:
                nearest = max(nearest, ONE / depth[row, column])
    return nearest


def invert_depth(y: int, depth: Array, rgba: Array, stray: Any, nearness: Array) -> None:
    """Hair and smoke have alpha but no depth. If `stray` is above 0, they take the depth of a
    surface nearby, or else that nearness. A silhouette's own fringe is left as it is."""
    row = unsigned(y)
    for x in range(depth.shape[1]):
        value, alpha = depth[row, unsigned(x)], rgba[row, unsigned(x), 3]
        found = ONE / value if value > ZERO and alpha > 0 else ZERO
        lost = stray > ZERO and found == ZERO and alpha >= _FAINTEST_ALPHA
        if lost and _nearest_around(depth, x, y, 1) == ZERO:
            found = _nearest_around(depth, x, y, _ADOPTION_RADIUS_PX)
            found = found if found > ZERO else stray
        nearness[row, unsigned(x)] = found


@jitable
def bend_at(nearness: Array, x: int, y: int) -> Any:
    """The larger second difference, which is 0 on a plane however steep it is."""
    height, width = nearness.shape
    row, column = unsigned(min(max(y, 1), height - 2)), unsigned(min(max(x, 1), width - 2))
    one, at_row, at_column = unsigned(1), unsigned(y), unsigned(x)
    across = nearness[at_row, column - one] + nearness[at_row, column + one]
    down = nearness[row - one, at_column] + nearness[row + one, at_column]
    return max(
        abs(across - f32(2) * nearness[at_row, column]),
        abs(down - f32(2) * nearness[row, at_column]),
    )


def mark_edges(y: int, cameras: Array, nearness: Array, marked: Array) -> None:
    for x in range(nearness.shape[1]):
        value = nearness[unsigned(y), unsigned(x)]
        edge = bend_at(nearness, x, y) > EDGE_BEND * tolerance(cameras, 0, value)
        # Zero has no sign to test, so the sky beside an edge is made very far instead.
        marked[unsigned(y), unsigned(x)] = -max(value, f32(1e-30)) if edge else value


@jitable
def _is_surface(marked: Any) -> Any:
    return abs(marked) > f32(1e-29)


@jitable
def _torn(a: Any, b: Any, limit: Any) -> Any:
    return a < ZERO and b < ZERO and abs(a - b) > limit


@jitable
def _is_quad(cameras: Array, marked: Array, x: int, y: int, span: int) -> Any:
    """Whether one quad between four pixel centres fits every sample that it covers."""
    if y + span >= marked.shape[0] or x + span >= marked.shape[1]:
        return False
    a, b, c, d = marked[y, x], marked[y, x + span], marked[y + span, x], marked[y + span, x + span]
    if not (_is_surface(a) and _is_surface(b) and _is_surface(c) and _is_surface(d)):
        return False
    unit = tolerance(cameras, 0, abs(a))
    if span == 1:
        limit = EDGE_BEND * unit
        return not (
            _torn(a, b, limit) or _torn(a, c, limit) or _torn(b, d, limit) or _torn(c, d, limit)
        )
    across, down, worst = (b - a) / f32(span), (c - a) / f32(span), ZERO
    for row in range(span + 1):
        for column in range(span + 1):
            flat = a + across * f32(column) + down * f32(row)
            worst = max(worst, abs(marked[unsigned(y + row), unsigned(x + column)] - flat))
        if a < ZERO or worst > _FLATNESS * unit:
            return False
    return True


@jitable
def _is_new(cameras: Array, marked: Array, known: Array, x: int, y: int, span: int) -> Any:
    if not len(known):
        return True
    for row in range(y, y + span + 1):
        for column in range(x, x + span + 1):
            value = abs(marked[row, column])
            if value - known[row, column] > _ALREADY_KNOWN * tolerance(cameras, 0, value):
                return True
    return False


def split_block(block: int, cameras: Array, marked: Array, known: Array, spans: Array) -> None:
    """Walks a quadtree in Morton order, and notes each quad's side at its first pixel.

    Quads are left out where `known`, unless it is empty, already has their nearness.
    """
    height, width = marked.shape
    columns = (width + BLOCK - 1) >> BLOCK_BITS
    left, top = block % columns << BLOCK_BITS, block // columns << BLOCK_BITS
    anything = ZERO
    for y in range(top, min(top + BLOCK, height)):
        for x in range(left, min(left + BLOCK, width)):
            anything = max(anything, abs(marked[unsigned(y), unsigned(x)]))
    cell = 0
    while _is_surface(anything) and cell < BLOCK * BLOCK:
        x = left + (cell & 1 | cell >> 1 & 2 | cell >> 2 & 4)
        y = top + (cell >> 1 & 1 | cell >> 2 & 2 | cell >> 3 & 4)
        span = BLOCK
        while span and (cell & (span * span - 1) or not _is_quad(cameras, marked, x, y, span)):
            span >>= 1
        cell += max(span * span, 1)
        if x < width and y < height and _is_new(cameras, marked, known, x, y, span):
            lone = marked[y, x] < ZERO and _is_surface(marked[y, x])
            spans[y, x] = span + (SPLAT if lone else 0)


def place_quad(quad: int, cameras: Array, marked: Array, places: Array, corners: Array) -> None:
    """`places` has x, y and span. A span of 0 is one sample's square, facing the camera."""
    span = places[quad, 2]
    for corner in range(4):
        right, down = corner & 1, corner >> 1
        x, y = places[quad, 0] + right * span, places[quad, 1] + down * span
        radius = ZERO if span else _SPLAT_RADIUS_PX
        u, v = (
            f32(x) + HALF + f32(2 * right - 1) * radius,
            f32(y) + HALF + f32(2 * down - 1) * radius,
        )
        origin, step = ray_of(cameras, 0, u, v)
        point = along(origin, step, ONE / abs(marked[y, x]))
        corners[quad, corner, 0], corners[quad, corner, 1], corners[quad, corner, 2] = point
