"""Loops that report how far they are, and that can be stopped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeVar

from ...core.monitor import Monitor

Item = TypeVar("Item")


def monitored(items: Sequence[Item], stage: str, monitor: Monitor) -> Iterator[Item]:
    for done, item in enumerate(items):
        monitor.raise_if_stopped()
        monitor.progress(stage, done, len(items))
        yield item
    monitor.progress(stage, len(items), len(items))
