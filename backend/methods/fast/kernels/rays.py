"""From pixels to rays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ....compute.cameras import FOCAL, ORTHOGRAPHIC, SIZE, clip_ray, ray_through
from ....compute.jit import (
    BRICK,
    HALF,
    ONE,
    TILE,
    TILE_PIXELS,
    ZERO,
    Array,
    Point,
    along,
    dot,
    f32,
    i32,
    jitable,
    triple,
)
from ....compute.lanes import has_prefetch, prefetch
from ....compute.workload import accesses
from . import layout as at
from .interpolation import brick_at, cell_of
from .layout import Grid, Tiles
from .marching import cells_along

_LOOKAHEAD_RAYS = 12
_PER_BYTE = f32(1 / 255)


@jitable
def _inside(point: Point, box: Array) -> Point:
    """Rounding grows with the camera's distance, and must never lead out of the grid."""
    return (
        min(max(point[0], box[0, 0]), box[1, 0]),
        min(max(point[1], box[0, 1]), box[1, 1]),
        min(max(point[2], box[0, 2]), box[1, 2]),
    )


@accesses(lambda grid, *_: 16 * cells_along(grid) + 1000)
def probe_tile(
    tile: int, grid: Grid, box: Array, cameras: Array, tiles: Tiles, keys: Array, side: Any
) -> None:
    """Advances a cone around all the rays of a tile, `side` pixels wide, until it meets something.

    Tiles that stop near each other get `keys` that sort near each other.
    """
    camera, x, y = triple(tiles.places, tile, 0)
    u = min(f32(x) + HALF * side, cameras[camera, SIZE])
    v = min(f32(y) + HALF * side, cameras[camera, SIZE + 1])
    origin, direction, _ = ray_through(cameras, camera, u, v)
    focal = min(cameras[camera, FOCAL], cameras[camera, FOCAL + 1])
    spread = f32(0.87) * (side - ONE) / focal  # 0.71 would do, without distortion
    parallel = cameras[camera, ORTHOGRAPHIC]
    radius_at_start, widening = spread * parallel, spread * (ONE - parallel)
    far = ZERO
    for axis in range(3):
        far += max(
            (box[0, axis] - origin[axis]) * direction[axis],
            (box[1, axis] - origin[axis]) * direction[axis],
        )
    far *= ONE + widening
    distance = tiles.starts[tile]
    while ZERO <= distance < far:
        point = along(origin, direction, distance)
        nearest = _inside(point, box)
        cell = cell_of(nearest)
        clearance = (-f32(brick_at(grid, cell)) - ONE) * f32(BRICK)
        for axis in range(3):
            clearance = max(clearance, abs(point[axis] - nearest[axis]))
        advance = (clearance - radius_at_start - widening * distance) / (ONE + widening)
        if not advance > HALF + distance * f32(1e-6):
            tiles.starts[tile] = distance
            a, b, c = cell_of(_inside(along(point, direction, f32(2 * BRICK)), box))
            block = (c >> 4 << 8 | b >> 4) << 8 | a >> 4
            keys[tile] = block << 6 | (c >> 2 & 3) << 4 | (b >> 2 & 3) << 2 | a >> 2 & 3
            return
        distance += advance
    tiles.starts[tile] = -ONE


@jitable
def _projected(frustum: Array, vector: Point, w: Any) -> tuple[Point, Any]:
    return (
        dot(triple(frustum, 0, 0), vector) + frustum[0, 3] * w,
        dot(triple(frustum, 1, 0), vector) + frustum[1, 3] * w,
        dot(triple(frustum, 2, 0), vector) + frustum[2, 3] * w,
    ), dot(triple(frustum, 3, 0), vector) + frustum[3, 3] * w


@jitable
def _into_frustum(
    ray: int, origin: Point, direction: Point, near: Any, far: Any, shift: Any, frustum: Array,
    rays: Array,
) -> None:  # fmt: skip
    """Writes the part of a ray from `near` to `far` that is in the grid, from `shift` cells on.

    `frustum` holds a projective matrix, and then the grid's box.
    """
    (start, w), (way, growth) = (
        _projected(frustum, origin, ONE),
        _projected(frustum, direction, ZERO),
    )
    box = frustum[4:]
    for axis in range(3):
        for wall in range(2):
            inwards = ONE - f32(2 * wall)
            room = (start[axis] - box[wall, axis] * w) * inwards
            gain = (way[axis] - box[wall, axis] * growth) * inwards
            if gain > ZERO:
                near = max(near, -room / gain)
            else:
                far = min(far, room / max(-gain, f32(1e-20)))
    rays[ray, at.LENGTH] = ZERO
    w += growth * near
    if near < far and w > ZERO:
        first = along((ZERO, ZERO, ZERO), along(start, way, near), ONE / w)
        way = along(way, first, -growth)
        speed = f32(math.sqrt(dot(way, way)))
        way, stretch, bend = along((ZERO, ZERO, ZERO), way, ONE / speed), w / speed, growth / speed
        length = (far - near) / (stretch + bend * (far - near)) - shift
        first, bent = (
            _inside(along(first, way, shift), box),
            ONE / max(ONE - shift * bend, f32(1e-6)),
        )
        for axis in range(3):
            rays[ray, at.ORIGIN + axis], rays[ray, at.DIRECTION + axis] = first[axis], way[axis]
        rays[ray, at.LENGTH] = min(length, clip_ray(first, way, box, ZERO)[1])
        rays[ray, at.OFFSET] = near + shift * stretch * bent
        rays[ray, at.STRETCH], rays[ray, at.BEND] = stretch * bent * bent, bend * bent


