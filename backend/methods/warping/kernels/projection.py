"""Between pixels and points, for any camera in a table."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....compute.cameras import FOCAL, ORTHOGRAPHIC, POSITION, pixel_at, ray_through
from ....compute.jit import ONE, ZERO, Array, Point, along, dot, jitable, triple
from .tables import SLACK

unsigned: Any = np.uint64  # an index of this type is not checked for counting from the end


@jitable
def clamp(value: Any) -> Any:
    return min(max(value, ZERO), ONE)


@jitable
def axis_of(cameras: Array, camera: int, axis: int) -> Point:
    return cameras[camera, axis], cameras[camera, axis + 3], cameras[camera, axis + 6]


@jitable
def is_orthographic(cameras: Array, camera: int) -> Any:
    return cameras[camera, ORTHOGRAPHIC] > ZERO


@jitable
def ray_of(cameras: Array, camera: int, u: Any, v: Any) -> tuple[Point, Point]:
    """Its origin, and the step that adds 1 to planar depth."""
    origin, direction, cosine = ray_through(cameras, camera, u, v)
    return origin, along((ZERO, ZERO, ZERO), direction, ONE / cosine)


@jitable
def project(cameras: Array, camera: int, offset: Point, scale: Any) -> Point:
    """The pixel and inverse depth of the point `offset / scale` from the camera; a scale of 0 is
    infinitely far. Inverse depth is negative if the point has no image."""
    depth = -dot(offset, axis_of(cameras, camera, 2))
    divisor = scale if is_orthographic(cameras, camera) else depth
    if not (depth > ZERO and divisor > ZERO):
        return ZERO, ZERO, -ONE
    shrink = ONE / divisor
    x = dot(offset, axis_of(cameras, camera, 0)) * shrink
    y = -dot(offset, axis_of(cameras, camera, 1)) * shrink
    u, v, exists = pixel_at(cameras, camera, x, y)
    return (u, v, scale / depth) if exists else (ZERO, ZERO, -ONE)


@jitable
def offset_from(
    cameras: Array, camera: int, origin: Point, step: Point, inverse_depth: Any
) -> Point:
    """From the camera to the ray's point at `inverse_depth`, times that inverse depth."""
    return along(step, along(origin, triple(cameras, camera, POSITION), -ONE), inverse_depth)


@jitable
def pixel_width(cameras: Array, camera: int, inverse_depth: Any) -> Any:
    """As a share of the depth."""
    return (inverse_depth if is_orthographic(cameras, camera) else ONE) / cameras[camera, FOCAL]


@jitable
def tolerance(cameras: Array, camera: int, inverse_depth: Any) -> Any:
    """The change of inverse depth that moves a point a pixel's width, or more if it is inexact."""
    return inverse_depth * pixel_width(cameras, camera, inverse_depth) * cameras[camera, SLACK]
