"""Where a batch's steps run. This machine is the default, and `cluster` overrides what differs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..backend.core.jobs.job import Job, python_command
from ..backend.core.jobs.tasks import Task
from ..backend.core.monitor import Monitor
from .batch_file import Entry, Options

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Step:
    task: Task
    arguments: dict[str, Any]
    device: str = "cpu"  # "auto" takes a GPU if there is one, and "cuda" needs one
    cpus: int | None = None  # to reserve on a cluster; None is automatic

    def start(self) -> Job:
        return Job(python_command(sys.executable), self.task, self.arguments)


class Workers:
    """One step at a time: each uses every core, and would take time from a timed training."""

    concurrent = False

    def run(self, step: Step, monitor: Monitor) -> Options:
        return dict(step.start().wait(monitor))

    def each(self, work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
        return [work(item) for item in items]

    def shards(self, entry: Entry, scenes: int) -> int:
        """How many workers share the export of one of `scenes` scenes."""
        return 1
