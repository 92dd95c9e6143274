"""Finds places that are inside solid objects.

A ray that leaves a closed surface crosses it outwards once more than inwards, or the reverse if
its normals are flipped. People model a room as they do a crate, so what holds most of the
training cameras is no solid.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from ...backend.core.camera import Floats
from ..rigs import all_around

# In opposite pairs, so that a floor or a wall never catches more than half.
_RAYS = np.concatenate([all_around(13), -all_around(13)])
_MOST_ESCAPING = 2  # through the gaps of a mesh that is not quite closed
_MOST_CROSSINGS = 64
_CAMERAS_ASKED = 15
_STEP = 1e-5  # past a surface, as a share of the coordinates' size

Shells = frozenset[tuple[Any, int]]  # each object around a place, with its winding number


def buried(depsgraph: Any, places: list[Floats], training: list[Floats], size: float) -> list[bool]:
    """`training` holds where the training cameras are, and `size` is the subject's."""
    surfaces = _Surfaces(depsgraph, size)

    @cache
    def open_space() -> tuple[Shells, list[Floats]]:
        asked = training[:: max(len(training) // _CAMERAS_ASKED, 1)]
        shells = [surfaces.shells(place) for place in asked]
        usual = Counter(shells).most_common(1)[0][0]
        return usual, [place for place, each in zip(asked, shells, strict=True) if each == usual]

    def is_buried(place: Floats) -> bool:
        if not surfaces.enclose(place):
            return False
        usual, in_the_open = open_space()
        # Loose walls with careless normals count differently from place to place.
        return surfaces.shells(place) != usual and not any(
            surfaces.in_sight(place, other) for other in in_the_open
        )

    return [is_buried(place) for place in places]


class _Surfaces:
    """Those that cameras see."""

    def __init__(self, depsgraph: Any, size: float) -> None:
        self._depsgraph, self._size = depsgraph, size

    def enclose(self, place: Floats) -> bool:
        escaping = (ray for ray in _RAYS if not any(self._crossings(place, ray)))
        return len(list(islice(escaping, _MOST_ESCAPING + 1))) <= _MOST_ESCAPING

    def shells(self, place: Floats) -> Shells:
        votes: Counter[tuple[Any, int]] = Counter()
        for ray in _RAYS:
            windings: Counter[Any] = Counter()
            for thing, sign, _ in self._crossings(place, ray):
                windings[thing] += sign
            votes.update(each for each in windings.items() if each[1])
        return frozenset(each for each, count in votes.items() if count > len(_RAYS) / 2)

    def in_sight(self, place: Floats, other: Floats) -> bool:
        distance = np.linalg.norm(other - place)
        first = next(self._crossings(place, (other - place) / distance), None) if distance else None
        return first is None or bool(np.linalg.norm(first[2] - place) > distance)

    def _crossings(self, start: Floats, ray: Floats) -> Iterator[tuple[Any, int, Floats]]:
        """Each one's object, 1 if it leads outwards or else -1, and place."""
        for _ in range(_MOST_CROSSINGS):
            hit, at, normal, _, thing, matrix = self._depsgraph.scene.ray_cast(
                self._depsgraph, start, ray
            )
            if not hit:
                return
            place = np.array(at)
            if thing.visible_camera:
                instance = thing.name_full, matrix.translation[:]
                yield instance, 1 if ray @ normal > 0 else -1, place
            start = place + ray * _STEP * max(self._size, np.abs(place).max())
