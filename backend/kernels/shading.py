"""What comes before and after the decoder: its inputs, the loss, and finished pixels."""

from __future__ import annotations

from typing import Any

from . import layout as at
from .interpolation import Point, along, exp, triple
from .lanes import load, store, total, with_lane
from .layout import (
    COARSE_WIDTH,
    DECODER_INPUTS,
    FEATURES,
    FINE_WIDTH,
    ONE,
    OPACITY,
    TILE,
    TILE_PIXELS,
    ZERO,
    Array,
    Tiles,
    Traces,
    f32,
    jitable,
)
from .workload import accesses

# Features are divided by opacity plus this, so that faint rays do not amplify their noise.
OPACITY_FLOOR = f32(0.05)
# The sigmoid overshoots by this much, so that it can reach black and white.
OVERSHOOT = f32(0.01)
ALPHA_WEIGHT = f32(4)
_DEPTH_TOLERANCE = f32(0.05)
_DEPTH_OUTLIER = f32(1 / 16**2)  # far misses, as at edges and in the sky, count for little
_COLOUR_RANGE = f32(1 + 2 * OVERSHOOT)
_LEAST_BARE, _BACKDROP_BLUR = f32(0.01), f32(0.02)


@jitable
def _quarter_wave(x: Any) -> tuple[Any, Any]:
    """Sine and cosine of x * pi / 2 for x in [-1, 1], to 3 decimals."""
    square = x * x
    sine = x * (f32(1.570320) + square * (f32(-0.642113) + square * f32(0.071861)))
    return sine, f32(0.999403) + square * (f32(-1.222797) + square * f32(0.223990))


@accesses(40)
def encode(ray: int, rays: Array, traces: Traces, inputs: Array) -> None:
    """Mean features, then waves and products of the direction, the opacity and a constant."""
    opacity = traces.features[ray, OPACITY]
    scale, row = ONE / (opacity + OPACITY_FLOOR), ray * DECODER_INPUTS
    store(inputs, row, load(traces.features, ray * FEATURES, COARSE_WIDTH) * scale)
    store(
        inputs, row + OPACITY, load(traces.features, ray * FEATURES + OPACITY, FINE_WIDTH) * scale
    )
    direction = triple(rays, ray, at.DIRECTION)
    for axis in range(3):
        x, column = direction[axis], FEATURES + 6 * axis
        sine, cosine = _quarter_wave(x)
        inputs[ray, column], inputs[ray, column + 1] = x, x * direction[(axis + 1) % 3]
        inputs[ray, column + 2], inputs[ray, column + 3] = sine, cosine
        inputs[ray, column + 4] = (sine + sine) * cosine
        inputs[ray, column + 5] = cosine * cosine - sine * sine
    inputs[ray, FEATURES + 18], inputs[ray, FEATURES + 19] = ZERO, ONE


@jitable
def _sigmoid(x: Any) -> Any:
    return ONE / (ONE + exp(min(max(-x, f32(-30)), f32(30))))


@accesses(60)
def score(
    ray: int,
    rays: Array,
    knobs: Array,
    traces: Traces,
    outputs: Array,
    targets: Array,
    ray_cameras: Array,
    corrections: Array,
    camera_slopes: Array,
    output_slopes: Array,
    slopes: Array,
    losses: Array,
) -> None:
    """Squared error of the colour on white and of alpha, and its slopes."""
    opacity, alpha = traces.features[ray, OPACITY], targets[ray, 3]
    emphasis = targets[ray, at.EMPHASIS]
    loss = ALPHA_WEIGHT * (opacity - alpha) * (opacity - alpha)
    opacity_slope = ALPHA_WEIGHT * (opacity - alpha)
    for channel in range(3):
        level = _sigmoid(outputs[ray, channel])
        colour = level * _COLOUR_RANGE - OVERSHOOT
        gain = ONE + corrections[ray_cameras[ray], at.GAIN + channel]
        below_white = colour * gain - ONE
        error = below_white * opacity - (targets[ray, channel] - ONE) * alpha
        loss += error * error
        opacity_slope += error * below_white
        slope = (error + error) * opacity * emphasis
        output_slopes[ray, channel] = slope * gain * _COLOUR_RANGE * level * (ONE - level)
        camera_slopes[ray, at.GAIN + channel] = slope * colour
    slopes[ray, OPACITY] = (opacity_slope + opacity_slope) * emphasis
    losses[ray] = loss

    # Gloss and glass look best with their density off the true surface. So the decoder learns
    # the way from one to the other, and depth can be exact without confining the field.
    miss, truth = ZERO, rays[ray, at.TRUE_DISTANCE]
    if truth >= ZERO and traces.surface[ray] >= ZERO:
        miss = (traces.surface[ray] - truth) / knobs[at.DEPTH_UNIT] + outputs[ray, at.DEPTH_OUTPUT]
    pull = miss / ((abs(miss) + _DEPTH_TOLERANCE) * (ONE + miss * miss * _DEPTH_OUTLIER))
    output_slopes[ray, at.DEPTH_OUTPUT] = pull * knobs[at.DEPTH_FIT] * emphasis


