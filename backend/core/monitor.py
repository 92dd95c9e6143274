"""How a long task reports to whoever started it, and learns that it should stop."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from .errors import CancelledError

Item = TypeVar("Item")


class Monitor:
    """Ignores every report. Subclasses show them in a terminal or send them to Blender."""

    stop_requested = False
    orphan_grace_seconds = 5.0  # how long a worker outlives its parent, to save a checkpoint

    def progress(self, stage: str, done: float, total: float, **details: Any) -> None:
        """`details` hold JSON values."""

    def note(self, message: str) -> None:
        """Something the user should read although the task goes on."""

    def raise_if_stopped(self) -> None:
        if self.stop_requested:
            raise CancelledError("Cancelled.")

    def each(self, items: Sequence[Item], stage: str) -> Iterator[Item]:
        """For a loop that reports how far it is, and that can be stopped."""
        for done, item in enumerate(items):
            self.raise_if_stopped()
            self.progress(stage, done, len(items))
            yield item
        self.progress(stage, len(items), len(items))


SILENT = Monitor()


def write_utf8() -> None:
    """Or Windows writes to a pipe or a file in a code page that cannot spell every path."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
