"""What one source view has at a point: its colour, and whether its depth agrees."""

from __future__ import annotations

from typing import Any

from ....compute import lanes
from ....compute.cameras import SIZE
from ....compute.jit import HALF, ONE, ZERO, Point, f32, i32, jitable
from .edges import NOTHING
from .instructions import load_four_pixels, pixel_of
from .projection import clamp, tolerance, unsigned
from .tables import BORDER, Chosen

_AGREEMENT = f32(2)  # in units of `tolerance`; it fades out over as much again
_LEAST_AGREEMENT = f32(0.002)  # of the depth, for surfaces that came from a coarser view
_SHARPNESS = f32(0.75)  # minus Keys' a: above the usual 0.5, as the samples are already blurred


@jitable
def _split(position: Any) -> tuple[Any, Any]:
    """The pixel whose centre is before a position in the image, and the way on to the next."""
    after = i32(position + HALF)
    return after - 1, position + HALF - f32(after)


@jitable
def _size(chosen: Chosen, view: int) -> tuple[Any, Any]:
    return i32(chosen.cameras[view, SIZE]), i32(chosen.cameras[view, SIZE + 1])


@jitable
def compare_depth(chosen: Chosen, view: int, seen: Point) -> tuple[Any, Any, Any, Any]:
    """The bilinear shares of the four samples around `seen` that hide the point, that lie beyond
    it, that hit nothing, and that are beside a depth edge."""
    (width, height), slot = _size(chosen, view), unsigned(chosen.slots[view])
    (x, right), (y, down) = _split(seen[0]), _split(seen[1])
    first, second = max(x, 0), min(x + 1, width - 1)
    upper, lower = max(y, 0) * width, min(y + 1, height - 1) * width
    samples = (
        chosen.inverse_depth[slot, unsigned(upper + first)],
        chosen.inverse_depth[slot, unsigned(upper + second)],
        chosen.inverse_depth[slot, unsigned(lower + first)],
        chosen.inverse_depth[slot, unsigned(lower + second)],
    )
    left, up = ONE - right, ONE - down
    shares = left * up, right * up, left * down, right * down
    allowed = max(_AGREEMENT * tolerance(chosen.cameras, view, seen[2]), _LEAST_AGREEMENT * seen[2])
    allowed += NOTHING
    if min(samples[0], samples[1], samples[2], samples[3]) >= ZERO:  # one smooth surface
        surface = samples[0] * shares[0] + samples[1] * shares[1]
        surface += samples[2] * shares[2] + samples[3] * shares[3]
        gap = (surface - seen[2]) / allowed
        return clamp(gap - ONE), clamp(-gap - ONE), ONE if surface == ZERO else ZERO, ZERO
    hidden = beyond = empty = edge = ZERO
    for corner in range(4):
        sample, share = samples[corner], shares[corner]
        gap = (abs(sample) - seen[2]) / allowed
        hidden += share * clamp(gap - ONE)
        beyond += share * clamp(-gap - ONE)
        empty += share if abs(sample) < NOTHING else ZERO
        edge += share if sample < ZERO else ZERO
    return hidden, beyond, empty, edge


@jitable
def _cubic_weights(t: Any) -> tuple[Any, Any, Any, Any]:
    rest = ONE - t
    bow = -_SHARPNESS * t * rest
    near = t * t * (f32(3) - t - t)
    return bow * rest, ONE - near - bow * t, near - bow * rest, bow * t


@jitable
def colour_at(chosen: Chosen, view: int, seen: Point) -> Any:
    """Premultiplied RGBA in [0, 1], or slightly beyond, by cubic convolution."""
    (x, right), (y, down) = _split(seen[0]), _split(seen[1])
    across, rows = _cubic_weights(right), _cubic_weights(down)
    line = 4 * (_size(chosen, view)[0] + 2 * BORDER)
    start = chosen.slots[view] * chosen.colours.shape[1]
    start += line * (y - 1 + BORDER) + 4 * (x - 1 + BORDER)
    sums = lanes.zeros(16)
    for row in range(4):
        sums += load_four_pixels(chosen.colours, start + row * line) * rows[row]
    colour = pixel_of(sums, 0) * across[0] + pixel_of(sums, 1) * across[1]
    colour += pixel_of(sums, 2) * across[2] + pixel_of(sums, 3) * across[3]
    return colour * f32(1 / 255**2)
