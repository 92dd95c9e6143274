"""How the loss changes when a ray's camera moves or turns."""

from __future__ import annotations

from typing import Any

from . import layout as at
from .contraction import contract
from .interpolation import Point, along, blend_coarse, blend_fine, cell_of, triple
from .lanes import lane, load, total, with_lane
from .layout import COARSE_WIDTH, FEATURES, FINE_WIDTH, ONE, ZERO, Array, Grid, Traces, i32, jitable
from .marching import total_effect


@jitable
def _effect(grid: Grid, brick: int, cell: Point, place: Point, fine: Any, coarse: Any) -> Any:
    point = contract(grid.core, place)
    effect = total(blend_fine(grid, brick, point, cell) * fine)
    return effect + total(blend_coarse(grid, brick, point, cell) * coarse)


def pose_slopes(
    ray: int, grid: Grid, rays: Array, traces: Traces, slopes: Array, camera_slopes: Array
) -> None:
    """Of the images' error alone: the pull to the surface is one-sided, and would drag cameras.

    Within a cell the field is linear along each axis, so a difference gives its slope exactly.
    """
    origin, direction = triple(rays, ray, at.ORIGIN), triple(rays, ray, at.DIRECTION)
    coarse_slope = load(slopes, ray * FEATURES, COARSE_WIDTH)
    fine_slope = load(slopes, ray * FEATURES + at.OPACITY, FINE_WIDTH)
    force = moment = (ZERO, ZERO, ZERO)
    transmittance, behind = ONE, total_effect(ray, traces, coarse_slope, fine_slope)
    for sample in range(traces.counts[ray]):
        distance = traces.samples[ray, sample, at.DISTANCE]
        weight = transmittance * traces.samples[ray, sample, at.ALPHA]
        transmittance -= weight
        x, y, z = place = along(origin, direction, distance)
        brick = i32(traces.samples[ray, sample, at.BRICK_ID])
        cell = cell_of(contract(grid.core, place))
        record = load(
            traces.samples, (ray * traces.samples.shape[1] + sample) * at.SAMPLE_COLUMNS, FINE_WIDTH
        )
        effect = total(blend_coarse(grid, brick, contract(grid.core, place), cell) * coarse_slope)
        effect += total(with_lane(record, 0, ONE) * fine_slope)
        behind -= weight * effect
        density_slope = lane(record, 0) * (transmittance * effect - behind)
        coarse, fine = coarse_slope * weight, with_lane(fine_slope * weight, 0, density_slope)
        here = _effect(grid, brick, cell, place, fine, coarse)
        slope = (
            _effect(grid, brick, cell, (x + ONE, y, z), fine, coarse) - here,
            _effect(grid, brick, cell, (x, y + ONE, z), fine, coarse) - here,
            _effect(grid, brick, cell, (x, y, z + ONE), fine, coarse) - here,
        )
        force = along(force, slope, ONE)
        moment = along(moment, slope, distance + rays[ray, at.OFFSET])
    for axis in range(3):
        after, last = (axis + 1) % 3, (axis + 2) % 3
        torque = direction[after] * moment[last] - direction[last] * moment[after]
        camera_slopes[ray, at.SHIFT + axis], camera_slopes[ray, at.TURN + axis] = (
            force[axis],
            torque,
        )
