"""Volume rendering of the grid along rays."""

from __future__ import annotations

import math
from typing import Any

from ....compute.contraction import advance, locate
from ....compute.jit import (
    BRICK,
    HALF,
    ONE,
    ZERO,
    Array,
    Point,
    exp,
    f32,
    i32,
    jitable,
    reciprocal,
    triple,
)
from ....compute.lanes import floor, has_prefetch, item, lane, prefetch, store, with_lane, zeros
from ....compute.slots import slot_count, slots
from ....compute.workload import accesses
from . import layout as at
from .interpolation import (
    PER_BRICK,
    blend_brick,
    blend_cell,
    brick_at,
    cell_of,
    coarse_row,
    corner_row,
    first_corner,
    fraction,
    place_in_brick,
    prefetch_brick,
    prefetch_cell,
    weights_at,
)
from .layout import BRICK_SIDE, COARSE_WIDTH, FEATURES, FINE_WIDTH, SAMPLE_COLUMNS, Grid, Traces

MAX_LOG_DENSITY = f32(3.5)
SEEN_WEIGHT = f32(0.01)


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


def cells_along(grid: Grid) -> float:
    """The longest way through the grid. In a contracted one, rays bend and take shorter steps."""
    return BRICK * math.hypot(*grid.bricks.shape) * (2 if grid.core[0] else 1)


@jitable
def _gather(
    grid: Grid, origin: Point, direction: Point, inverse: Point, ahead: Any, length: Any,
    step: Any, samples: Any,
) -> tuple[int, Any]:  # fmt: skip
    """Fills slots with the next samples that lie in a cell. Returns how many, and where to go on.

    They end at a gap, since the ray may not get past it.
    """
    points, distances, stretches, bricks, firsts, cells = samples
    count = 0
    while ahead < length and count < slot_count():
        point, heading, stretch = locate(grid.core, origin, direction, ahead)
        cell = cell_of(point)
        brick = brick_at(grid, cell)
        if brick < 0:
            if count > 0:
                break
            if stretch == ONE:
                free = _free_distance(point, cell, inverse, -f32(brick))
            else:
                free = _free_distance(point, cell, reciprocal(heading), -f32(brick))
            if grid.core[0] > ZERO:  # the ray bends, so it trusts only a part
                free = min(free, HALF * f32(BRICK) * (ONE - f32(brick)))
            ahead += advance(grid.core, (ONE + floor(max(free, ZERO) / step)) * step, stretch)
            continue
        points[count], distances[count], stretches[count] = point, ahead, stretch
        first = first_corner(brick, cell)
        prefetch(grid.fine_rows, first)
        prefetch(grid.fine_rows, first + BRICK_SIDE * (BRICK_SIDE + 1) + 1)
        prefetch(grid.coarse_rows, brick * 8)
        place = brick * BRICK**3 + place_in_brick(cell, BRICK)
        bricks[count], firsts[count], cells[count] = brick, first, place
        count += int(item(grid.cells, place) != at.EMPTY)  # a branch would wait for memory
        ahead += advance(grid.core, step, stretch)
    return count, ahead


