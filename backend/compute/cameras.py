"""The camera model inside kernels: a table of cameras, from pixels to rays and back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..core.camera import UNDISTORT_ITERATIONS, Camera, Floats, lens_terms
from .jit import ONE, ZERO, Array, Point, along, f32, jitable, reciprocal, triple

jitable(lens_terms)

# Columns of the camera table, after a row-major rotation.
POSITION, FOCAL, CENTRE, SIZE, DISTORTION, ORTHOGRAPHIC = 9, 12, 14, 16, 18, 23
LENS_REACH = 24  # the squared radius within which the lens model holds; 0 without distortion
CAMERA_COLUMNS = 25
_LENS_MARGIN = 1.3


def camera_row(camera: Camera, origin: Floats, unit: float = 1.0) -> list[float]:
    """Its row of the camera table, with lengths from `origin` and in `unit`s."""
    zoom = unit if camera.orthographic else 1.0
    return [
        *camera.rotation.flat, *(camera.position - origin) / unit,
        camera.fx * zoom, camera.fy * zoom, camera.cx, camera.cy, camera.width, camera.height,
        *camera.distortion, camera.orthographic, _lens_reach(camera),
    ]  # fmt: skip


@jitable
def _rotate(cameras: Array, camera: int, x: Any, y: Any, z: Any) -> Point:
    a, b, c = triple(cameras, camera, 0), triple(cameras, camera, 3), triple(cameras, camera, 6)
    return (
        a[0] * x + a[1] * y + a[2] * z,
        b[0] * x + b[1] * y + b[2] * z,
        c[0] * x + c[1] * y + c[2] * z,
    )


@jitable
def _lens_terms_of(cameras: Array, camera: int, x: Any, y: Any) -> Point:
    k1, k2, p1 = triple(cameras, camera, DISTORTION)
    p2, k3 = cameras[camera, DISTORTION + 3], cameras[camera, DISTORTION + 4]
    return lens_terms(x, y, k1, k2, p1, p2, k3)


@jitable
def ray_through(cameras: Array, camera: int, u: Any, v: Any) -> tuple[Point, Point, Any]:
    """Origin, unit direction, and the cosine that turns ray distance into planar depth."""
    x = seen_x = (u - cameras[camera, CENTRE]) / cameras[camera, FOCAL]
    y = seen_y = (v - cameras[camera, CENTRE + 1]) / cameras[camera, FOCAL + 1]
    for _ in range(UNDISTORT_ITERATIONS):
        radial, shift_x, shift_y = _lens_terms_of(cameras, camera, x, y)
        if radial == ONE and shift_x == ZERO and shift_y == ZERO:
            break
        x, y = (seen_x - shift_x) / radial, (seen_y - shift_y) / radial
    origin = triple(cameras, camera, POSITION)
    if cameras[camera, ORTHOGRAPHIC] > ZERO:
        origin = along(origin, _rotate(cameras, camera, x, -y, ZERO), ONE)
        x = y = ZERO
    cosine = ONE / f32(math.sqrt(x * x + y * y + ONE))
    return origin, _rotate(cameras, camera, x * cosine, -y * cosine, -cosine), cosine


@jitable
def clip_ray(origin: Point, direction: Point, box: Array, near: Any) -> tuple[Any, Any]:
    inverse, far = reciprocal(direction), f32(1e30)
    for axis in range(3):
        low = (box[0, axis] - origin[axis]) * inverse[axis]
        high = (box[1, axis] - origin[axis]) * inverse[axis]
        near, far = max(near, min(low, high)), min(far, max(low, high))
    return near, far


@jitable
def pixel_at(cameras: Array, camera: int, x: Any, y: Any) -> tuple[Any, Any, bool]:
    """The pixel that shows a place on the image plane (+Y down), and whether there is one.

    Far outside the image, the lens's polynomial folds back into it.
    """
    reach, exists = cameras[camera, LENS_REACH], True
    if reach > ZERO:
        exists = x * x + y * y <= reach
        radial, shift_x, shift_y = _lens_terms_of(cameras, camera, x, y)
        x, y = x * radial + shift_x, y * radial + shift_y
    u = x * cameras[camera, FOCAL] + cameras[camera, CENTRE]
    v = y * cameras[camera, FOCAL + 1] + cameras[camera, CENTRE + 1]
    return u, v, exists


def _lens_reach(camera: Camera) -> float:
    if not any(camera.distortion):
        return 0.0
    local = (camera.corners() - camera.position) @ camera.rotation
    return _LENS_MARGIN * float(np.square(local[:, :2]).sum(axis=1).max())
