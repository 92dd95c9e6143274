"""Traces a ray's reflection and refraction through a proxy. Lengths are in its voxels."""

from __future__ import annotations

import math
from typing import Any

from ....compute.jit import (
    BRICK,
    BRICK_BITS,
    HALF,
    ONE,
    ZERO,
    Array,
    Point,
    along,
    dot,
    f32,
    jitable,
    reciprocal,
    triple,
)
from ....compute.lanes import item, lane, load, store, with_lane, zeros
from ....compute.workload import accesses
from . import layout as at
from .backpropagation import deposit
from .interpolation import cell_of, fraction, weights_at
from .layout import DECODER_INPUTS, SURFEL_WIDTH, Gradient, Surfels
from .reflection import go_on, mirrored

_LEGS_INSIDE = 5  # a ray that is still caught in the glass after these is given up
_PLAIN_BELOW = f32(0.0005)  # the variation of paint, noise and all
_LONGEST_STEP, _CLEAR_OF_SURFACE = f32(1.5), f32(0.2)
COLOUR_GAIN = f32(3)  # to the size of the decoder's other inputs
_NOTHING = ZERO, ZERO, ZERO


@jitable
def _three(vector: Any, first: int) -> Point:
    return lane(vector, first), lane(vector, first + 1), lane(vector, first + 2)


@jitable
def _voxel(surfels: Surfels, x: Any, y: Any, z: Any) -> Any:
    _, rows, columns = surfels.voxels.shape
    return item(surfels.voxels, (z * rows + y) * columns + x)


@jitable
def _corner(surfels: Surfels, point: Point, layer: int, corner: int) -> tuple[Any, Any]:
    """The offset of a row around a point, and its trilinear weight, or 0 if it has none."""
    (x, y, z), weights = cell_of(point), weights_at(fraction(point, ONE))
    row = _voxel(surfels, x + (corner & 1), y + (corner >> 1 & 1), z + (corner >> 2))
    return (2 * max(row, 0) + layer) * SURFEL_WIDTH, lane(weights, corner) if row >= 0 else ZERO


@jitable
def _surfel_at(surfels: Surfels, point: Point, layer: int) -> Any:
    """A blend of the rows around a point."""
    blend, present = zeros(SURFEL_WIDTH), ZERO
    for corner in range(8):
        offset, weight = _corner(surfels, point, layer, corner)
        blend += load(surfels.rows, offset, SURFEL_WIDTH) * weight
        present += weight
    return blend * (ONE / max(present, f32(1e-9)))


@jitable
def _span(surfels: Surfels, origin: Point, direction: Point) -> tuple[Any, Any]:
    """The part of a ray that keeps a voxel away from the proxy's walls."""
    layers, rows, columns = surfels.voxels.shape
    ends, inverse = (f32(columns - 2), f32(rows - 2), f32(layers - 2)), reciprocal(direction)
    near, far = ZERO, f32(1e30)
    for axis in range(3):
        low, high = (
            (ONE - origin[axis]) * inverse[axis],
            (ends[axis] - origin[axis]) * inverse[axis],
        )
        near, far = max(near, min(low, high)), min(far, max(low, high))
    return near, far


@jitable
def _layer(direction: Point, side: Any) -> int:
    """Of two surfaces that touch, the one that a ray would cross."""
    return int(direction[2] * side > ZERO)


@jitable
def _cast(surfels: Surfels, origin: Point, direction: Point, side: Any) -> tuple[bool, Point]:
    """Whether and where a ray crosses a surface from outside, or with a `side` of -1 from inside.

    Glass has no underside in any view, so from inside it also ends where another surface begins.
    """
    near, far = _span(surfels, origin, direction)
    layer, before = _layer(direction, side), ZERO
    if near < far < f32(1e5):  # any further, and rounding could lead out of the proxy
        point, left, step = along(origin, direction, near), far - near, ZERO
        while left > ZERO:
            x, y, z = cell_of(along(point, (ONE, ONE, ONE), HALF))
            bricks = f32(surfels.clearance[z >> BRICK_BITS, y >> BRICK_BITS, x >> BRICK_BITS])
            last_step, step, height = step, max((bricks - ONE) * f32(BRICK), ZERO) + ONE, ZERO
            if bricks == ZERO and _voxel(surfels, x, y, z) >= 0:
                surfel = _surfel_at(surfels, point, layer)
                height, slope = lane(surfel, 0), dot(_three(surfel, at.SURFEL_NORMAL), direction)
                has_crossed = (height < ZERO) if side > ZERO else (height * before < ZERO)
                if has_crossed and height * slope > ZERO:
                    return True, along(point, direction, -min(height / slope, last_step))
                step = min(max(abs(height / slope) + f32(0.1), HALF), _LONGEST_STEP)
            point, left, before = along(point, direction, step), left - step, height
    return False, origin


