"""Encodes each view's files while the next view renders.

The encoder is a second worker, not a thread: Blender 4.5 crashes now and then if another Python
thread runs during a render.
"""

from __future__ import annotations

import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from ...backend.core.jobs.job import Job
from ...backend.core.jobs.tasks import Task
from ...backend.core.monitor import Monitor
from ..launch import bpy_command
from ..plan import Shot
from .passes import ViewWriter, capture

# Below this many pixels in all, starting a worker costs more than it saves.
PIXELS_WORTH_A_WORKER = 5_000_000
_MOST_VIEWS_WAITING = 8
_POLL_SECONDS = 0.01


class Encoder(Monitor):
    """Takes the renders of `shots` in order. On leaving, all that it took is in `out`."""

    def __init__(self, writer: ViewWriter, out: Path, shots: list[Shot]) -> None:
        self._writer = writer
        self._stems = [out / shot.stem for shot in shots]
        self._taken = self._written = 0
        self._scratch = tempfile.TemporaryDirectory(prefix="nerflab-", ignore_cleanup_errors=True)
        self._job = None
        if sum(shot.camera.width * shot.camera.height for shot in shots) >= PIXELS_WORTH_A_WORKER:
            arguments = {
                "writer": asdict(writer),
                "folder": self._scratch.name,
                "stems": self._stems,
            }
            self._job = Job(bpy_command(), Task.ENCODE_VIEWS, arguments)

    def take(self, scene: Any) -> None:
        scratch = Path(self._scratch.name, str(self._taken))
        capture(scene, scratch)
        self._taken += 1
        if self._job:
            scratch.touch()  # tells the worker that the capture is whole
            self._catch_up(_MOST_VIEWS_WAITING)
        else:
            self._writer.write(scratch, self._stems[self._taken - 1])

    def progress(self, stage: str, done: float, total: float, **details: Any) -> None:
        self._written = int(done)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self._catch_up(0)
        finally:
            if self._job:
                self._job.kill()
            self._scratch.cleanup()

    def _catch_up(self, may_wait: int) -> None:
        while self._job and not self._job.poll(self) and self._taken - self._written > may_wait:
            time.sleep(_POLL_SECONDS)


def encode_views(writer: dict[str, Any], folder: str, stems: list[str], monitor: Monitor) -> None:
    """The worker's half of `Encoder`."""
    for number, stem in enumerate(stems):
        scratch = Path(folder, str(number))
        while not (scratch.exists() or monitor.stop_requested):
            time.sleep(_POLL_SECONDS)
        monitor.raise_if_stopped()  # the export was killed, and its lock is gone
        ViewWriter(**writer).write(scratch, Path(stem))
        monitor.progress("Encoding", number + 1, len(stems))