@jitable
def _cast(
    ray: int, tile: int, pixel: int, phase: Any, box: Array, frustum: Array, cameras: Array,
    tiles: Tiles, uniforms: Array, rays: Array,
) -> None:  # fmt: skip
    camera, x, y = triple(tiles.places, tile, 0)
    u = min(f32(x + pixel % TILE) + HALF, cameras[camera, SIZE] - HALF)
    v = min(f32(y + pixel // TILE) + HALF, cameras[camera, SIZE + 1] - HALF)
    origin, direction, rays[ray, at.COSINE] = ray_through(cameras, camera, u, v)
    near, far = clip_ray(origin, direction, box, tiles.starts[tile])
    for axis in range(3):
        rays[ray, at.VIEW + axis] = direction[axis]
    if len(frustum) > 0:
        _into_frustum(ray, origin, direction, near, far, phase * uniforms[at.STEP], frustum, rays)
        return
    # Samples lie on one lattice from the camera, wherever the tile lets the ray begin.
    near = (f32(np.int64(near / uniforms[at.STEP] + ONE - phase)) + phase) * uniforms[at.STEP]
    first = _inside(along(origin, direction, near), box)
    for axis in range(3):
        rays[ray, at.ORIGIN + axis], rays[ray, at.DIRECTION + axis] = first[axis], direction[axis]
    rays[ray, at.LENGTH] = clip_ray(first, direction, box, ZERO)[1] if near < far else ZERO
    rays[ray, at.OFFSET], rays[ray, at.STRETCH], rays[ray, at.BEND] = near, ONE, ZERO


@accesses(300)
def cast_pixel(
    ray: int, box: Array, frustum: Array, cameras: Array, tiles: Tiles, uniforms: Array,
    chosen: Array, rays: Array,
) -> None:  # fmt: skip
    """One ray through the centre of every pixel of the chosen tiles."""
    tile = chosen[ray // TILE_PIXELS]
    if tile == at.NO_TILE:
        rays[ray, at.LENGTH] = ZERO
    else:
        _cast(ray, tile, ray % TILE_PIXELS, HALF, box, frustum, cameras, tiles, uniforms, rays)


@jitable
def _scramble(number: Any) -> Any:
    """Mixes the low 31 bits."""
    for _ in range(3):
        number = (number & 0x7FFFFFFF) * 0x45D9F3B
        number = (number ^ (number >> 16)) & 0x7FFFFFFF
    return number


@accesses(370)
def draw_ray(
    ray: int,
    box: Array,
    frustum: Array,
    cameras: Array,
    tiles: Tiles,
    uniforms: Array,
    colours: Array,
    depths: Array,
    normals: Array,
    ignored: Array,
    backgrounds: Array,
    alpha_trust: Array,
    cells_per_unit: Any,
    queue: Array,
    importance_weights: Array,
    cursor: Array,
    rays: Array,
    targets: Array,
    ray_cameras: Array,
) -> None:
    """The training ray for this step's entry in `queue`, with its target RGBA.

    Entries are tile * TILE_PIXELS + pixel. `cursor` holds the queue's column and a random number.
    The ray gets one of `backgrounds` at random. `alpha_trust` has an entry for each byte of alpha.
    `depths` has one for each pixel of a tile, or one for the whole tile.
    """
    if has_prefetch():
        later = queue[min(ray + _LOOKAHEAD_RAYS, len(queue) - 1), cursor[0]]
        prefetch(colours, later * 4)
        prefetch(depths, later * depths.shape[1] // TILE_PIXELS)
        prefetch(normals, later * 4 if len(normals) > 0 else i32(0))
        prefetch(tiles.places, later // TILE_PIXELS * 3)
        prefetch(tiles.starts, later // TILE_PIXELS)
    entry = queue[ray, cursor[0]]
    tile, pixel = entry // TILE_PIXELS, entry % TILE_PIXELS
    random = _scramble(_scramble(cursor[1]) + entry)
    phase = f32(random & 0xFFFF) * f32(1 / 65536)
    _cast(ray, tile, pixel, phase, box, frustum, cameras, tiles, uniforms, rays)
    for channel in range(4):
        targets[ray, channel] = f32(colours[tile, pixel, channel]) * _PER_BYTE
    if len(ignored) > 0 and ignored[tile, pixel]:  # it meets nothing, and is right to
        rays[ray, at.LENGTH], targets[ray, 3] = ZERO, ZERO
    background = (random >> 16) * len(backgrounds) >> 15
    for channel in range(3):
        targets[ray, at.BACKGROUND + channel] = backgrounds[background, channel]
    targets[ray, at.ALPHA_TRUST] = alpha_trust[colours[tile, pixel, 3]]
    ray_cameras[ray] = tiles.places[tile, 0]
    targets[ray, at.IMPORTANCE_WEIGHT] = importance_weights[ray, cursor[0]]
    depth = depths[tile, pixel % depths.shape[1]] * cells_per_unit if len(depths) > 0 else ZERO
    distance = -ONE
    if targets[ray, 3] > f32(0.99):  # at a silhouette, depth is of only a part of the pixel
        if depth > ZERO:
            distance = max(depth / rays[ray, at.COSINE] - rays[ray, at.OFFSET], ZERO)
            distance /= max(rays[ray, at.STRETCH] + rays[ray, at.BEND] * distance, f32(1e-6))
        elif depth < ZERO and uniforms[at.SKY_DISTANCE] > ZERO:
            distance = uniforms[at.SKY_DISTANCE]
    rays[ray, at.TRUE_DISTANCE] = distance
    has_normal = len(normals) > 0 and depth > ZERO and distance >= ZERO
    for axis in range(3):
        normal = f32(normals[tile, pixel, axis]) if has_normal else ZERO
        targets[ray, at.NORMAL + axis] = normal * f32(1 / 127)
