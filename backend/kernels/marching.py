"""Volume rendering of the grid along rays, and its gradient."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from . import layout as at
from .contraction import advance, contract, locate
from .interpolation import (
    Point,
    along,
    blend_coarse,
    blend_fine,
    brick_at,
    cell_of,
    coarse_weights,
    exp,
    fine_row,
    fine_weights,
    place_in_brick,
    triple,
)
from .lanes import accumulate, has_prefetch, lane, load, prefetch, store, total, with_lane, zeros
from .layout import (
    BRICK,
    COARSE_WIDTH,
    FEATURES,
    FINE_WIDTH,
    HALF,
    LINE,
    ONE,
    SAMPLE_COLUMNS,
    ZERO,
    Array,
    Gradient,
    Grid,
    Traces,
    f32,
    i32,
    jitable,
)
from .lookahead import LOOKAHEAD_STEPS, look_ahead, prefetch_rows

MAX_LOG_DENSITY = f32(3.5)
SEEN_WEIGHT = f32(0.01)


@jitable
def reciprocal(direction: Point) -> Point:
    tiny = f32(1e-12)
    return (
        ONE / (direction[0] if abs(direction[0]) > tiny else tiny),
        ONE / (direction[1] if abs(direction[1]) > tiny else tiny),
        ONE / (direction[2] if abs(direction[2]) > tiny else tiny),
    )


@jitable
def _wall_distance(position: Any, cell: Any, inverse: Any, clearance: Any) -> Any:
    ahead = clearance if inverse > ZERO else ONE - clearance
    return (f32(cell & -BRICK) + ahead * f32(BRICK) - position) * inverse


@jitable
def _free_distance(point: Point, cell: Point, inverse: Point, clearance: Any) -> Any:
    """How far a ray runs in the empty cube around a brick `clearance` away from any other."""
    return min(
        _wall_distance(point[0], cell[0], inverse[0], clearance),
        _wall_distance(point[1], cell[1], inverse[1], clearance),
        _wall_distance(point[2], cell[2], inverse[2], clearance),
    )


def march(ray: int, grid: Grid, rays: Array, knobs: Array, traces: Traces) -> None:
    """Composites one ray front to back, skipping empty space and stopping once it is opaque."""
    origin, direction = triple(rays, ray, at.ORIGIN), triple(rays, ray, at.DIRECTION)
    inverse, length = reciprocal(direction), rays[ray, at.LENGTH]
    step, faintest, opaque = knobs[at.STEP], knobs[at.FAINTEST], knobs[at.OPAQUE]
    capacity = traces.samples.shape[1]
    coarse_sum, fine_sum = zeros(COARSE_WIDTH), zeros(FINE_WIDTH)
    transmittance, surface, ahead, count = ONE, -ONE, ZERO, 0
    # Moments are about the first sample, or float32 would lose the spread of a far surface.
    first, mean, square = ZERO, ZERO, ZERO
    # In a frame, all but a tile's first ray find their rows already in the cache.
    prefetched = ZERO if capacity > 0 or ray % at.TILE_PIXELS == 0 else length
    fine_low = coarse_low = i32(2**31 - 1)
    fine_high = coarse_high = i32(-1)
    while ahead < length:
        distance = ahead
        point, heading, stretch = locate(grid.core, origin, direction, distance)
        cell = cell_of(point)
        brick = brick_at(grid, cell)
        steps = ONE
        if brick < 0:
            if stretch == ONE:
                free = _free_distance(point, cell, inverse, -f32(brick))
            else:
                free = _free_distance(point, cell, reciprocal(heading), -f32(brick))
            if grid.core[0] > ZERO:  # the ray bends, so it trusts only a part
                free = min(free, HALF * f32(BRICK) * (ONE - f32(brick)))
            steps += f32(i32(free / step))
        ahead += advance(grid.core, steps * step, stretch)
        if brick < 0:
            continue
        if has_prefetch() and distance >= prefetched:
            look_ahead(grid, point, heading, step)
            prefetched = distance + (f32(LOOKAHEAD_STEPS) - HALF) * step * stretch
        place = place_in_brick(cell, BRICK)
        state = grid.cells[brick, place]
        if state == at.EMPTY:
            continue
        fine = blend_fine(grid, brick, point, cell)
        if not lane(fine, 0) > faintest:
            continue
        thickness = exp(min(lane(fine, 0), MAX_LOG_DENSITY)) * step
        alpha = ONE - exp(-thickness)
        last = transmittance * (ONE - alpha) < opaque
        alpha = ONE if last else alpha  # so that the ray ends fully opaque
        weight = transmittance * alpha
        fine_sum += with_lane(fine, 0, ONE) * weight
        coarse_sum += blend_coarse(grid, brick, point, cell) * weight
        first = distance if transmittance == ONE else first
        mean += weight * (distance - first)
        square += weight * (distance - first) * (distance - first)
        if transmittance - weight <= HALF < transmittance:
            inside = math.log(transmittance + transmittance) / thickness
            surface = max(distance + (inside - HALF) * step * stretch, ZERO)
        if count < capacity:
            if state != at.SEEN and weight > SEEN_WEIGHT:
                grid.cells[brick, place] = at.SEEN
            record = (ray * capacity + count) * SAMPLE_COLUMNS
            store(traces.samples, record, with_lane(fine, 0, ZERO if last else thickness))
            rest = with_lane(with_lane(with_lane(zeros(4), 0, distance), 1, f32(brick)), 2, alpha)
            store(traces.samples, record + FINE_WIDTH, rest)
            count += 1
            fine_low = min(fine_low, fine_row(grid, brick, cell, 0))
            fine_high = max(fine_high, fine_row(grid, brick, cell, 7))
            coarse_low = min(coarse_low, grid.coarse_rows[brick, 0])
            coarse_high = max(coarse_high, grid.coarse_rows[brick, 7])
        transmittance -= weight
        if last:
            break
    store(traces.features, ray * FEATURES, coarse_sum)
    store(traces.features, ray * FEATURES + at.OPACITY, fine_sum)
    traces.surface[ray], traces.counts[ray] = surface, count
    scale = ONE / max(lane(fine_sum, 0), f32(1e-12))
    traces.spread[ray] = math.sqrt(max((square - mean * mean * scale) * scale, ZERO))
    traces.spans[ray, 0], traces.spans[ray, 1] = fine_low, fine_high
    traces.spans[ray, 2], traces.spans[ray, 3] = coarse_low, coarse_high


@jitable
def _deposit(gradient: Gradient, offset: int, vector: Any) -> None:
    accumulate(gradient.values, offset, vector)
    gradient.touched[np.uint32(offset) // np.uint32(LINE)] = 1


@jitable
def _pull(point: Point, goal: Point, in_front: bool, strengths: tuple[Any, Any], reach: Any) -> Any:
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
def total_effect(ray: int, traces: Traces, coarse_slope: Any, fine_slope: Any) -> Any:
    """What all of a ray's samples add to the loss, to first order."""
    effect = total(coarse_slope * load(traces.features, ray * FEATURES, COARSE_WIDTH))
    return effect + total(
        fine_slope * load(traces.features, ray * FEATURES + at.OPACITY, FINE_WIDTH)
    )