# Every step may blend fine rows. Those that also blend coarse ones soon make the ray opaque.
@accesses(lambda grid, *_: 18 * cells_along(grid) + 4000)
def march(ray: int, grid: Grid, rays: Array, uniforms: Array, traces: Traces) -> None:
    """Composites one ray front to back, skipping empty space and stopping once it is opaque."""
    origin, direction = triple(rays, ray, at.ORIGIN), triple(rays, ray, at.DIRECTION)
    inverse, length = reciprocal(direction), rays[ray, at.LENGTH]
    step, faintest, opaque = uniforms[at.STEP], uniforms[at.FAINTEST], uniforms[at.OPAQUE]
    capacity = traces.samples.shape[1]
    samples = slots(origin), slots(ZERO), slots(ZERO), slots(i32(0)), slots(0), slots(0)
    points, distances, stretches, bricks, firsts, cells = samples
    values, log_densities = slots(zeros(FINE_WIDTH)), slots(ZERO)
    depths, alphas = slots(ZERO), slots(ZERO)  # optical depths
    for slot in range(slot_count()):
        log_densities[slot] = ZERO
    coarse_sum, fine_sum = zeros(COARSE_WIDTH), zeros(FINE_WIDTH)
    # Samples in one brick share their coarse rows, which are read once for all.
    brick, shares = i32(-1), zeros(8)
    transmittance, ahead, count = ONE, ZERO, 0
    # Moments are about the first sample, or float32 would lose the spread of a far surface.
    first, mean, square = ZERO, ZERO, ZERO
    halfway = ZERO, ZERO, ZERO, ZERO  # the sample in which half the light has been stopped
    fine_low = coarse_low = i32(2**31 - 1)
    fine_high = coarse_high = i32(-1)
    while ahead < length:
        found, ahead = _gather(grid, origin, direction, inverse, ahead, length, step, samples)
        if has_prefetch() and capacity > 0:  # in a frame, the last ray has fetched most rows
            previous = brick
            for slot in range(found):
                prefetch_cell(grid, firsts[slot], grid.fine)
                if bricks[slot] != previous:
                    previous = bricks[slot]
                    prefetch_brick(grid, previous, grid.coarse)
        for slot in range(found):
            values[slot] = fine = blend_cell(grid, firsts[slot], fraction(points[slot], ONE))
            log_densities[slot] = lane(fine, 0)
        for slot in range(slot_count()):  # all, so that it becomes SIMD
            depths[slot] = exp(min(max(log_densities[slot], faintest), MAX_LOG_DENSITY)) * step
            alphas[slot] = ONE - exp(-depths[slot])
        for slot in range(found):
            if not log_densities[slot] > faintest:
                continue
            fine, distance = values[slot], distances[slot]
            last = transmittance * (ONE - alphas[slot]) < opaque
            alpha = ONE if last else alphas[slot]  # so that the ray ends fully opaque
            weight = transmittance * alpha
            fine_sum += with_lane(fine, 0, ONE) * weight
            if bricks[slot] != brick:
                if brick >= 0:
                    coarse_sum += blend_brick(grid, brick, shares)
                brick, shares = bricks[slot], zeros(8)
            shares += weights_at(fraction(points[slot], PER_BRICK)) * weight
            first = distance if transmittance == ONE else first
            mean += weight * (distance - first)
            square += weight * (distance - first) * (distance - first)
            if transmittance > HALF:
                halfway = transmittance, depths[slot], distance, stretches[slot]
            if count < capacity:
                if weight > SEEN_WEIGHT and item(grid.cells, cells[slot]) != at.SEEN:
                    grid.cells[brick, cells[slot] % BRICK**3] = at.SEEN
                record = (ray * capacity + count) * SAMPLE_COLUMNS
                store(traces.samples, record, with_lane(fine, 0, ZERO if last else depths[slot]))
                rest = with_lane(with_lane(zeros(4), 0, distance), 1, f32(brick))
                rest = with_lane(with_lane(rest, 2, weight), 3, lane(fine, 0))
                store(traces.samples, record + FINE_WIDTH, rest)
                count += 1
                fine_low = min(fine_low, corner_row(grid, firsts[slot], 0))
                fine_high = max(fine_high, corner_row(grid, firsts[slot], 7))
                coarse_low = min(coarse_low, coarse_row(grid, brick, 0))
                coarse_high = max(coarse_high, coarse_row(grid, brick, 7))
            transmittance -= weight
            if last:
                ahead = length
                break
    if brick >= 0:
        coarse_sum += blend_brick(grid, brick, shares)
    store(traces.features, ray * FEATURES, coarse_sum)
    store(traces.features, ray * FEATURES + at.OPACITY, fine_sum)
    surface = -ONE
    if transmittance <= HALF:
        before, optical_depth, distance, stretch = halfway
        inside = math.log(before + before) / optical_depth
        surface = max(distance + (inside - HALF) * step * stretch, ZERO)
    traces.surface[ray], traces.counts[ray] = surface, count
    scale = ONE / max(lane(fine_sum, 0), f32(1e-12))
    traces.spread[ray] = math.sqrt(max((square - mean * mean * scale) * scale, ZERO))
    traces.spans[ray, 0], traces.spans[ray, 1] = fine_low, fine_high
    traces.spans[ray, 2], traces.spans[ray, 3] = coarse_low, coarse_high
