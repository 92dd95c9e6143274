"""How the loss changes when a ray's camera moves or turns."""

from __future__ import annotations

from typing import Any

from ....compute.contraction import contract
from ....compute.jit import BRICK, ONE, ZERO, Array, Point, along, i32, jitable, triple
from ....compute.lanes import lane, load, total, with_lane, zeros
from ....compute.workload import accesses
from . import layout as at
from .backpropagation import coarse_effects, total_effect
from .interpolation import cell_of, corner_row, first_corner, weights_at, within
from .layout import COARSE_WIDTH, FEATURES, FINE_WIDTH, Grid, Traces


@jitable
def _effect(grid: Grid, cell: Point, place: Point, fine: Any, coarse: Any) -> Any:
    """Blends the effects of a cell's corners and of its brick's."""
    point = contract(grid.core, place)
    in_cell, in_brick = within(point, cell, 1), within(point, cell, BRICK)
    return total(weights_at(in_cell) * fine + weights_at(in_brick) * coarse)


@accesses(lambda grid, rays, traces, *_: 40 * traces.samples.shape[1] + 50)
def pose_backward(
    ray: int, grid: Grid, rays: Array, traces: Traces, grads: Array, camera_grads: Array
) -> None:
    """Of the images' error alone: the surface regulariser is one-sided, and would drag cameras.

    Within a cell the field is linear along each axis, so a difference gives its gradient exactly.
    """
    origin, direction = triple(rays, ray, at.ORIGIN), triple(rays, ray, at.DIRECTION)
    coarse_grad = load(grads, ray * FEATURES, COARSE_WIDTH)
    fine_grad = load(grads, ray * FEATURES + at.OPACITY, FINE_WIDTH)
    force = moment = (ZERO, ZERO, ZERO)
    transmittance, behind = ONE, total_effect(ray, traces, coarse_grad, fine_grad)
    effects, previous = zeros(8), i32(-1)
    for sample in range(traces.counts[ray]):
        distance = traces.samples[ray, sample, at.DISTANCE]
        weight = traces.samples[ray, sample, at.WEIGHT]
        transmittance -= weight
        x, y, z = place = along(origin, direction, distance)
        brick = i32(traces.samples[ray, sample, at.BRICK_ID])
        point = contract(grid.core, place)
        cell = cell_of(point)
        if brick != previous:
            effects, previous = coarse_effects(grid, brick, coarse_grad), brick
        offset = (ray * traces.samples.shape[1] + sample) * at.SAMPLE_COLUMNS
        record = load(traces.samples, offset, FINE_WIDTH)
        effect = total(weights_at(within(point, cell, BRICK)) * effects)
        effect += total(with_lane(record, 0, ONE) * fine_grad)
        behind -= weight * effect
        density_grad = lane(record, 0) * (transmittance * effect - behind)
        row_grad = with_lane(fine_grad * weight, 0, density_grad)
        fine, coarse = zeros(8), effects * weight
        for corner in range(8):
            row = corner_row(grid, first_corner(brick, cell), corner)
            values = load(grid.fine, row * FINE_WIDTH, FINE_WIDTH)
            fine = with_lane(fine, corner, total(values * row_grad))
        here = _effect(grid, cell, place, fine, coarse)
        grad = (
            _effect(grid, cell, (x + ONE, y, z), fine, coarse) - here,
            _effect(grid, cell, (x, y + ONE, z), fine, coarse) - here,
            _effect(grid, cell, (x, y, z + ONE), fine, coarse) - here,
        )
        force = along(force, grad, ONE)
        moment = along(moment, grad, distance + rays[ray, at.OFFSET])
    for axis in range(3):
        after, last = (axis + 1) % 3, (axis + 2) % 3
        torque = direction[after] * moment[last] - direction[last] * moment[after]
        camera_grads[ray, at.SHIFT + axis], camera_grads[ray, at.TURN + axis] = (
            force[axis],
            torque,
        )
