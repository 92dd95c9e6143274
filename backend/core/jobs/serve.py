"""The worker's side of a job; `job` describes the protocol."""

from __future__ import annotations

import json
import os
import threading
import time
from pathlib import Path
from typing import Any, TextIO

from ..errors import (
    CancelledError,
    NerfLabError,
    describe_missing_package,
    explaining_memory_errors,
)
from ..monitor import Monitor, write_utf8
from .tasks import resolve


class _EventWriter(Monitor):
    def __init__(self, events: TextIO) -> None:
        self._events = events

    def send(self, event: str, **fields: Any) -> None:
        self._events.write(json.dumps({"event": event, **fields}, default=os.fspath) + "\n")
        self._events.flush()

    def progress(self, stage: str, done: float, total: float, **details: Any) -> None:
        self.send("progress", stage=stage, done=done, total=total, **details)

    def note(self, message: str) -> None:
        self.send("note", message=message)


def _take_standard_input() -> TextIO:
    """Moves the parent's pipe to a private descriptor, and leaves the null device in its place.

    Windows serialises the calls on a pipe. While a thread waits on standard input, every library
    that looks at it while loading would hang, and so would every child process.
    """
    pipe = os.fdopen(os.dup(0), encoding="utf-8")
    with Path(os.devnull).open("rb") as null:
        os.dup2(null.fileno(), 0)
    return pipe


def _obey_parent(pipe: TextIO, monitor: Monitor) -> None:
    for _ in pipe:
        monitor.stop_requested = True
    monitor.stop_requested = True
    time.sleep(monitor.orphan_grace_seconds)
    os._exit(1)


def serve() -> None:
    pipe = _take_standard_input()
    write_utf8()  # the parent shows the log of a worker that crashes
    job = json.loads(pipe.readline())
    with Path(job["events"]).open("a", encoding="utf-8") as events:
        monitor = _EventWriter(events)
        threading.Thread(target=_obey_parent, args=(pipe, monitor), daemon=True).start()
        try:
            with explaining_memory_errors():
                result = resolve(job["task"])(**job["arguments"], monitor=monitor)
            monitor.send("done", result=result)
        except CancelledError as error:
            monitor.send("cancelled", message=str(error))
        except ModuleNotFoundError as error:
            monitor.send("error", message=describe_missing_package(error))
        except (NerfLabError, OSError) as error:
            monitor.send("error", message=str(error))
