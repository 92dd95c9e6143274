"""A built-in scene in which most of the detail is hidden from most directions."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from .modelling import (
    CREAM,
    NAVY,
    ORANGE,
    RAINBOW,
    TEAL,
    WOOD,
    add_ambient_glow,
    ball,
    cone,
    mottled,
    patterned,
    plain,
    slab,
)

_COLUMNS, _ROWS = 4, 3
_OPENING, _DEPTH, _BOARD = 0.45, 0.8, 0.04


def cabinet(scene: Any) -> None:
    """Toys in deep, papered pigeonholes, which open to one side."""
    scene.cycles.max_bounces = 0
    wood, paper = plain(WOOD), mottled(5, (NAVY, TEAL, CREAM, ORANGE), detail=0)
    toy = patterned("Voronoi", 6, RAINBOW)
    for material in (wood, paper, toy):
        add_ambient_glow(material, 0.5)
    width, height = _COLUMNS * _OPENING + _BOARD, _ROWS * _OPENING + _BOARD
    slab((0, _DEPTH - _BOARD, 0), (width, _DEPTH, height), paper, 0)
    for x in np.arange(_COLUMNS + 1) * _OPENING:
        slab((x, 0, 0), (x + _BOARD, _DEPTH - _BOARD, height), paper, 0)
    for column, row in itertools.product(range(_COLUMNS), range(_ROWS + 1)):
        x, z = column * _OPENING + _BOARD, row * _OPENING + _BOARD
        slab((x, 0, z - _BOARD), (x + _OPENING - _BOARD, _DEPTH - _BOARD, z), paper, 0)
        if row < _ROWS:
            near, far = (x + 0.12, x + 0.28)[:: 1 if (row + column) % 2 else -1]
            ball((near, 0.2, z + 0.1), 0.1, toy)
            cone((far, 0.45, z), (0.12, 0.05), 0.33, toy)
    for x in (-_BOARD, width):
        slab((x, 0, 0), (x + _BOARD, _DEPTH, height), wood, 0)
    slab((-_BOARD, 0, height), (width + _BOARD, _DEPTH, height + _BOARD), wood, 0)
    slab((-_BOARD, _DEPTH, 0), (width + _BOARD, _DEPTH + _BOARD, height + _BOARD), wood, 0)
