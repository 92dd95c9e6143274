"""How well a source view's ray stands in for the target's, occlusion apart."""

from __future__ import annotations

import math
from typing import Any

from ....compute.cameras import SIZE
from ....compute.jit import ONE, ZERO, Array, Point, along, dot, f32, jitable
from ....compute.workload import accesses
from .projection import axis_of, clamp, is_orthographic, offset_from, pixel_width, project, ray_of

_SMALLEST_ANGLE_SQUARED = f32(1e-10)  # well above float32's rounding
_FEATHER = f32(0.04)  # of an image's shorter side


@jitable
def normalised(vector: Point) -> Point:
    return along((ZERO, ZERO, ZERO), vector, ONE / f32(math.sqrt(dot(vector, vector))))


@jitable
def in_frame(cameras: Array, view: int, seen: Point) -> Any:
    """1 inside the image, falling to 0 at its border."""
    width, height = cameras[view, SIZE], cameras[view, SIZE + 1]
    margin = min(seen[0], width - seen[0], seen[1], height - seen[1])
    return clamp(margin / (_FEATHER * min(width, height))) if seen[2] >= ZERO else ZERO


@jitable
def likeness(
    cameras: Array, view: int, offset: Point, inverse_depth: Any, direction: Point, footprint: Any
) -> Any:
    """By angle and resolution. `footprint` is the width of the target's pixel at the point."""
    if is_orthographic(cameras, view):
        apart = along(direction, axis_of(cameras, view, 2), ONE)
    else:
        apart = along(direction, normalised(offset), -ONE)
    sharpness = min(footprint * inverse_depth / pixel_width(cameras, view, inverse_depth), ONE)
    return sharpness * sharpness / (dot(apart, apart) + _SMALLEST_ANGLE_SQUARED)


@accesses(lambda cameras, target, probes, rated: 200 * len(probes))
def rate_view(view: int, cameras: Array, target: Array, probes: Array, rated: Array) -> None:
    """A probe is a pixel of the target, its inverse depth, and the one to judge angles at.

    `rated` gets the view's weight for it, then its pixel and inverse depth in the view.
    """
    for probe in range(len(probes)):
        origin, step = ray_of(target, 0, probes[probe, 0], probes[probe, 1])
        inverse_depth, judged = probes[probe, 2], probes[probe, 3]
        seen = project(
            cameras, view, offset_from(cameras, view, origin, step, inverse_depth), inverse_depth
        )
        framed = in_frame(cameras, view, seen)
        if framed > ZERO:
            offset = offset_from(cameras, view, origin, step, judged)
            footprint = pixel_width(target, 0, judged) / judged
            there = seen[2] if inverse_depth > ZERO else judged
            framed *= likeness(cameras, view, offset, there, normalised(step), footprint)
        rated[0, view, probe] = framed
        rated[1, view, probe], rated[2, view, probe], rated[3, view, probe] = seen
