"""The backward warp: each pixel's point is looked up in the source views."""

from __future__ import annotations

from typing import Any

from ....compute import lanes
from ....compute.jit import HALF, ONE, ZERO, Array, Point, f32, jitable
from ....compute.workload import accesses
from .edges import EDGE_BEND, bend_at, extremes
from .filling import MIXED, write_pixel
from .projection import clamp, offset_from, pixel_width, project, ray_of, tolerance, unsigned
from .rasterising import within
from .tables import FADE, TRUST, WEIGHT, Blend, Canvas, Chosen
from .texture_lookup import colour_at, compare_depth
from .view_weights import in_frame, likeness, normalised

_NEGLIGIBLE = f32(0.02)  # of the weight so far; it is subtracted, so that nothing jumps
_BEHIND_RADIUS_PX = 2

# A sample beside a depth edge mixes two surfaces. That suits an outline, and stains anything else.
_EDGE_SAMPLE_WEIGHT = f32(0.1)
_HIDING = f32(3)  # away from outlines, a third of the samples in the way hide a point
_WELL_SEEN = f32(0.6)
# A view speaks for a point if this share of its samples agree, and never gets less than a little.
_ENOUGH_AGREEMENT, _LEAST_SAY = f32(0.4), f32(0.1)


@jitable
def _gather(
    chosen: Chosen, blend: Blend, target: Array, ray: tuple[Point, Point], inverse_depth: Any,
    outline: Any,
) -> tuple[Any, Any, Any, Any]:  # fmt: skip
    """What the views say of one point: its premultiplied colour, the share of their weight which
    that holds, the share that is left to whatever lies behind, and how well any of them sees it."""
    (origin, step), cameras = ray, chosen.cameras
    direction, footprint = normalised(step), pixel_width(target, 0, inverse_depth) / inverse_depth
    colour, total, kept, past, best = lanes.zeros(4), ZERO, ZERO, ZERO, ZERO
    for index in range(len(cameras)):
        view = unsigned(index)
        offset = offset_from(cameras, view, origin, step, inverse_depth)
        seen = project(cameras, view, offset, inverse_depth)
        weight = in_frame(cameras, view, seen)
        if weight == ZERO:
            continue
        if blend.by_pixel and inverse_depth > ZERO:
            weight *= likeness(cameras, view, offset, seen[2], direction, footprint)
            weight *= chosen.weights[view, FADE]
        else:
            weight *= chosen.weights[view, WEIGHT]
        if weight <= _NEGLIGIBLE * total:
            continue
        hidden, beyond, empty, edge = compare_depth(chosen, view, seen)
        doubt = ONE - chosen.weights[view, TRUST]
        visible = clamp(ONE - hidden * doubt * (ONE if outline else _HIDING))
        weight *= visible * visible * (ONE if outline else ONE - edge * (ONE - _EDGE_SAMPLE_WEIGHT))
        weight -= _NEGLIGIBLE * total
        if weight <= ZERO or visible < _NEGLIGIBLE:
            continue
        sample = colour_at(chosen, view, seen)
        clearness = clamp(ONE - lanes.lane(sample, 3))
        # Seeing through a point rules it out, while seeing something there may be chance.
        weight *= ONE + clearness + HALF * beyond
        # Against a transparent background, alpha says exactly how much of the point is there.
        cut_out = clamp(empty / _ENOUGH_AGREEMENT) if blend.clear else ZERO
        absent = clamp(ONE - (ONE - hidden - beyond) / _ENOUGH_AGREEMENT - cut_out) * doubt
        say = weight * max(ONE - absent, _LEAST_SAY)
        colour += sample * say
        kept += say
        past += weight - say + say * doubt * cut_out * clearness
        total += weight
        best = max(best, visible)
    if total == ZERO:
        return colour, ZERO, ONE, ZERO
    seen_well = clamp(best / _WELL_SEEN)
    return colour * (ONE / total), kept / total, past / total, seen_well * seen_well


@jitable
def _finish(canvas: Canvas, x: int, y: int, colour: Any, unseen: Any, outline: Any) -> None:
    if unseen > MIXED:
        canvas.unseen[y, x] = unseen
        lanes.store(canvas.rgba, 4 * (y * canvas.depth.shape[1] + x), colour)
    else:
        canvas.unseen[y, x] = MIXED if outline else ZERO
        write_pixel(canvas, x, y, colour * (ONE / (ONE - unseen)))


@accesses(lambda chosen, *_: 200 * len(chosen.cameras) + 300)
def blend_pixel(
    pixel: int, chosen: Chosen, blend: Blend, target: Array, box: Array, surface: Array,
    canvas: Canvas,
) -> None:  # fmt: skip
    """At a depth edge a pixel has two points, and the views vote on how much of each shows."""
    y, x = divmod(pixel, surface.shape[1])
    own = front = shown = surface[y, x]
    jump = EDGE_BEND * tolerance(target, 0, own)
    outline = bend_at(surface, x, y) > jump
    if own == ZERO and not outline and blend.backdrop == ZERO:
        return
    ray = ray_of(target, 0, f32(x) + HALF, f32(y) + HALF)
    if outline:
        farthest, nearest = extremes(surface, x, y, 1)
        if nearest - own > own - farthest and within(box, ray[0], ray[1], nearest):
            front = nearest

    see_through = blend.clear or blend.backdrop == ZERO
    colour, inverse_depth, share, unseen = lanes.zeros(4), front, ONE, ZERO
    for layer in range(2):  # a loop, so that `_gather` is compiled once
        found, kept, past, sure = lanes.zeros(4), ZERO, ONE, ZERO
        if inverse_depth > ZERO or blend.backdrop > ZERO:
            at_edge = outline and layer == 0
            found, kept, past, sure = _gather(chosen, blend, target, ray, inverse_depth, at_edge)
        if inverse_depth == ZERO and see_through:
            found, kept, past, sure = found * blend.backdrop, ONE, ZERO, ONE
        if (
            inverse_depth != own and layer == 0
        ):  # a neighbour's point: in doubt, the pixel's own shows
            colour, inverse_depth, share = found * sure, own, ONE - sure * (ONE - past)
        else:
            unseen, share = unseen + share * (ONE - sure), share * sure
            behind = own
            if layer == 0 and past > ZERO:
                behind = extremes(surface, x, y, _BEHIND_RADIUS_PX)[0]
            if own - behind <= jump:  # there is nothing more to look at
                colour += found * (share / kept if kept > ZERO else ZERO)
                break
            colour, inverse_depth, share = found * share, behind, past * share
            shown = behind if share > HALF else own
        if share == ZERO:
            break
    _finish(canvas, x, y, colour, unseen, outline)
    shown = front if shown == ZERO and see_through else shown
    if shown > ZERO and lanes.lane(colour, 3) + unseen >= HALF:
        canvas.depth[y, x] = ONE / shown
