"""Shares a fixed number of places in memory among any number of views."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from ..kernels.launch import Task


def in_turn(tasks: Sequence[Task]) -> None:
    for task in tasks:
        task()


class Slots:
    """The view that was used longest ago makes room."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.held: dict[int, int] = {}  # slots by view, in order of use

    def fill(
        self,
        views: Sequence[int],
        read: Callable[[int, int], None],
        run: Callable[[Sequence[Task]], None] = in_turn,
    ) -> list[int]:
        """The views' slots. `run` calls `read(view, slot)` for each that is not held yet."""
        held = self.held
        absent = [view for view in views if view not in held]
        for view in set(views).difference(absent):
            held[view] = held.pop(view)
        while len(held) + len(absent) > self.capacity:
            del held[next(iter(held))]

        def bring(view: int, slot: int) -> None:
            read(view, slot)
            held[view] = slot  # only now, so that a failed read leaves nothing half there

        free = sorted(set(range(self.capacity)).difference(held.values()))
        run([functools.partial(bring, *pair) for pair in zip(absent, free, strict=False)])
        return [held[view] for view in views]
