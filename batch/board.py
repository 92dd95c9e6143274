"""How a running batch stands: its table on disk, its progress and its notes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import RLock
from typing import Any

from ..backend.core.errors import NerfLabError
from ..backend.core.monitor import Monitor
from .batch_file import Entry, Options
from .table import Row, scene_rows, write_table


class Board:
    """Keeps the table and the monitor up to date, for any number of threads."""

    def __init__(
        self, entries: Sequence[Entry], out: Path, monitor: Monitor, concurrent: bool
    ) -> None:
        self.monitor = monitor
        self._entries, self._out, self._concurrent = entries, out, concurrent
        self._ended: dict[str, list[Row]] = {}
        self._lock = RLock()
        write_table(out, self.rows())  # an earlier table must not pass for this batch's

    def rows(self) -> list[Row]:
        return [
            row
            for entry in self._entries
            for row in self._ended.get(entry.name) or scene_rows(entry.name, "unfinished")
        ]

    def unfinished(self) -> list[Entry]:
        return [entry for entry in self._entries if entry.name not in self._ended]

    def finish(self, entry: Entry, results: Options) -> None:
        self._end(entry, scene_rows(entry.name, "done", **results))

    def fail(self, entry: Entry, error: str) -> None:
        self.note(f"{entry.name} failed. {error}")
        self._end(entry, scene_rows(entry.name, "failed", error=error))

    def note(self, message: str) -> None:
        with self._lock:
            self.monitor.note(message)

    def progress(self, stage: str, done: float, total: float, **details: Any) -> None:
        with self._lock:
            if self._concurrent:  # one bar cannot follow several steps
                self._show_scenes()
            else:
                place = f"{len(self._ended) + 1}/{len(self._entries)}"
                self.monitor.progress(f"{place} {stage}", done, total, **details)

    def _end(self, entry: Entry, rows: list[Row]) -> None:
        with self._lock:
            self._ended[entry.name] = rows
            with suppress(NerfLabError):  # a spreadsheet may have it open; the last write decides
                write_table(self._out, self.rows())
            if self._concurrent:
                self._show_scenes()

    def _show_scenes(self) -> None:
        self.monitor.progress("Scenes", len(self._ended), len(self._entries))


class Relay(Monitor):
    """Puts the scene's name on what its steps report."""

    def __init__(self, name: str, board: Board) -> None:
        self._name, self._board = name, board

    @property
    def stop_requested(self) -> bool:  # type: ignore[override]
        return self._board.monitor.stop_requested

    def progress(self, stage: str, done: float, total: float, **details: Any) -> None:
        self._board.progress(f"{self._name}: {stage}", done, total, **details)

    def note(self, message: str) -> None:
        self._board.note(f"{self._name}: {message}")
