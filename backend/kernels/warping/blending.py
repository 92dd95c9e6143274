"""The backward warp: each pixel's point is looked up in the source views."""

from __future__ import annotations

from typing import Any

from .. import lanes
from ..interpolation import Point
from ..layout import HALF, ONE, ZERO, Array, f32, jitable
from .drawing import within
from .meshing import EDGE_BEND, bend_at
from .projection import clamp, offset_from, pixel_width, project, ray_of, tolerance, unsigned
from .sampling import colour_at, compare_depth
from .tables import FADE, TRUST, UNSEEN, WEIGHT, Blend, Chosen
from .weighing import in_frame, likeness, normalised

_NEGLIGIBLE = f32(0.02)
_EDGE_ON_EDGE = f32(4)
_EDGE_ON_SURFACE = f32(0.1)
_SUPPORT = f32(4)
_BEHIND_RADIUS_PX = 2


@jitable
def _gather(
    chosen: Chosen,
    blend: Blend,
    target: Array,
    ray: tuple[Point, Point],
    nearness: Any,
    outline: Any,
) -> tuple[Any, Any, Any]:
    """The premultiplied colour of one point, the share of the views that see past it, and the
    total weight, which is 0 if no view sees it."""
    (origin, step), cameras = ray, chosen.cameras
    direction, footprint = normalised(step), pixel_width(target, 0, nearness) / nearness
    edge_factor = _EDGE_ON_EDGE if outline else _EDGE_ON_SURFACE
    colour, total, kept, past = lanes.zeros(4), ZERO, ZERO, ZERO
    for index in range(len(cameras)):
        view = unsigned(index)
        offset = offset_from(cameras, view, origin, step, nearness)
        seen = project(cameras, view, offset, nearness)
        weight = in_frame(cameras, view, seen)
        if weight == ZERO:
            continue
        if blend.by_pixel and nearness > ZERO:
            weight *= likeness(cameras, view, offset, seen[2], direction, footprint)
            weight *= chosen.weights[view, FADE]
        else:
            weight *= chosen.weights[view, WEIGHT]
        if weight * max(edge_factor, ONE) <= _NEGLIGIBLE * total:
            continue
        hidden, beyond, empty, edge = compare_depth(chosen, view, seen)
        doubt = ONE - chosen.weights[view, TRUST]
        visible = ONE - hidden * doubt
        weight *= visible * visible * (ONE + edge * (edge_factor - ONE))
        weight -= _NEGLIGIBLE * total
        if weight <= ZERO or visible < _NEGLIGIBLE:
            continue
        sample = colour_at(chosen, view, seen)
        # Against a transparent background, alpha says exactly how much of the point is there.
        cut_out = empty if blend.clear else ZERO
        absent = clamp(ONE - _SUPPORT * (ONE - hidden - beyond) - _SUPPORT * cut_out) * doubt
        share = weight * max(ONE - absent, _NEGLIGIBLE)
        colour += sample * share
        kept += share
        past += weight - share
        past += share * doubt * clamp(_SUPPORT * cut_out) * clamp(ONE - lanes.lane(sample, 3))
        total += weight
    if total == ZERO:
        return colour, ZERO, ZERO, ZERO
    return colour * (ONE / total), kept / total, past / total, total


@jitable
def _extremes(surface: Array, x: int, y: int, radius: int) -> tuple[Any, Any]:
    """The farthest and the nearest around a pixel."""
    height, width = surface.shape
    farthest = nearest = surface[y, x]
    for row in range(max(y - radius, 0), min(y + radius + 1, height)):
        for column in range(max(x - radius, 0), min(x + radius + 1, width)):
            value = surface[unsigned(row), unsigned(column)]
            farthest, nearest = min(farthest, value), max(nearest, value)
    return farthest, nearest


def blend_pixel(
    pixel: int, chosen: Chosen, blend: Blend, target: Array, box: Array, surface: Array,
    rgba: Array, depth: Array,
) -> None:  # fmt: skip
    """At a depth edge the pixel has two points, and the views vote on how much of each shows."""
    y, x = divmod(pixel, surface.shape[1])
    own = front = back = surface[y, x]
    jump = EDGE_BEND * tolerance(target, 0, own)
    outline = bend_at(surface, x, y) > jump
    if own == ZERO and not outline and blend.backdrop == ZERO:
        return
    ray = ray_of(target, 0, f32(x) + HALF, f32(y) + HALF)
    if outline:
        farthest, nearest = _extremes(surface, x, y, 1)
        if nearest - own > own - farthest and within(box, ray[0], ray[1], nearest):
            front = nearest

    colour, nearness, remaining, covered, shown = lanes.zeros(4), front, ONE, ZERO, own
    for layer in range(2):
        if nearness == ZERO and blend.backdrop == ZERO:
            covered = ONE
            break
        found, kept, past, total = _gather(
            chosen, blend, target, ray, nearness, outline and layer == 0
        )
        if nearness == ZERO and blend.clear:
            found, kept, total = found * blend.backdrop, ONE, ONE
        if total == ZERO:
            past = ONE
        elif layer == 0:
            colour, covered = found, kept
        else:
            colour += found * (remaining / kept)
            covered = min(covered + remaining, ONE)
        if layer == 1 or past <= ZERO:
            break
        if front == own:
            back = _extremes(surface, x, y, _BEHIND_RADIUS_PX)[0]
            if own - back <= jump or total == ZERO:
                break
            shown = back if past > HALF else own
        nearness, remaining = back, past

    alpha = lanes.lane(colour, 3)
    if covered == ZERO:
        rgba[y, x, 3] = f32(UNSEEN)
    elif alpha > f32(0.5 / 255) * covered:
        lanes.store(rgba, 4 * pixel, colour * (ONE / alpha))
        for channel in range(3):
            rgba[y, x, channel] = clamp(rgba[y, x, channel])
        rgba[y, x, 3] = clamp(alpha / covered)
    if shown == ZERO and blend.clear:
        shown = front
    if shown > ZERO and alpha >= HALF * covered:
        depth[y, x] = ONE / shown
