"""How a long task reports to whoever started it, and learns that it should stop."""

from __future__ import annotations

from typing import Any

from .errors import CancelledError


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


SILENT = Monitor()
