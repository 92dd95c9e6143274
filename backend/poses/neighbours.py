"""Which views to compare, and an order that keeps few of them in memory at once."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import KDTree

from ..core.camera import EQUIRECTANGULAR
from ..core.dataset import View
from ..core.monitor import Monitor

Pair = tuple[int, int]  # numbers of views, the lower first
Loaded = TypeVar("Loaded")
Compared = TypeVar("Compared")

_NEIGHBOURS = 6
_MOST_THREADS, _MOST_PIXELS_AT_ONCE = 8, 50_000_000
_VIEWS_PER_BATCH = 16


def ordered(one: int, other: int) -> Pair:
    return min(one, other), max(one, other)


def moments(views: Sequence[View]) -> list[list[int]]:
    """Views of one `time`. A scene that moves need not agree with itself between them."""
    groups = defaultdict(list)
    for index, view in enumerate(views):
        groups[view.time].append(index)
    return list(groups.values())


def find_neighbours(views: Sequence[View]) -> list[list[int]]:
    """For each view, those that stand near it and look the same way. The relation is mutual."""
    neighbours: list[set[int]] = [set() for _ in views]
    for group in moments(views):
        positions = np.array([views[index].camera.position for index in group])
        positions -= positions.mean(0)
        spread = np.sqrt(np.square(positions).sum(1).mean()) or 1.0
        cameras = [views[index].camera for index in group]
        headings = [camera.forward * (camera.projection != EQUIRECTANGULAR) for camera in cameras]
        places = np.hstack([positions / spread, headings])
        _, nearest = KDTree(places).query(places, range(1, min(_NEIGHBOURS + 1, len(group)) + 1))
        for index, others in zip(group, np.take(group, nearest).tolist(), strict=True):
            for other in set(others) - {index}:
                neighbours[index].add(other)
                neighbours[other].add(index)
    return [sorted(each) for each in neighbours]


def compare_neighbours(
    views: Sequence[View],
    neighbours: Sequence[Sequence[int]],
    load: Callable[[int], Loaded],
    compare: Callable[[Pair, Loaded, Loaded], Compared],
    stage: str,
    monitor: Monitor,
) -> dict[Pair, Compared]:
    """Loads each view once, and lets it go when its last neighbour has been compared with it."""
    order, largest = _sweep(neighbours), max(v.camera.width * v.camera.height for v in views)
    threads = min(os.cpu_count() or 1, _MOST_THREADS, 1 + _MOST_PIXELS_AT_ONCE // largest)
    waiting = [len(each) for each in neighbours]
    held: dict[int, Loaded] = {}
    results: dict[Pair, Compared] = {}
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(order), _VIEWS_PER_BATCH):
            monitor.raise_if_stopped()
            batch = order[start : start + _VIEWS_PER_BATCH]
            held.update(zip(batch, pool.map(load, batch), strict=True))
            pairs = {ordered(a, b) for a in batch for b in neighbours[a] if b in held}
            firsts, seconds = ([held[pair[side]] for pair in pairs] for side in (0, 1))
            results.update(zip(pairs, pool.map(compare, pairs, firsts, seconds), strict=True))
            for first, second in pairs:
                waiting[first] -= 1
                waiting[second] -= 1
            held = {index: loaded for index, loaded in held.items() if waiting[index]}
            monitor.progress(stage, start + len(batch), len(order))
    return results


def _sweep(neighbours: Sequence[Sequence[int]]) -> list[int]:
    """An order in which neighbours are close together."""
    columns = [other for each in neighbours for other in each]
    starts = np.cumsum([0, *map(len, neighbours)])
    graph = csr_matrix((np.ones(len(columns)), columns, starts), shape=(len(neighbours),) * 2)
    return list(map(int, reverse_cuthill_mckee(graph, symmetric_mode=True)))
