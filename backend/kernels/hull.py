"""The visual hull: where the images' alpha allows there to be something."""

from __future__ import annotations

from typing import Any

from . import layout as at
from .contraction import contract, expand
from .interpolation import Point, along, triple
from .layout import HALF, ONE, TILE, ZERO, Array, f32, i32
from .rays import lens_terms_of
from .workload import accesses

_CELL_RADIUS = f32(0.87)


@accesses(lambda core, near, slack_rad, cameras, *_: 32 * len(cameras) + 2)
def count_witnesses(
    index: int,
    core: Point,
    near: Any,
    slack_rad: Any,
    cameras: Array,
    coverage: Array,
    witnesses: Array,
) -> None:
    """Adds the cameras that have a cell in frame. Once one rules it out, its count stays -1.

    A camera rules out what is nearer than `near`, and whatever it sees only background through.
    `coverage` is each image's summed-area table of the tiles that have some alpha.
    """
    _, rows, columns = witnesses.shape
    x, y, z = index % columns, index // columns % rows, index // (columns * rows)
    centre, width_cells = expand(core, (f32(x) + HALF, f32(y) + HALF, f32(z) + HALF))
    count = witnesses[z, y, x]
    if count < 0:
        return
    for camera in range(len(cameras)):
        dx, dy, dz = along(centre, triple(cameras, camera, at.POSITION), -ONE)
        local = along((ZERO, ZERO, ZERO), triple(cameras, camera, 0), dx)
        local = along(along(local, triple(cameras, camera, 3), dy), triple(cameras, camera, 6), dz)
        if -local[2] < ONE:
            continue
        shrink = ONE if cameras[camera, at.ORTHOGRAPHIC] > ZERO else -ONE / local[2]
        right, down = local[0] * shrink, -local[1] * shrink
        radial, shift_x, shift_y = lens_terms_of(cameras, camera, right, down)
        fx, fy = cameras[camera, at.FOCAL], cameras[camera, at.FOCAL + 1]
        u = (right * radial + shift_x) * fx + cameras[camera, at.CENTRE]
        v = (down * radial + shift_y) * fy + cameras[camera, at.CENTRE + 1]
        width, height = cameras[camera, at.SIZE], cameras[camera, at.SIZE + 1]
        if not (ZERO <= u < width and ZERO <= v < height and radial > HALF):
            continue
        count += 1
        radius = (f32(1.2) * _CELL_RADIUS * width_cells * shrink + slack_rad) * max(fx, fy)
        left, top = i32(max(u - radius, ZERO)) // TILE, i32(max(v - radius, ZERO)) // TILE
        end = i32(min(u + radius, width - ONE)) // TILE + 1
        bottom = i32(min(v + radius, height - ONE)) // TILE + 1
        sums = coverage[camera]
        clear = sums[bottom, end] + sums[top, left] == sums[bottom, left] + sums[top, end]
        if clear or -local[2] + width_cells < near:
            count = -1
            break
    witnesses[z, y, x] = count


@accesses(6)
def contract_point(index: int, core: Point, points: Array) -> None:
    points[index, 0], points[index, 1], points[index, 2] = contract(core, triple(points, index, 0))