@jitable
def _facing(surfel: Any, direction: Point) -> Point:
    """Its unit normal, turned against a ray."""
    normal = _three(surfel, at.SURFEL_NORMAL)
    shrink = ONE / f32(math.sqrt(dot(normal, normal) + f32(1e-12)))
    return along(_NOTHING, normal, shrink if dot(normal, direction) < ZERO else -shrink)


@jitable
def _bent(direction: Point, normal: Point, ratio: Any) -> tuple[Point, bool]:
    """By Snell's law, and whether the ray gets through instead of being wholly reflected."""
    cosine = -dot(direction, normal)
    square = ONE - ratio * ratio * (ONE - cosine * cosine)
    if square < ZERO:
        return mirrored(direction, normal), False
    lean = ratio * cosine - f32(math.sqrt(square))
    return along(along(_NOTHING, direction, ratio), normal, lean), True


@jitable
def _follow(
    surfels: Surfels, point: Point, direction: Point, ray: int, rays: Array, ray_column: int,
    inputs: Array, input_column: int,
) -> tuple[bool, Any]:  # fmt: skip
    """Sends a second ray on to the environment, or gives the decoder the colour that stops it.

    Returns whether a surfel does, and that surfel.
    """
    hit, point = _cast(surfels, point, direction, ONE)
    go_on(rays, ray, ray_column, point if hit else direction, ZERO if hit else ONE)
    if not hit:
        return False, zeros(SURFEL_WIDTH)
    rays[ray, ray_column + 4] = f32(_layer(direction, ONE))
    surfel = _surfel_at(surfels, point, _layer(direction, ONE))
    for channel in range(3):
        colour = lane(surfel, at.SURFEL_COLOUR + channel)
        inputs[ray, input_column + channel] = (colour - HALF) * COLOUR_GAIN
    inputs[ray, input_column + 3] = ONE
    return True, surfel


@accesses(lambda surfels, *_: 36 * (_LEGS_INSIDE + 3) * math.hypot(*surfels.voxels.shape))
def bounce(
    ray: int, surfels: Surfels, shift: Point, scale: Any, ior: Any, rays: Array, inputs: Array
) -> None:
    """Corrects what `mirror` aimed, and tells the decoder what those rays meet.

    Every surface is traced both as a mirror and, unless `ior` is 0, as solid glass. The decoder
    learns from its features which it is. A ray's origin times `scale`, plus `shift`, is in voxels.
    """
    store(inputs, ray * DECODER_INPUTS + at.MIRRORED_INPUT, zeros(8))
    rays[ray, at.ONWARD + 3] = ZERO
    if inputs[ray, at.OPACITY] == ZERO:
        return
    view, origin = triple(rays, ray, at.VIEW), along(shift, triple(rays, ray, at.ORIGIN), scale)
    hit, point = _cast(surfels, origin, view, ONE)
    if not hit:
        return
    surfel = _surfel_at(surfels, point, _layer(view, ONE))
    if lane(surfel, at.VARIATION) < _PLAIN_BELOW:
        return
    normal = _facing(surfel, view)
    inputs[ray, at.FACING], above = -dot(view, normal), along(point, normal, HALF)
    direction = mirrored(view, normal)
    hit, surfel = _follow(
        surfels, above, direction, ray, rays, at.MIRRORED, inputs, at.MIRRORED_INPUT
    )
    if ior == ZERO:
        if hit:  # what it meets may be a mirror too
            go_on(rays, ray, at.ONWARD, mirrored(direction, _facing(surfel, direction)), ONE)
        return
    direction, point = _bent(view, normal, ONE / ior)[0], along(point, normal, -_CLEAR_OF_SURFACE)
    for _ in range(_LEGS_INSIDE):
        hit, point = _cast(surfels, point, direction, -ONE)
        if not hit:
            return
        normal = _facing(_surfel_at(surfels, point, _layer(direction, -ONE)), direction)
        direction, is_out = _bent(direction, normal, ior)
        if is_out:
            _follow(surfels, point, direction, ray, rays, at.ONWARD, inputs, at.REFRACTED_INPUT)
            return
        point = along(point, normal, _CLEAR_OF_SURFACE)


@accesses(150)
def bounce_backward(
    ray: int, surfels: Surfels, rays: Array, inputs: Array, input_grads: Array, gradient: Gradient
) -> None:
    """The chain rule through `bounce` to the colours. Some are seen only through the glass."""
    for ray_column, column in ((at.MIRRORED, at.MIRRORED_INPUT), (at.ONWARD, at.REFRACTED_INPUT)):
        if inputs[ray, column + 3] > ZERO:
            point, layer = triple(rays, ray, ray_column), int(rays[ray, ray_column + 4])
            grad, present = (
                with_lane(load(input_grads, ray * DECODER_INPUTS + column, 4), 3, ZERO),
                f32(1e-9),
            )
            for corner in range(8):
                present += _corner(surfels, point, layer, corner)[1]
            for corner in range(8):
                offset, weight = _corner(surfels, point, layer, corner)
                deposit(
                    gradient, offset + at.SURFEL_COLOUR, grad * (COLOUR_GAIN * weight / present)
                )
