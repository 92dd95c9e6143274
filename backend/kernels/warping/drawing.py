"""The forward warp: quads into a buffer that keeps the nearest."""

from __future__ import annotations

import math
from typing import Any

from ..interpolation import Point, along, triple
from ..layout import HALF, ONE, POSITION, ZERO, Array, f32, i32, jitable
from .instructions import raise_to
from .projection import project, ray_of, unsigned

_OVERLAP_PX = f32(0.05)  # closes the cracks between quads of different sizes
_OVERLAP_SHARE = f32(0.02)


@jitable
def within(box: Array, origin: Point, step: Point, nearness: Any) -> Any:
    """Whether a ray's point is in `box`. An empty array stands for everywhere."""
    if not len(box):
        return True
    x, y, z = along(origin, step, ONE / nearness)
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
def _draw_triangle(a: Point, b: Point, c: Point, target: Array, box: Array, buffer: Array) -> None:
    height, width = buffer.shape
    left, right = _pixels_between(min(a[0], b[0], c[0]), max(a[0], b[0], c[0]), width)
    top, bottom = _pixels_between(min(a[1], b[1], c[1]), max(a[1], b[1], c[1]), height)
    ab, ac = along(b, a, -ONE), along(c, a, -ONE)
    area = ab[0] * ac[1] - ab[1] * ac[0]
    if left >= right or area == ZERO:
        return
    inverse = ONE / area
    for y in range(top, bottom):
        down = f32(y) + HALF - a[1]
        for x in range(left, right):
            across = f32(x) + HALF - a[0]
            s = (across * ac[1] - down * ac[0]) * inverse
            t = (down * ab[0] - across * ab[1]) * inverse
            nearness = a[2] + s * ab[2] + t * ac[2]
            inside = min(s, t, ONE - s - t) >= -_OVERLAP_SHARE
            if inside & (nearness > buffer[unsigned(y), unsigned(x)]):
                if len(box):
                    origin, step = ray_of(target, 0, f32(x) + HALF, f32(y) + HALF)
                    if not within(box, origin, step, nearness):
                        continue
                raise_to(buffer, y * width + x, nearness)


@jitable
def _corner(corners: Array, quad: int, corner: int, target: Array) -> Point:
    point = corners[quad, corner, 0], corners[quad, corner, 1], corners[quad, corner, 2]
    return project(target, 0, along(point, triple(target, 0, POSITION), -ONE), ONE)


def draw_quad(quad: int, corners: Array, target: Array, box: Array, buffer: Array) -> None:
    a, d = _corner(corners, quad, 0, target), _corner(corners, quad, 3, target)
    for side in range(1, 3):
        b = _corner(corners, quad, side, target)
        if min(a[2], b[2], d[2]) > ZERO:
            _draw_triangle(a, b, d, target, box, buffer)
