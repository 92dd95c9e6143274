"""A target pixel's ray in the two-plane form, and where each view of a planar rig sees it."""

from __future__ import annotations

from typing import Any, NamedTuple

from ....compute.cameras import SIZE, clip_ray, pixel_at, ray_through
from ....compute.jit import HALF, ONE, ZERO, Array, Point, along, f32, jitable, triple
from ....compute.lanes import lane, load, store, zeros
from ....compute.workload import accesses
from .texels import FAINT, folded, sample, taps_at, u32

STAND_INS = 4  # the most views that share the work of a cell which has none
_NORMAL, _STRAY = 2, 3  # rows of `Canvas.plane`
_LEAST, _PER_BYTE = f32(1e-6), f32(1 / 255)


class Lattice(NamedTuple):
    views: Array  # (rows, columns, STAND_INS) int32, filled up with -1
    shares: Array  # (rows, columns): one over the number of views
    slots: Array  # (views,) int32: where a view's texels are, or -1 to leave it out
    cameras: Array  # (views, CAMERA_COLUMNS)
    projections: Array  # (views, 4, 4): from a homogeneous row to (right, down, ahead, 0)


class Canvas(NamedTuple):
    """Positions are offsets from the rig's origin."""

    camera: Array  # (1, CAMERA_COLUMNS)
    plane: Array  # (4, 3): `Rig.to_cells`, `Rig.normal` and `Rig.stray_near` the camera
    box: Array  # (2, 3): all that is outside is hidden
    sums: Array  # (H, W, 4): weighted, in the units of `premultiplied`
    weights: Array  # (H, W)
    depth: Array  # (H, W)


class Ray(NamedTuple):
    """At depth z from the cameras' plane, it is at `crossing + z * slope`."""

    crossing: Point
    slope: Point
    column: Any  # of the crossing, kept within the lattice
    row: Any
    near: Any  # the depths between which it is in front of the camera and inside the box
    far: Any
    start: Any  # the camera's own depth
    planar: Any  # the camera's planar z for each unit of depth


@jitable
def _dot(table: Array, row: int, vector: Point) -> Any:
    return table[row, 0] * vector[0] + table[row, 1] * vector[1] + table[row, 2] * vector[2]


@jitable
def ray_of(canvas: Canvas, lattice: Lattice, x: Any, y: Any) -> Ray:
    plane = canvas.plane
    origin, direction, cosine = ray_through(canvas.camera, 0, f32(x) + HALF, f32(y) + HALF)
    closing = max(_dot(plane, _NORMAL, direction), _LEAST)
    near, far = clip_ray(origin, direction, canvas.box, ZERO)
    far = far if closing > _LEAST else ZERO
    slope = along((ZERO, ZERO, ZERO), direction, ONE / closing)
    start = _dot(plane, _NORMAL, origin)
    # With the stray taken off, a captured camera's rays all cross at its cell.
    placed = along(origin, triple(plane, _STRAY, 0), -ONE)
    placed = along(placed, slope, -_dot(plane, _NORMAL, placed))
    rows, columns = lattice.shares.shape
    return Ray(
        along(origin, slope, -start),
        slope,
        min(max(_dot(plane, 0, placed), ZERO), f32(columns - 1)),
        min(max(_dot(plane, 1, placed), ZERO), f32(rows - 1)),
        start + near * closing,
        start + far * closing,
        start,
        cosine / closing,
    )


@jitable
def seen_by(lattice: Lattice, view: Any, ray: Ray, inverse_depth: Any) -> tuple[Any, Any, bool]:
    """Where the ray's point is in a view, with pixel centres at whole numbers, and if it is."""
    a, b, c = along(ray.slope, ray.crossing, inverse_depth)
    view = u32(view)
    rows, first, cameras = lattice.projections, 16 * view, lattice.cameras
    local = load(rows, first, 4) * a + load(rows, first + 4, 4) * b
    local += load(rows, first + 8, 4) * c + load(rows, first + 12, 4) * inverse_depth
    ahead = lane(local, 2)
    scale = ONE / ahead
    x, y, exists = pixel_at(cameras, view, lane(local, 0) * scale, lane(local, 1) * scale)
    inside = ZERO <= x <= cameras[view, SIZE] and ZERO <= y <= cameras[view, SIZE + 1]
    return x - HALF, y - HALF, exists and inside and ahead > ZERO


@accesses(16)
def normalise_pixel(pixel: int, canvas: Canvas) -> None:
    """Turns the sums into RGBA with straight alpha, in place."""
    y, x = divmod(pixel, canvas.depth.shape[1])
    sums, weight = canvas.sums, canvas.weights[y, x]
    shown = weight > _LEAST and sums[y, x, 3] > ZERO
    alpha = (sums[y, x, 3] / weight - FAINT) * _PER_BYTE if shown else ZERO
    scale = _PER_BYTE / sums[y, x, 3] if shown else ZERO
    for channel in range(3):
        sums[y, x, channel] = min(max(sums[y, x, channel] * scale, ZERO), ONE)
    sums[y, x, 3] = min(alpha, ONE) if alpha > _LEAST else ZERO
    if alpha < HALF:
        canvas.depth[y, x] = ZERO


@accesses(16 * (30 * STAND_INS + 5) + 200)
def gather_rays(
    pixel: int, canvas: Canvas, lattice: Lattice, texels: Array, inverse_depth: Any, weights: Array
) -> None:
    """Adds the captured rays that meet the pixel's ray on the focal plane."""
    y, x = divmod(pixel, canvas.depth.shape[1])
    ray, depth = ray_of(canvas, lattice, x, y), ONE / inverse_depth
    if not ray.near < depth < ray.far:
        return
    left, across = taps_at(ray.column)
    top, down = taps_at(ray.row)
    rows, columns = lattice.shares.shape
    sums, total = zeros(16), ZERO
    for j in range(4):
        if weights[down, 4 * j] == ZERO:
            continue
        row = u32(min(max(top + j, 0), rows - 1))
        for i in range(4):
            if weights[across, 4 * i] == ZERO:
                continue
            column = u32(min(max(left + i, 0), columns - 1))
            weight = weights[down, 4 * j] * weights[across, 4 * i] * lattice.shares[row, column]
            for stand_in in range(STAND_INS):
                view = lattice.views[row, column, stand_in]
                if view < 0:
                    break
                u, v, inside = seen_by(lattice, view, ray, inverse_depth)
                if inside and lattice.slots[view] >= 0:
                    sums += sample(texels, lattice.slots[view], u, v, weights) * weight
                    total += weight
    store(canvas.sums, 4 * pixel, load(canvas.sums, 4 * pixel, 4) + folded(sums))
    canvas.weights[y, x] += total
    canvas.depth[y, x] = (depth - ray.start) * ray.planar
