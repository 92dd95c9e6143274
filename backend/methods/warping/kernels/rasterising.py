"""The forward warp: quads into a buffer that keeps the nearest."""

from __future__ import annotations

import math
from typing import Any

from ....compute.cameras import POSITION
from ....compute.jit import HALF, ONE, ZERO, Array, Point, along, f32, i32, jitable, triple
from ....compute.workload import accesses
from .instructions import raise_to
from .projection import project, ray_of, unsigned

# These close the cracks between quads of different sizes.
_OVERLAP_PX, _OVERLAP = f32(0.05), f32(0.02)


@jitable
def within(box: Array, origin: Point, step: Point, inverse_depth: Any) -> Any:
    """Whether a ray's point is in `box`. An empty array stands for everywhere."""
    if not len(box):
        return True
    x, y, z = along(origin, step, ONE / inverse_depth)
    return (
        box[0, 0] <= x <= box[1, 0] and box[0, 1] <= y <= box[1, 1] and box[0, 2] <= z <= box[1, 2]
    )


@jitable
def _pixels_between(low: Any, high: Any, size: int) -> tuple[Any, Any]:
    """The range of pixels whose centres are in an interval."""
    first = math.ceil(min(max(low - HALF - _OVERLAP_PX, ZERO), f32(size)))
    end = min(max(high + HALF + _OVERLAP_PX, ZERO), f32(size))
    return i32(first), i32(end)


@jitable
def _draw_triangle(
    a: Point, b: Point, c: Point, area: tuple[Any, ...], target: Array, box: Array, buffer: Array
) -> None:
    left, right, top, bottom = area
    ab, ac = along(b, a, -ONE), along(c, a, -ONE)
    inverse = ONE / (ab[0] * ac[1] - ab[1] * ac[0])
    s_step, t_step = ac[1] * inverse, -ab[1] * inverse
    for y in range(top, bottom):
        across, down = f32(left - 1) + HALF - a[0], f32(y) + HALF - a[1]
        s = (across * ac[1] - down * ac[0]) * inverse
        t = (down * ab[0] - across * ab[1]) * inverse
        for x in range(left, right):
            s, t = s + s_step, t + t_step
            inverse_depth = a[2] + s * ab[2] + t * ac[2]
            inside = (s >= -_OVERLAP) & (t >= -_OVERLAP) & (s + t <= ONE + _OVERLAP)
            if inside & (inverse_depth > buffer[unsigned(y), unsigned(x)]):
                if len(box):
                    origin, step = ray_of(target, 0, f32(x) + HALF, f32(y) + HALF)
                    if not within(box, origin, step, inverse_depth):
                        continue
                raise_to(buffer, y * buffer.shape[1] + x, inverse_depth)


@jitable
def _corner(corners: Array, quad: int, corner: int, target: Array) -> Point:
    point = corners[quad, corner, 0], corners[quad, corner, 1], corners[quad, corner, 2]
    return project(target, 0, along(point, triple(target, 0, POSITION), -ONE), ONE)


# Of an average quad. Seen from close by one may fill the frame, so `band` limits its pixels.
@accesses(1000)
def draw_quad(
    quad: int, corners: Array, target: Array, box: Array, band: tuple[int, int], buffer: Array
) -> None:
    """Draws into the rows from `band[0]` up to `band[1]`.

    Quads are small, so one that reaches behind the camera is dropped, not clipped.
    """
    a, b = _corner(corners, quad, 0, target), _corner(corners, quad, 1, target)
    c, d = _corner(corners, quad, 2, target), _corner(corners, quad, 3, target)
    height, width = buffer.shape
    left, right = _pixels_between(min(a[0], b[0], c[0], d[0]), max(a[0], b[0], c[0], d[0]), width)
    top, bottom = _pixels_between(min(a[1], b[1], c[1], d[1]), max(a[1], b[1], c[1], d[1]), height)
    top, bottom = max(top, i32(band[0])), min(bottom, i32(band[1]))
    if left < right and top < bottom and min(a[2], b[2], c[2], d[2]) > ZERO:
        for side in (b, c):
            _draw_triangle(a, side, d, (left, right, top, bottom), target, box, buffer)
