"""Interpolation in four dimensions: between views, and between the pixels of each."""

from __future__ import annotations

from typing import Any

from ..lanes import load, store, zeros
from ..layout import ONE, ZERO, Array
from ..workload import accesses
from .crossing import STAND_INS, Canvas, Lattice, ray_of, seen_by
from .texels import folded, sample, taps_at, u32


@accesses(16 * (30 * STAND_INS + 5) + 200)
def gather_rays(
    pixel: int, canvas: Canvas, lattice: Lattice, texels: Array, inverse_depth: Any, weights: Array
) -> None:
    """Adds the captured rays that meet the pixel's ray on the focal plane."""
    y, x = divmod(pixel, canvas.depth.shape[1])
    ray, depth = ray_of(canvas, lattice, x, y), ONE / inverse_depth
    if not ray.near < depth < ray.far:
        return
    left, across = taps_at(ray.column)
    top, down = taps_at(ray.row)
    rows, columns = lattice.shares.shape
    sums, total = zeros(16), ZERO
    for j in range(4):
        if weights[down, 4 * j] == ZERO:
            continue
        row = u32(min(max(top + j, 0), rows - 1))
        for i in range(4):
            if weights[across, 4 * i] == ZERO:
                continue
            column = u32(min(max(left + i, 0), columns - 1))
            weight = weights[down, 4 * j] * weights[across, 4 * i] * lattice.shares[row, column]
            for stand_in in range(STAND_INS):
                view = lattice.views[row, column, stand_in]
                if view < 0:
                    break
                u, v, inside = seen_by(lattice, view, ray, inverse_depth)
                if inside and lattice.slots[view] >= 0:
                    sums += sample(texels, lattice.slots[view], u, v, weights) * weight
                    total += weight
    store(canvas.sums, 4 * pixel, load(canvas.sums, 4 * pixel, 4) + folded(sums))
    canvas.weights[y, x] += total
    canvas.depth[y, x] = (depth - ray.start) * ray.planar
