"""Deferred reflections, after Ref-NeRF (Verbin et al. 2022) and Ref-GS (Zhang et al. 2025).

A ray's first three features are its normal. The ray is mirrored about it once, and looked up in
an environment map of features that has several levels, from which the decoder picks its roughness.
"""

from __future__ import annotations

import math
from typing import Any

from ....compute.jit import HALF, ONE, ZERO, Array, Point, along, dot, f32, i32, jitable, triple
from ....compute.lanes import load, store, zeros
from ....compute.workload import accesses
from . import layout as at
from .backpropagation import deposit
from .layout import DECODER_INPUTS, TEXEL_WIDTH, Environment, Gradient

_NORMAL_TOLERANCE = f32(0.05)
_SHORT_NORMAL = f32(0.01)  # squared; the direction of a shorter one means nothing


@jitable
def _sign(x: Any) -> Any:
    return -ONE if x < ZERO else ONE


@jitable
def mirrored(direction: Point, normal: Point) -> Point:
    return along(direction, normal, f32(-2) * dot(direction, normal))


@jitable
def go_on(rays: Array, ray: int, column: int, direction: Point, weight: Any) -> None:
    for axis in range(3):
        rays[ray, column + axis] = direction[axis]
    rays[ray, column + 3] = weight


@accesses(20)
def mirror(ray: int, rays: Array, inputs: Array) -> None:
    """Aims the ray's second directions, and gives the decoder the cosine that Fresnel needs."""
    direction, normal = triple(rays, ray, at.VIEW), triple(inputs, ray, 0)
    shrink = ONE / f32(math.sqrt(max(dot(normal, normal), _SHORT_NORMAL)))
    normal = along((ZERO, ZERO, ZERO), normal, shrink)
    inputs[ray, at.FACING] = -dot(direction, normal)
    go_on(rays, ray, at.MIRRORED, mirrored(direction, normal), ONE)
    go_on(rays, ray, at.ONWARD, direction, ONE)


@jitable
def _octahedral(direction: Point) -> tuple[Any, Any]:
    """Its place in [-1, 1]^2. The lower half of the sphere is folded out to the corners."""
    x, y, z = direction
    shrink = ONE / max(abs(x) + abs(y) + abs(z), f32(1e-6))
    u, v = x * shrink, y * shrink
    if z < ZERO:
        u, v = (ONE - abs(v)) * _sign(x), (ONE - abs(u)) * _sign(y)
    return u, v


@jitable
def _texel(side: Any, coordinate: Any) -> tuple[Any, Any]:
    place = (coordinate + ONE) * HALF * f32(side)
    index = min(max(i32(place), i32(0)), i32(side - 1))
    return index, place - f32(index)


@jitable
def _offset(levels: Array, level: int, i: Any, j: Any) -> Any:
    """The two halves of each border are the same directions, so they share their rows."""
    side = levels[level, at.SIDE]
    if i == 0 or i == side:
        j = min(j, side - j)
    if j == 0 or j == side:
        i = min(i, side - i)
    return (levels[level, at.FIRST_ROW] + j * (side + 1) + i) * TEXEL_WIDTH


@jitable
def _lookup(levels: Array, level: int, rays: Array, ray: int) -> tuple[Any, Any]:
    """The offsets of the four rows that a ray sees, and their bilinear weights."""
    column = at.ONWARD if levels[level, at.IS_STRAIGHT] else at.MIRRORED
    side, (u, v) = levels[level, at.SIDE], _octahedral(triple(rays, ray, column))
    (i, across), (j, down), seen = _texel(side, u), _texel(side, v), rays[ray, column + 3]
    left, up, down = ONE - across, (ONE - down) * seen, down * seen
    return (
        _offset(levels, level, i, j), _offset(levels, level, i + 1, j),
        _offset(levels, level, i, j + 1), _offset(levels, level, i + 1, j + 1),
    ), (left * up, across * up, left * down, across * down)  # fmt: skip


@accesses(lambda rays, environment, *_: 25 * len(environment.levels))
def reflect(ray: int, rays: Array, environment: Environment, inputs: Array) -> None:
    """Adds the environment's features to `encode`'s inputs."""
    if inputs[ray, at.OPACITY] == ZERO:
        return
    for level in range(len(environment.levels)):
        offsets, weights = _lookup(environment.levels, level, rays, ray)
        blend = zeros(TEXEL_WIDTH)
        for corner in range(4):
            blend += load(environment.rows, offsets[corner], TEXEL_WIDTH) * weights[corner]
        store(inputs, ray * DECODER_INPUTS + at.PLAIN_INPUTS + level * TEXEL_WIDTH, blend)


@accesses(50)
def reflect_backward(
    ray: int, level: int, levels: Array, rays: Array, inputs: Array, input_grads: Array,
    gradient: Gradient,
) -> None:  # fmt: skip
    """The chain rule through `reflect` to one level's rows, which one CPU thread may own.

    None goes on to the normal, which that would only shake.
    """
    if inputs[ray, at.OPACITY] == ZERO:
        return
    offsets, weights = _lookup(levels, level, rays, ray)
    column = at.PLAIN_INPUTS + level * TEXEL_WIDTH
    grad = load(input_grads, ray * DECODER_INPUTS + column, TEXEL_WIDTH)
    for corner in range(4):
        deposit(gradient, offsets[corner], grad * weights[corner])


@accesses(20)
def normal_loss(
    ray: int, uniforms: Array, targets: Array, inputs: Array, input_grads: Array
) -> None:
    """Adds the gradient of a smooth L1 distance to the true normal, where that is known."""
    truth = triple(targets, ray, at.NORMAL)
    if dot(truth, truth) > ZERO:
        miss = along(triple(inputs, ray, 0), truth, -ONE)
        weight = uniforms[at.NORMAL_WEIGHT] * targets[ray, at.IMPORTANCE_WEIGHT]
        weight /= f32(math.sqrt(dot(miss, miss) + _NORMAL_TOLERANCE * _NORMAL_TOLERANCE))
        for axis in range(3):
            input_grads[ray, axis] += miss[axis] * weight
