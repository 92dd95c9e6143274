"""The one thing that the add-on is doing: a chain of jobs, driven by a timer or by a script.

A chain is a generator. It yields each `Job`, is sent the job's result, and returns a sentence for
the user. During long work of its own it yields None, to let Blender answer the user. Undo replaces
Blender's data between two yields, so a chain asks for `scene` afresh.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import bpy

from ...backend.core.errors import CancelledError, NerfLabError
from ...backend.core.jobs.job import Job
from ...backend.core.jobs.tasks import Task
from ...backend.core.monitor import Monitor
from ..common import preferences, screen, thumbnails
from ..common.scene_state import lasting

Result = TypeVar("Result")
Stage = Generator[Job | None, Any, Result]  # part of a chain
Steps = Stage[str]

_TICK_SECONDS = 0.2
_TURN_SECONDS = 0.02  # after this long, Blender gets its turn
_PARTING_SECONDS = 5.0  # for training to save its model when Blender moves on


class Activity(Monitor):
    latest: ClassVar[Activity | None] = None  # kept after it ends, for its message

    def __init__(self, title: str, scene: Any, chain: Callable[[Activity], Steps]) -> None:
        self.title = title
        self.running, self.failed = True, False
        self.message = ""
        self.is_alarming = False  # it worked, and found something wrong
        self.notes: list[str] = []
        self.details: list[str] = []  # these two go with the message
        self.picture: Path | None = None
        self.psnr: float | None = None
        self.psnr_split = "train"
        self.seconds_left: float | None = None
        self.seconds_afterwards: float | None = None  # what follows the rendering, if it is known
        self._scene = lasting(scene, "scenes")
        self._steps = chain(self)
        self._job: Job | None = None
        self._enter("Starting", 0)
        Activity.latest = self

    @property
    def scene(self) -> Any:
        return self._scene()

    @property
    def whole_message(self) -> str:
        return "\n".join([self.message, *self.details])

    @property
    def is_waiting(self) -> bool:
        return self._job is not None and not self._job.finished

    def backend(self, task: Task, **arguments: Any) -> Job:
        self.raise_if_stopped()
        return Job(preferences.backend_command(), task, arguments)

    def progress(self, stage: str, done: float, total: float, **details: Any) -> None:
        now = time.monotonic()
        if stage != self.stage:
            self._enter(stage, done)
        self.fraction = min(done / total, 1.0) if total else 0.0
        if "seconds_left" in details:
            self.seconds_left = details["seconds_left"]
        elif total and done > self._first_done:
            pace = (now - self._stage_started) / (done - self._first_done)
            self.seconds_left = max(total - done, 0) * pace
        if details.get("curve"):
            self.psnr = details["curve"][-1]["psnr"]
            self.psnr_split = details.get("psnr_split", "train")
            thumbnails.show_training(details["curve"], details.get("preview"))

    def show(self, picture: Path) -> None:
        self.picture = picture
        thumbnails.load("finding", picture)

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    def advance(self) -> bool:
        """Does whatever needs no waiting. False once the chain has ended, however it ended."""
        deadline = time.monotonic() + _TURN_SECONDS
        try:
            while (self._job is None or self._job.poll(self)) and time.monotonic() < deadline:
                self._job = self._steps.send(self._job and self._job.result)
                if self._job:
                    self._enter("Starting", 0)
        except StopIteration as ending:
            self._end(ending.value)
        except CancelledError:
            self._end(f"{self.title} was stopped. What was finished is kept.")
        except (NerfLabError, OSError) as error:
            self._end(str(error), failed=True)
        except BaseException as error:
            self._end(f"{self.title} failed unexpectedly: {error!r}", failed=True)
            raise
        return self.running

    def run_blocking(self) -> None:
        try:
            while self.advance():
                time.sleep(0.02 if self.is_waiting else 0)
        finally:
            self.abandon("the script was interrupted")

    def run_in_background(self) -> None:
        if self.advance():
            screen.start_timer(_tick)

    def ask_to_stop(self) -> None:
        """Asking a second time does not wait for the worker."""
        if self.stop_requested:
            self._end(f"{self.title} was stopped by force.")
        self.stop_requested = True

    def abandon(self, reason: str) -> None:
        """Ends now and touches no scene. Only training has something worth waiting for."""
        if not self.running:
            return
        self.stop_requested = True
        deadline = time.monotonic() + (_PARTING_SECONDS if self.stage == "Training" else 0)
        with suppress(NerfLabError):
            while self._job and not self._job.poll(self) and time.monotonic() < deadline:
                time.sleep(0.02)
        self._end(f"{self.title} was stopped because {reason}. Its files are kept.")

    def _enter(self, stage: str, done: float) -> None:
        self.stage, self.fraction = stage, 0.0
        self.seconds_left = None
        self._stage_started, self._first_done = time.monotonic(), done

    def _end(self, message: str, failed: bool = False) -> None:
        self.running, self.failed, self.message = False, failed, message
        if self._job:
            self._job.kill()
        self._steps.close()


def running() -> Activity | None:
    return Activity.latest if Activity.latest and Activity.latest.running else None


def _tick() -> float | None:
    screen.redraw_sidebars()
    activity = running()
    if activity is None:
        return None
    if activity.advance():
        return _TICK_SECONDS if activity.is_waiting else 0
    window = bpy.context.window_manager.windows[0]
    with bpy.context.temp_override(window=window):
        bpy.ops.ed.undo_push(message=f"NeRF Lab: {activity.title}")
    return None


def _leave_file(*_: Any) -> None:
    if activity := running():
        activity.abandon("another file was opened")
    else:
        Activity.latest = None
    thumbnails.clear()


HANDLERS = {"load_pre": _leave_file}


def stop() -> None:
    screen.stop_timer(_tick)
    if activity := running():
        activity.abandon("the add-on was disabled")
