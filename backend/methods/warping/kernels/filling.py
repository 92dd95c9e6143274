"""Finishes pixels, and invents the parts of them that no source view sees."""

from __future__ import annotations

from typing import Any

from ....compute import lanes
from ....compute.jit import HALF, ONE, ZERO, Array, f32, jitable
from ....compute.workload import accesses
from .projection import clamp
from .tables import Canvas

MIXED = f32(0.001)  # as a pixel's unseen share: it is finished, but shows two surfaces

_DIRECTIONS = ((1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1))
_SKY_DEPTHS = f32(4)  # how far the sky counts as, beside the first surface that is found
_SQUARINGS, _LEAST_WEIGHT = 4, f32(1e-12)
_FAINTEST = f32(0.5 / 255)


@jitable
def write_pixel(canvas: Canvas, x: int, y: int, colour: Any) -> None:
    """From premultiplied colour to straight."""
    alpha = lanes.lane(colour, 3)
    straight = colour * (ONE / alpha if alpha > _FAINTEST else ZERO)
    for channel in range(3):
        canvas.rgba[y, x, channel] = clamp(lanes.lane(straight, channel))
    canvas.rgba[y, x, 3] = clamp(alpha) if alpha > _FAINTEST else ZERO


@accesses(400)
def fill_hole(hole: int, holes: Array, canvas: Canvas) -> None:
    """Averages the first plain pixels in eight directions, which no other item writes to.

    What an occluder uncovers belongs to the background, so far ones count for much more.
    """
    (height, width), row, column = canvas.depth.shape, holes[hole, 0], holes[hole, 1]
    guess, total, unit = lanes.zeros(4), ZERO, ZERO
    best_weight = best_depth = ZERO
    for across, down in _DIRECTIONS:
        reach, x, y = 1, column + across, row + down
        while 0 <= x < width and 0 <= y < height and canvas.unseen[y, x] > ZERO:
            reach += 1 + (reach >> 2)
            x, y = column + across * reach, row + down * reach
        if not (0 <= x < width and 0 <= y < height):
            continue
        depth, pixel = canvas.depth[y, x], lanes.load(canvas.rgba, 4 * (y * width + x), 4)
        unit = unit if unit > ZERO else depth
        far = depth / unit if depth > ZERO else _SKY_DEPTHS if lanes.lane(pixel, 3) > HALF else HALF
        weight = min(far, _SKY_DEPTHS)
        for _ in range(_SQUARINGS):
            weight *= weight
        weight = (weight + _LEAST_WEIGHT) / f32(reach)
        guess += lanes.with_lane(pixel, 3, ONE) * (weight * lanes.lane(pixel, 3))
        total += weight
        if weight > best_weight:
            best_weight, best_depth = weight, depth
    unseen = canvas.unseen[row, column]
    colour = lanes.load(canvas.rgba, 4 * (row * width + column), 4)
    if total > ZERO:
        colour += guess * (unseen / total)
    elif unseen < ONE:
        colour = colour * (ONE / (ONE - unseen))
    write_pixel(canvas, column, row, colour)
    if lanes.lane(colour, 3) < HALF:
        canvas.depth[row, column] = ZERO
    elif canvas.depth[row, column] == ZERO:
        canvas.depth[row, column] = best_depth
