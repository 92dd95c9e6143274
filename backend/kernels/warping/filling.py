"""Pixels that no source view sees."""

from __future__ import annotations

from .. import lanes
from ..layout import ONE, ZERO, Array, f32

_DIRECTIONS = ((1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1))


def fill_hole(hole: int, holes: Array, rgba: Array, depth: Array, filled: Array) -> None:
    """Averages the first seen pixels in eight directions. What an occluder uncovers belongs to
    the background, so far ones count for much more. `filled` gets RGBA and depth."""
    height, width = depth.shape
    colour, total, sum_of_depths, total_with_depth = lanes.zeros(4), ZERO, ZERO, ZERO
    unit = ZERO
    for across, down in _DIRECTIONS:
        reach, x, y = 1, holes[hole, 1] + across, holes[hole, 0] + down
        while 0 <= x < width and 0 <= y < height and rgba[y, x, 3] < ZERO:
            reach += 1 + (reach >> 2)
            x, y = holes[hole, 1] + across * reach, holes[hole, 0] + down * reach
        if not (0 <= x < width and 0 <= y < height):
            continue
        unit = unit if unit > ZERO else depth[y, x]
        far = depth[y, x] / unit if depth[y, x] > ZERO else ONE
        far *= far
        weight = far * far / f32(reach)
        pixel = lanes.load(rgba, 4 * (y * width + x), 4)
        colour += lanes.with_lane(pixel, 3, ONE) * (weight * lanes.lane(pixel, 3))
        total += weight
        if depth[y, x] > ZERO:
            sum_of_depths += weight * depth[y, x]
            total_with_depth += weight
    alpha = lanes.lane(colour, 3)
    if alpha > ZERO:
        for channel in range(3):
            filled[hole, channel] = min(lanes.lane(colour, channel) / alpha, ONE)
        filled[hole, 3] = min(alpha / total, ONE)
        if total_with_depth + total_with_depth > total:
            filled[hole, 4] = sum_of_depths / total_with_depth
