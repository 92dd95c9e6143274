"""The worker's side of a job; `jobs` describes the protocol."""

from __future__ import annotations

import importlib
import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any, TextIO

from .errors import CancelledError, NerfLabError, describe_missing_package
from .monitor import Monitor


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


def _obey_parent(monitor: Monitor) -> None:
    for _ in sys.stdin:
        monitor.stop_requested = True
    monitor.stop_requested = True
    time.sleep(monitor.orphan_grace_seconds)
    os._exit(1)


def serve() -> None:
    job = json.loads(sys.stdin.readline())
    module, function = job["task"].split(":")
    with Path(job["events"]).open("a", encoding="utf-8") as events:
        monitor = _EventWriter(events)
        threading.Thread(target=_obey_parent, args=(monitor,), daemon=True).start()
        try:
            task = getattr(importlib.import_module(f"nerflab.{module}"), function)
            monitor.send("done", result=task(**job["arguments"], monitor=monitor))
        except CancelledError as error:
            monitor.send("cancelled", message=str(error))
        except ModuleNotFoundError as error:
            monitor.send("error", message=describe_missing_package(error))
        except (NerfLabError, OSError) as error:
            monitor.send("error", message=str(error))
