"""Between pixels and points, for any camera in a table."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import layout as at
from ..interpolation import Point, along, triple
from ..layout import ONE, ZERO, Array, jitable
from ..rays import lens_terms_of, ray_through
from .tables import LENS_REACH, SLACK

unsigned: Any = np.uint64  # an index of this type is not checked for counting from the end


@jitable
def dot(a: Point, b: Point) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jitable
def clamp(value: Any) -> Any:
    return min(max(value, ZERO), ONE)


@jitable
def axis_of(cameras: Array, camera: int, axis: int) -> Point:
    return cameras[camera, axis], cameras[camera, axis + 3], cameras[camera, axis + 6]


@jitable
def is_orthographic(cameras: Array, camera: int) -> Any:
    return cameras[camera, at.ORTHOGRAPHIC] > ZERO


@jitable
def ray_of(cameras: Array, camera: int, u: Any, v: Any) -> tuple[Point, Point]:
    """Its origin, and the step that adds 1 to planar depth."""
    origin, direction, cosine = ray_through(cameras, camera, u, v)
    return origin, along((ZERO, ZERO, ZERO), direction, ONE / cosine)


@jitable
def project(cameras: Array, camera: int, offset: Point, scale: Any) -> Point:
    """The pixel and nearness of the point `offset / scale` from the camera; a scale of 0 is
    infinitely far. Nearness is negative if the point has no image."""
    depth = -dot(offset, axis_of(cameras, camera, 2))
    divisor = scale if is_orthographic(cameras, camera) else depth
    if not (depth > ZERO and divisor > ZERO):
        return ZERO, ZERO, -ONE
    shrink = ONE / divisor
    x = dot(offset, axis_of(cameras, camera, 0)) * shrink
    y = -dot(offset, axis_of(cameras, camera, 1)) * shrink
    if cameras[camera, LENS_REACH] > ZERO:
        if x * x + y * y > cameras[camera, LENS_REACH]:  # the polynomial folds back out there
            return ZERO, ZERO, -ONE
        radial, shift_x, shift_y = lens_terms_of(cameras, camera, x, y)
        x, y = x * radial + shift_x, y * radial + shift_y
    u = x * cameras[camera, at.FOCAL] + cameras[camera, at.CENTRE]
    v = y * cameras[camera, at.FOCAL + 1] + cameras[camera, at.CENTRE + 1]
    return u, v, scale / depth


@jitable
def offset_from(cameras: Array, camera: int, origin: Point, step: Point, nearness: Any) -> Point:
    """From the camera to the ray's point at `nearness`, times that nearness."""
    return along(step, along(origin, triple(cameras, camera, at.POSITION), -ONE), nearness)


@jitable
def pixel_width(cameras: Array, camera: int, nearness: Any) -> Any:
    """As a share of the depth."""
    return (nearness if is_orthographic(cameras, camera) else ONE) / cameras[camera, at.FOCAL]


@jitable
def tolerance(cameras: Array, camera: int, nearness: Any) -> Any:
    """The change of nearness that moves a point by a pixel's width, or more for inexact depth."""
    return nearness * pixel_width(cameras, camera, nearness) * cameras[camera, SLACK]
