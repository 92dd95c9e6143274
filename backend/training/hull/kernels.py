"""The visual hull: where the images' alpha allows there to be something."""

from __future__ import annotations

from typing import Any

from ...compute.cameras import FOCAL, POSITION, SIZE, pixel_at, to_image_plane
from ...compute.contraction import contract, expand
from ...compute.jit import HALF, ONE, TILE, ZERO, Array, Point, along, f32, i32, triple
from ...compute.workload import accesses

_CELL_RADIUS = f32(0.87)
VETOED = 1 << 24  # is added to the count of a cell that one camera sees only background through


@accesses(lambda core, near, slack_rad, cameras, *_: 32 * len(cameras) + 2)
def count_visible_views(
    index: int,
    core: Point,
    near: Any,
    slack_rad: Any,
    cameras: Array,
    coverage: Array,
    view_counts: Array,
) -> None:
    """Adds the cameras that have a cell in frame. Once it is ruled out, its count stays -1.

    That takes one camera that is nearer than `near`, or two that see only background through it.
    `coverage` is each image's summed-area table of the tiles that have some alpha.
    """
    _, rows, columns = view_counts.shape
    x, y, z = index % columns, index // columns % rows, index // (columns * rows)
    centre, width_cells = expand(core, (f32(x) + HALF, f32(y) + HALF, f32(z) + HALF))
    count = view_counts[z, y, x]
    if count < 0:
        return
    for camera in range(len(cameras)):
        dx, dy, dz = along(centre, triple(cameras, camera, POSITION), -ONE)
        local = along((ZERO, ZERO, ZERO), triple(cameras, camera, 0), dx)
        local = along(along(local, triple(cameras, camera, 3), dy), triple(cameras, camera, 6), dz)
        across, down, depth, shrink = to_image_plane(cameras, camera, local)
        if depth < ONE:
            continue
        u, v, exists = pixel_at(cameras, camera, across, down)
        fx, fy = cameras[camera, FOCAL], cameras[camera, FOCAL + 1]
        width, height = cameras[camera, SIZE], cameras[camera, SIZE + 1]
        if not (exists and ZERO <= u < width and ZERO <= v < height):
            continue
        count += 1
        radius = (f32(1.2) * _CELL_RADIUS * width_cells * shrink + slack_rad) * max(fx, fy)
        left, top = i32(max(u - radius, ZERO)) // TILE, i32(max(v - radius, ZERO)) // TILE
        end = i32(min(u + radius, width - ONE)) // TILE + 1
        bottom = i32(min(v + radius, height - ONE)) // TILE + 1
        sums = coverage[camera]
        clear = sums[bottom, end] + sums[top, left] == sums[bottom, left] + sums[top, end]
        if (clear and count >= VETOED) or depth + width_cells < near:
            count = -1
            break
        if clear:
            count += VETOED
    view_counts[z, y, x] = count


@accesses(6)
def contract_point(index: int, core: Point, points: Array) -> None:
    points[index, 0], points[index, 1], points[index, 2] = contract(core, triple(points, index, 0))