@jitable
def coarse_effects(grid: Grid, brick: int, slope: Any) -> Any:
    """What each of a brick's corners would add to the loss at full weight."""
    effects = zeros(8)
    for corner in range(8):
        values = load(grid.coarse, grid.coarse_rows[brick, corner] * COARSE_WIDTH, COARSE_WIDTH)
        effects = with_lane(effects, corner, total(values * slope))
    return effects


def backpropagate(
    ray: int,
    grid: Grid,
    rays: Array,
    knobs: Array,
    traces: Traces,
    slopes: Array,
    owned: Array,
    fine_gradient: Gradient,
    coarse_gradient: Gradient,
) -> None:
    """Turns the loss's slope in a ray's features into gradients of the rows in `owned`.

    `owned` is laid out like a span, with its ends excluded. Threads that own different rows can
    visit all rays at once, lose no update, and add in an order that does not depend on timing.
    """
    fine_low, fine_end, coarse_low, coarse_end = owned[0], owned[1], owned[2], owned[3]
    if (traces.spans[ray, 1] < fine_low or traces.spans[ray, 0] >= fine_end) and (
        traces.spans[ray, 3] < coarse_low or traces.spans[ray, 2] >= coarse_end
    ):
        return
    origin, direction = triple(rays, ray, at.ORIGIN), triple(rays, ray, at.DIRECTION)
    coarse_slope = load(slopes, ray * FEATURES, COARSE_WIDTH)
    fine_slope = load(slopes, ray * FEATURES + at.OPACITY, FINE_WIDTH)
    behind = total_effect(ray, traces, coarse_slope, fine_slope)  # of the samples still to come

    target, strengths = rays[ray, at.TRUE_DISTANCE], (knobs[at.DEPTH_PULL], knobs[at.BEHIND_PULL])
    if target < ZERO:
        target = traces.surface[ray]
        strength = knobs[at.SPREAD_PULL] if target >= ZERO else ZERO
        strengths = strength, strength
    goal = contract(grid.core, along(origin, direction, target))
    reach, count, transmittance = knobs[at.PULL_REACH], traces.counts[ray], ONE
    previous = i32(-1)
    for sample in range(count):
        weight = transmittance * traces.samples[ray, sample, at.ALPHA]
        distance = traces.samples[ray, sample, at.DISTANCE]
        point = contract(grid.core, along(origin, direction, distance))
        behind += weight * _pull(point, goal, distance < target, strengths, reach)
        transmittance -= weight
        if has_prefetch():
            prefetch(
                traces.samples, ((ray + 1) * traces.samples.shape[1] + sample) * SAMPLE_COLUMNS
            )
            brick, cell = i32(traces.samples[ray, sample, at.BRICK_ID]), cell_of(point)
            prefetch_rows(
                grid, brick, cell, brick != previous, fine_gradient.values, coarse_gradient.values
            )
            if brick != previous:
                for corner in range(8):
                    prefetch(grid.coarse, grid.coarse_rows[brick, corner] * COARSE_WIDTH)
            previous = brick

    transmittance, sample = ONE, 0
    while sample < count:
        # Samples in one brick share their coarse rows, which are read and written once for all.
        brick = i32(traces.samples[ray, sample, at.BRICK_ID])
        effects, shares = coarse_effects(grid, brick, coarse_slope), zeros(8)
        while sample < count and i32(traces.samples[ray, sample, at.BRICK_ID]) == brick:
            record = (ray * traces.samples.shape[1] + sample) * SAMPLE_COLUMNS
            fine = load(traces.samples, record, FINE_WIDTH)
            distance = traces.samples[ray, sample, at.DISTANCE]
            weight = transmittance * traces.samples[ray, sample, at.ALPHA]
            point = contract(grid.core, along(origin, direction, distance))
            cell = cell_of(point)
            nearness = coarse_weights(point, cell)
            shares += nearness * weight
            effect = total(nearness * effects) + total(with_lane(fine, 0, ONE) * fine_slope)
            effect += _pull(point, goal, distance < target, strengths, reach)
            behind -= weight * effect
            transmittance -= weight
            density_slope = lane(fine, 0) * (transmittance * effect - behind)
            slope = with_lane(fine_slope * weight, 0, density_slope)
            weights = fine_weights(point, cell)
            for corner in range(8):
                row = fine_row(grid, brick, cell, corner)
                if fine_low <= row < fine_end:
                    _deposit(fine_gradient, row * FINE_WIDTH, slope * lane(weights, corner))
            sample += 1
        for corner in range(8):
            row = grid.coarse_rows[brick, corner]
            if coarse_low <= row < coarse_end:
                _deposit(coarse_gradient, row * COARSE_WIDTH, coarse_slope * lane(shares, corner))
