"""The camera model inside kernels: a table of cameras, from pixels to rays and back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..core.camera import (
    DISTORTION_NAMES,
    FISHEYE,
    PROJECTIONS,
    UNDISTORT_ITERATIONS,
    Camera,
    Floats,
    distort,
    undistort_step,
)
from .jit import ONE, ZERO, Array, Point, along, dot, f32, jitable, reciprocal, triple

jitable(distort)
jitable(undistort_step)

# Columns of the camera table, after a row-major rotation.
POSITION, FOCAL, CENTRE, SIZE, ORTHOGRAPHIC = 9, 12, 14, 16, 18
PROJECTION = 19  # its place in PROJECTIONS
LENS_REACH = 20  # the squared radius within which the lens model holds; 0 without distortion
DISTORTION = 21
CAMERA_COLUMNS = DISTORTION + len(DISTORTION_NAMES)
_FISHEYE = f32(PROJECTIONS.index(FISHEYE))
_LENS_MARGIN = 1.3
_TINY, _SETTLED = f32(1e-12), f32(1e-9)  # the latter is a squared error, before a last step


def camera_row(camera: Camera, origin: Floats, unit: float = 1.0) -> list[float]:
    """Its row of the camera table, with lengths from `origin` and in `unit`s."""
    zoom = unit if camera.orthographic else 1.0
    return [
        *camera.rotation.flat, *(camera.position - origin) / unit,
        camera.fx * zoom, camera.fy * zoom, camera.cx, camera.cy, camera.width, camera.height,
        camera.orthographic, PROJECTIONS.index(camera.projection), _lens_reach(camera),
        *camera.lens,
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
def _lens_of(cameras: Array, camera: int) -> tuple[Any, ...]:
    k1, k2, p1 = triple(cameras, camera, DISTORTION)
    p2, k3, k4 = triple(cameras, camera, DISTORTION + 3)
    k5, k6, d1 = triple(cameras, camera, DISTORTION + 6)
    d2, d3, s1 = triple(cameras, camera, DISTORTION + 9)
    s2, s3, s4 = triple(cameras, camera, DISTORTION + 12)
    chained = cameras[camera, DISTORTION + 15]
    return k1, k2, p1, p2, k3, k4, k5, k6, d1, d2, d3, s1, s2, s3, s4, chained


@jitable
def _within(x: Any, y: Any, reach: Any) -> tuple[Any, Any]:
    if x * x + y * y <= reach:
        return x, y
    shrink = f32(math.sqrt(reach / (x * x + y * y)))
    return x * shrink, y * shrink


@jitable
def ray_through(cameras: Array, camera: int, u: Any, v: Any) -> tuple[Point, Point, Any]:
    """Origin, unit direction, and the factor that turns ray distance into the camera's depth."""
    x = seen_x = (u - cameras[camera, CENTRE]) / cameras[camera, FOCAL]
    y = seen_y = (v - cameras[camera, CENTRE + 1]) / cameras[camera, FOCAL + 1]
    reach, projection = cameras[camera, LENS_REACH], cameras[camera, PROJECTION]
    if reach > ZERO:
        lens = _lens_of(cameras, camera)
        x, y = _within(x, y, reach)
        for _ in range(UNDISTORT_ITERATIONS):
            x, y, error = undistort_step(x, y, seen_x, seen_y, lens)
            x, y = _within(x, y, reach)
            if error < _SETTLED:
                break
    origin, cosine = triple(cameras, camera, POSITION), ONE
    if projection == ZERO:
        if cameras[camera, ORTHOGRAPHIC] > ZERO:
            origin = along(origin, _rotate(cameras, camera, x, -y, ZERO), ONE)
            x = y = ZERO
        cosine = ONE / f32(math.sqrt(x * x + y * y + ONE))
        x, y, ahead = x * cosine, y * cosine, cosine
    elif projection == _FISHEYE:
        angle = f32(math.sqrt(x * x + y * y + _TINY))
        # A GPU's quick sine has an absolute error, which a tiny angle would magnify.
        shrink = f32(math.sin(angle)) / angle if angle > f32(0.01) else ONE
        x, y, ahead = x * shrink, y * shrink, f32(math.cos(angle))
    else:
        level = f32(math.cos(y))
        x, y, ahead = f32(math.sin(x)) * level, f32(math.sin(y)), f32(math.cos(x)) * level
    return origin, _rotate(cameras, camera, x, -y, -ahead), cosine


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
        x, y, _, _ = distort(x, y, _lens_of(cameras, camera))
    u = x * cameras[camera, FOCAL] + cameras[camera, CENTRE]
    v = y * cameras[camera, FOCAL + 1] + cameras[camera, CENTRE + 1]
    return u, v, exists


@jitable
def to_image_plane(cameras: Array, camera: int, local: Point) -> tuple[Any, Any, Any, Any]:
    """Of a point in the camera's axes: its place for `pixel_at`, its depth, and how large a unit
    of length is there. Only the depth means anything unless it is positive."""
    x, y, ahead = local[0], -local[1], -local[2]
    if cameras[camera, PROJECTION] == ZERO:
        shrink = ONE if cameras[camera, ORTHOGRAPHIC] > ZERO else ONE / max(ahead, _TINY)
        return x * shrink, y * shrink, ahead, shrink
    distance = f32(math.sqrt(dot(local, local)))
    if cameras[camera, PROJECTION] == _FISHEYE:
        radius = f32(math.sqrt(x * x + y * y + _TINY))
        shrink = f32(math.atan2(radius, ahead)) / radius
        return x * shrink, y * shrink, distance, shrink
    level = f32(math.sqrt(x * x + ahead * ahead + _TINY))
    return f32(math.atan2(x, ahead)), f32(math.atan2(y, level)), distance, ONE / level


def _lens_reach(camera: Camera) -> float:
    if not any(camera.distortion):
        return 0.0
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * [camera.width, camera.height]
    farthest = float(np.square(camera.on_image_plane(corners)).sum(axis=0).max())
    return min(_LENS_MARGIN * farthest, camera.lens_limit)
