"""Composites the layers of a planar rig from front to back. Layer 0 is the nearest."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ....compute.cameras import FOCAL, POSITION
from ....compute.jit import HALF, ONE, ZERO, Array, along, f32, i32, jitable, triple
from ....compute.lanes import store, zeros
from ....compute.workload import accesses
from .crossing import STAND_INS, Canvas, Lattice, Ray, ray_of, seen_by
from .texels import BORDER, PHASES, first_texel, premultiplied, taps_at

FRONT_TILE = 8  # texels along the side of a tile of `fronts`
_SPENT = f32(1e-3)
_HIDDEN_VOTE = f32(1e-4)
_PER_PHASE = f32(1 / PHASES)


class Sheets(NamedTuple):
    """A view's layer is the texels that bear its number."""

    texels: Array  # (slots, H, W, 4) uint8
    layers: Array  # (slots, H, W) uint8
    fronts: Array  # (slots, tiles, tiles) uint8: the nearest layer in a tile and those around it
    inverse_depths: Array  # (layers,): evenly spaced, but the last is 0, which is infinity
    solid: Any  # whether the images have no transparent background


@jitable
def _votes(sheets: Sheets, slot: Any, x: Any, y: Any, layer: Any) -> tuple[Any, Any, Any]:
    """The colour and the share of the texels that lie on the layer, and the share behind it.

    Those in front hide the place, and so say nothing about it. In the last two layers of
    a solid scene they count a little, which fills what no view sees.
    """
    column, across = taps_at(x)
    row, down = taps_at(y)
    right, below = f32(across) * _PER_PHASE, f32(down) * _PER_PHASE
    last = sheets.solid and layer >= len(sheets.inverse_depths) - 2
    colour, on, behind = zeros(4), ZERO, ZERO
    for j in range(1, 3):
        for i in range(1, 3):
            weight = (right if i == 2 else ONE - right) * (below if j == 2 else ONE - below)
            found = sheets.layers[slot, row + j + BORDER, column + i + BORDER]
            if found > layer:
                behind += weight
            elif found == layer or last:
                weight *= ONE if found == layer else _HIDDEN_VOTE
                offset = 4 * first_texel(sheets.texels, slot, column + i, row + j)
                colour += premultiplied(sheets.texels, offset, 4) * weight
                on += weight
    return colour, on, behind


@jitable
def _layers_within_tile(lattice: Lattice, sheets: Sheets, view: Any, ray: Ray) -> Any:
    """How many layers the ray passes before its image in the view can leave the tiles around."""
    a, b, c = along(ray.crossing, triple(lattice.cameras, view, POSITION), -ONE)
    step = (sheets.inverse_depths[0] - sheets.inverse_depths[1]) * lattice.cameras[view, FOCAL]
    moved_px = step * f32(math.sqrt(a * a + b * b + c * c))
    return i32(f32(FRONT_TILE - 2) / max(moved_px, f32(0.01)))


@jitable
def _layer_at(lattice: Lattice, sheets: Sheets, ray: Ray, layer: Any) -> tuple[Any, Any, Any]:
    """The layer's colour times its cover, its cover, and how far the next one worth a look is."""
    left, across = taps_at(ray.column)
    top, down = taps_at(ray.row)
    right, below = f32(across) * _PER_PHASE, f32(down) * _PER_PHASE
    colour, on, voted, skip = zeros(4), ZERO, ZERO, len(sheets.inverse_depths)
    for j in range(1, 3):
        for i in range(1, 3):
            share = (right if i == 2 else ONE - right) * (below if j == 2 else ONE - below)
            if share == ZERO:
                continue
            share *= lattice.shares[top + j, left + i]
            for stand_in in range(STAND_INS):
                view = lattice.views[top + j, left + i, stand_in]
                if view < 0:
                    break
                x, y, inside = seen_by(lattice, view, ray, sheets.inverse_depths[layer])
                slot, clear = lattice.slots[view], 0
                if inside and slot >= 0:
                    front = sheets.fronts[slot, i32(y) // FRONT_TILE, i32(x) // FRONT_TILE]
                    clear = i32(front) - layer
                    if clear > 0:
                        clear = min(clear, _layers_within_tile(lattice, sheets, view, ray))
                        voted += share
                    else:
                        its_colour, its_on, behind = _votes(sheets, slot, x, y, layer)
                        colour += its_colour * share
                        on += its_on * share
                        voted += (its_on + behind) * share
                skip = min(skip, clear)
    scale = ONE / voted if on > ZERO else ZERO
    return colour * scale, on * scale, max(skip, 1)


@accesses(lambda canvas, lattice, sheets: 120 * STAND_INS * len(sheets.inverse_depths) + 200)
def composite_layers(pixel: int, canvas: Canvas, lattice: Lattice, sheets: Sheets) -> None:
    y, x = divmod(pixel, canvas.depth.shape[1])
    ray = ray_of(canvas, lattice, x, y)
    count = len(sheets.inverse_depths)
    sums, light, layer = zeros(4), ONE, 0
    while layer < count and light > _SPENT:
        # A crop hides the sky, and the box that stands for no crop reaches past this depth.
        depth, skip = ONE / max(sheets.inverse_depths[layer], f32(1e-15)), 1
        if ray.near < depth < ray.far:
            colour, cover, skip = _layer_at(lattice, sheets, ray, layer)
            sums += colour * light
            if light >= HALF > light * (ONE - cover) and layer < count - 1:
                canvas.depth[y, x] = (depth - ray.start) * ray.planar
            light *= ONE - cover
        layer += skip
    store(canvas.sums, 4 * pixel, sums)
    canvas.weights[y, x] = ONE if light > _SPENT else ONE - light
