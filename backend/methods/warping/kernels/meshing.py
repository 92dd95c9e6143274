"""From a depth map to quads that never bridge a depth edge."""

from __future__ import annotations

from typing import Any

from ....compute.jit import HALF, ONE, ZERO, Array, along, f32, jitable
from ....compute.workload import accesses
from .edges import EDGE_BEND, NOTHING
from .projection import ray_of, tolerance, unsigned
from .tables import SPLAT

BLOCK_BITS = 3
BLOCK = 1 << BLOCK_BITS  # the side of the largest quad, in pixels

# In units of `tolerance`.
_FLATNESS = f32(0.2)
_ALREADY_KNOWN = f32(0.7)

_SPLAT_RADIUS_PX = f32(0.4)


@jitable
def _is_surface(marked: Any) -> Any:
    return abs(marked) > NOTHING


@jitable
def _torn(a: Any, b: Any, limit: Any) -> Any:
    return a < ZERO and b < ZERO and abs(a - b) > limit


@jitable
def _is_quad(camera: Array, marked: Array, x: int, y: int, span: int) -> Any:
    """Whether one quad between four pixel centres fits every sample that it covers."""
    if y + span >= marked.shape[0] or x + span >= marked.shape[1]:
        return False
    a, b, c, d = marked[y, x], marked[y, x + span], marked[y + span, x], marked[y + span, x + span]
    if not (_is_surface(a) and _is_surface(b) and _is_surface(c) and _is_surface(d)):
        return False
    unit = tolerance(camera, 0, abs(a))
    if span == 1:
        limit = EDGE_BEND * unit
        return not (
            _torn(a, b, limit) or _torn(a, c, limit) or _torn(b, d, limit) or _torn(c, d, limit)
        )
    if min(a, b, c, d) < ZERO:
        return False
    across, down, worst = (b - a) / f32(span), (c - a) / f32(span), ZERO
    # A steep surface is nearer to the quad than their depths say.
    allowed = _FLATNESS * (unit + min(abs(across) + abs(down), EDGE_BEND * unit))
    for row in range(span + 1):
        for column in range(span + 1):
            flat = a + across * f32(column) + down * f32(row)
            worst = max(worst, abs(marked[unsigned(y + row), unsigned(x + column)] - flat))
        if worst > allowed:
            return False
    return True


@jitable
def _is_new(camera: Array, marked: Array, known: Array, x: int, y: int, span: int) -> Any:
    if not len(known):
        return True
    for row in range(y, y + span + 1):
        for column in range(x, x + span + 1):
            value = abs(marked[row, column])
            if value - known[row, column] > _ALREADY_KNOWN * tolerance(camera, 0, value):
                return True
    return False


@accesses(50 * BLOCK**2)
def split_block(block: int, camera: Array, marked: Array, known: Array, spans: Array) -> None:
    """Walks a quadtree in Morton order, and notes each quad's side at its first pixel.

    Quads are left out where `known`, unless it is empty, already has their inverse depth.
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
        while span and (cell & (span * span - 1) or not _is_quad(camera, marked, x, y, span)):
            span >>= 1
        cell += max(span * span, 1)
        if x < width and y < height and _is_new(camera, marked, known, x, y, span):
            lone = marked[y, x] < ZERO and _is_surface(marked[y, x])
            spans[y, x] = span + (SPLAT if lone else 0)


@accesses(600)
def place_quad(quad: int, camera: Array, marked: Array, places: Array, corners: Array) -> None:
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
        origin, step = ray_of(camera, 0, u, v)
        point = along(origin, step, ONE / abs(marked[y, x]))
        corners[quad, corner, 0], corners[quad, corner, 1], corners[quad, corner, 2] = point
