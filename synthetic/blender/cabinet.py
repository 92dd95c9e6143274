"""A built-in scene in which most of the detail is hidden from most directions."""

from __future__ import annotations

import itertools
from typing import Any

from .modelling import add_ambient_glow, ball, cone, patterned, plain, slab
from .palette import CREAM, NAVY, RAINBOW, WOOD

_COLUMNS, _ROWS = 4, 3
_OPENING, _DEPTH, _BOARD = 0.45, 0.7, 0.03


def cabinet(scene: Any) -> None:
    """Toys in deep pigeonholes, which open to one side."""
    scene.cycles.max_bounces = 1
    wood, paper = plain(WOOD), patterned("Voronoi", 9, (CREAM, NAVY, CREAM))
    toys = [patterned("Voronoi", 12, RAINBOW[first:] + RAINBOW[:first]) for first in range(3)]
    for material in (wood, paper, *toys):
        add_ambient_glow(material, 0.35)
    right, top, back = _COLUMNS * _OPENING / 2, _ROWS * _OPENING, _DEPTH / 2
    slab((-right, back, 0), (right + _BOARD, back + _BOARD, top + _BOARD), wood, 0)
    slab((-right + _BOARD, back - _BOARD, _BOARD), (right, back, top), paper, 0)
    for column in range(_COLUMNS + 1):
        x = column * _OPENING - right
        slab((x, -back, 0), (x + _BOARD, back, top + _BOARD), wood, 0)
    for column, row in itertools.product(range(_COLUMNS), range(_ROWS + 1)):
        x, z = column * _OPENING - right + _BOARD, row * _OPENING
        slab((x, -back, z), (x + _OPENING - _BOARD, back, z + _BOARD), wood, 0)
        if row < _ROWS:
            near, far = (x + 0.13, x + 0.29)[:: 1 if (row + column) % 2 else -1]
            ball((near, -0.16, z + _BOARD + 0.1), 0.1, toys[(row + column) % 3])
            cone((far, 0.1, z + _BOARD), (0.12, 0.05), 0.33, toys[(row + column + 1) % 3])