@accesses(12)
def unencode(ray: int, traces: Traces, inputs: Array, input_slopes: Array, slopes: Array) -> None:
    """The chain rule through `encode`, added to the opacity's slope from `score`."""
    scale, row = ONE / (traces.features[ray, OPACITY] + OPACITY_FLOOR), ray * DECODER_INPUTS
    coarse = load(input_slopes, row, COARSE_WIDTH) * scale
    fine = load(input_slopes, row + OPACITY, FINE_WIDTH) * scale
    opacity_slope = slopes[ray, OPACITY] + input_slopes[ray, OPACITY] * scale
    opacity_slope -= total(coarse * load(inputs, row, COARSE_WIDTH))
    opacity_slope -= total(fine * load(inputs, row + OPACITY, FINE_WIDTH))
    store(slopes, ray * FEATURES, coarse)
    store(slopes, ray * FEATURES + OPACITY, with_lane(fine, 0, opacity_slope))


@jitable
def _backdrop_colour(backdrop: Array, direction: Point) -> Point:
    """The rows' colours, weighted by a steep power of their nearness to `direction`."""
    colour, weights = (ZERO, ZERO, ZERO), ZERO
    for row in range(len(backdrop)):
        x, y, z = along(triple(backdrop, row, 0), direction, -ONE)
        nearness = ONE / (x * x + y * y + z * z + _BACKDROP_BLUR)
        weight = nearness * nearness * nearness * nearness
        colour, weights = along(colour, triple(backdrop, row, 3), weight), weights + weight
    return along((ZERO, ZERO, ZERO), colour, ONE / weights)


@accesses(lambda *arguments: 6 * len(arguments[-4]) + 40)  # the backdrop
def develop(
    ray: int,
    tiles: Tiles,
    chosen: Array,
    rays: Array,
    knobs: Array,
    traces: Traces,
    outputs: Array,
    cell_size: Any,
    least_opacity: Array,
    backdrop: Array,
    rgba: Array,
    depth: Array,
    uncertainty: Array,
) -> None:
    """Writes the pixel of a ray from `cast_pixel`."""
    tile = chosen[ray // TILE_PIXELS]
    if tile == at.NO_TILE:
        return
    _, x, y = triple(tiles.places, tile, 0)
    column, row = x + ray % TILE, y + ray % TILE_PIXELS // TILE
    opacity = max(traces.features[ray, OPACITY], least_opacity[0])
    if opacity > ZERO and row < depth.shape[0] and column < depth.shape[1]:
        behind, bare = (ZERO, ZERO, ZERO), opacity - traces.features[ray, OPACITY]
        if bare > _LEAST_BARE and len(backdrop) > 0:
            behind = _backdrop_colour(backdrop, triple(rays, ray, at.DIRECTION))
        else:
            bare = ZERO
        for channel in range(3):
            colour = _sigmoid(outputs[ray, channel]) * _COLOUR_RANGE - OVERSHOOT
            colour += bare * (behind[channel] - colour)
            rgba[row, column, channel] = min(max(colour, ZERO), ONE)
        rgba[row, column, 3] = min(opacity, ONE)
        is_sky = ZERO < knobs[at.SKY_DISTANCE] < traces.surface[ray] * f32(3)
        to_planar = ZERO if is_sky else rays[ray, at.COSINE] * cell_size
        uncertainty[row, column] = traces.spread[ray] * to_planar
        if traces.surface[ray] >= ZERO:
            distance = traces.surface[ray] + rays[ray, at.OFFSET]
            distance += outputs[ray, at.DEPTH_OUTPUT] * knobs[at.DEPTH_UNIT]
            depth[row, column] = max(distance, ZERO) * to_planar
