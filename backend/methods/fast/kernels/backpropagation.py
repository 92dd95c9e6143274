"""The gradient of `marching`, and the cost of light that stops away from a ray's surface."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ....compute.contraction import contract
from ....compute.jit import HALF, ONE, ZERO, Array, Point, along, f32, i32, jitable, triple
from ....compute.lanes import (
    accumulate,
    has_prefetch,
    item,
    lane,
    load,
    prefetch,
    total,
    with_lane,
    zeros,
)
from ....compute.workload import accesses
from . import layout as at
from .interpolation import (
    PER_BRICK,
    cell_of,
    coarse_row,
    corner_row,
    first_corner,
    fraction,
    prefetch_brick,
    prefetch_cell,
    weights_at,
)
from .layout import COARSE_WIDTH, FEATURES, FINE_WIDTH, LINE, SAMPLE_COLUMNS, Gradient, Grid, Traces


@jitable
def deposit(gradient: Gradient, offset: int, vector: Any) -> None:
    accumulate(gradient.values, offset, vector)
    gradient.touched[np.uint32(offset) // np.uint32(LINE)] = 1


@jitable
def _surface_regulariser(
    point: Point, goal: Point, in_front: bool, strengths: tuple[Any, Any], reach: Any
) -> Any:
    """The cost of stopping light away from the goal: nothing close by, then linear up to `reach`.

    In front it goes on rising, which clears fog. Behind, where gloss and glass put what they
    show, it levels off.
    """
    x, y, z = along(point, goal, -ONE)
    miss = max(f32(math.sqrt(x * x + y * y + z * z)) - HALF, ZERO) / reach
    if in_front:
        return strengths[0] * min(miss, f32(math.sqrt(miss)))
    return strengths[1] * min(miss, ONE)


@jitable
def total_effect(ray: int, traces: Traces, coarse_grad: Any, fine_grad: Any) -> Any:
    """What all of a ray's samples add to the loss, to first order."""
    effect = total(coarse_grad * load(traces.features, ray * FEATURES, COARSE_WIDTH))
    return effect + total(
        fine_grad * load(traces.features, ray * FEATURES + at.OPACITY, FINE_WIDTH)
    )


@jitable
def coarse_effects(grid: Grid, brick: int, grad: Any) -> Any:
    """What each of a brick's corners would add to the loss at full weight."""
    effects = zeros(8)
    for corner in range(8):
        values = load(grid.coarse, coarse_row(grid, brick, corner) * COARSE_WIDTH, COARSE_WIDTH)
        effects = with_lane(effects, corner, total(values * grad))
    return effects


@accesses(lambda grid, rays, uniforms, traces, *_: 240 * traces.samples.shape[1] + 50)
def backpropagate(
    ray: int,
    grid: Grid,
    rays: Array,
    uniforms: Array,
    traces: Traces,
    grads: Array,
    owned: Array,
    fine_gradient: Gradient,
    coarse_gradient: Gradient,
) -> None:
    """Turns the loss's gradient in a ray's features into gradients of the rows in `owned`.

    `owned` is laid out like a span, with its ends excluded. Threads that own different rows can
    visit all rays at once, lose no update, and add in an order that does not depend on timing.
    """
    fine_low, fine_end, coarse_low, coarse_end = owned[0], owned[1], owned[2], owned[3]
    if (traces.spans[ray, 1] < fine_low or traces.spans[ray, 0] >= fine_end) and (
        traces.spans[ray, 3] < coarse_low or traces.spans[ray, 2] >= coarse_end
    ):
        return
    origin, direction = triple(rays, ray, at.ORIGIN), triple(rays, ray, at.DIRECTION)
    coarse_grad = load(grads, ray * FEATURES, COARSE_WIDTH)
    fine_grad = load(grads, ray * FEATURES + at.OPACITY, FINE_WIDTH)
    behind = total_effect(ray, traces, coarse_grad, fine_grad)  # of the samples still to come

    target, strengths = (
        rays[ray, at.TRUE_DISTANCE],
        (uniforms[at.DEPTH_WEIGHT], uniforms[at.BEHIND_WEIGHT]),
    )
    if target < ZERO:
        target = traces.surface[ray]
        strength = uniforms[at.SPREAD_WEIGHT] if target >= ZERO else ZERO
        strengths = strength, strength
    goal = contract(grid.core, along(origin, direction, target))
    reach, smoothing = uniforms[at.REGULARISER_REACH], uniforms[at.SMOOTHING]
    samples, ray_columns = traces.samples, traces.samples.shape[1] * SAMPLE_COLUMNS
    record = ray * ray_columns
    end, previous = record + traces.counts[ray] * SAMPLE_COLUMNS, i32(-1)
    for each in range(record, end, SAMPLE_COLUMNS):
        distance = item(samples, each + at.DISTANCE)
        point = contract(grid.core, along(origin, direction, distance))
        cost = _surface_regulariser(point, goal, distance < target, strengths, reach)
        behind += item(samples, each + at.WEIGHT) * cost
        if has_prefetch():
            prefetch(samples, each + ray_columns)
            brick = i32(item(samples, each + at.BRICK_ID))
            prefetch_cell(grid, first_corner(brick, cell_of(point)), fine_gradient.values)
            if brick != previous:
                prefetch_brick(grid, brick, coarse_gradient.values)
                prefetch_brick(grid, brick, grid.coarse)
            previous = brick

    transmittance = ONE
    while record < end:
        # Samples in one brick share their coarse rows, which are read and written once for all.
        brick = i32(item(samples, record + at.BRICK_ID))
        effects, shares = coarse_effects(grid, brick, coarse_grad), zeros(8)
        while record < end and i32(item(samples, record + at.BRICK_ID)) == brick:
            fine, weight = load(samples, record, FINE_WIDTH), item(samples, record + at.WEIGHT)
            distance = item(samples, record + at.DISTANCE)
            point = contract(grid.core, along(origin, direction, distance))
            closeness = weights_at(fraction(point, PER_BRICK))
            shares += closeness * weight
            effect = total(closeness * effects) + total(with_lane(fine, 0, ONE) * fine_grad)
            effect += _surface_regulariser(point, goal, distance < target, strengths, reach)
            behind -= weight * effect
            stiffness = smoothing * transmittance
            transmittance -= weight
            density_grad = lane(fine, 0) * (transmittance * effect - behind)
            grad = with_lane(fine_grad * weight, 0, density_grad)
            first, weights = first_corner(brick, cell_of(point)), weights_at(fraction(point, ONE))
            for corner in range(8):
                row = corner_row(grid, first, corner)
                if fine_low <= row < fine_end:
                    own = grad
                    if smoothing > ZERO:  # from the variance of the corners' log-densities
                        excess = item(grid.fine, row * FINE_WIDTH)
                        excess -= item(samples, record + at.LOG_DENSITY)
                        own = with_lane(grad, 0, density_grad + excess * stiffness)
                    deposit(fine_gradient, row * FINE_WIDTH, own * lane(weights, corner))
            record += SAMPLE_COLUMNS
        for corner in range(8):
            row = coarse_row(grid, brick, corner)
            if coarse_low <= row < coarse_end:
                deposit(coarse_gradient, row * COARSE_WIDTH, coarse_grad * lane(shares, corner))
