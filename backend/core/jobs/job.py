"""Runs one of the product's functions in another process.

The parent writes one JSON job to the worker's standard input and reads JSON-lines events from a
file, so polling never blocks and needs no thread. The line "stop" asks the task to finish early.
When standard input closes the parent has gone, and the worker follows.
"""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import CancelledError, NerfLabError
from ..monitor import SILENT, Monitor
from .tasks import Task

LAUNCHER = Path(__file__).resolve().parents[3] / "worker.py"
NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # or Windows opens a console
_POLL_SECONDS = 0.02
_LOG_TAIL_CHARACTERS = 1500


def python_command(python: str | Path, *flags: str) -> list[str]:
    # -P keeps the package's own folder, with its generic module names, off sys.path.
    return [str(python), "-P", *flags, str(LAUNCHER)]


def blender_command(blender: str | Path) -> list[str]:
    flags = ["--background", "--factory-startup", "--disable-autoexec"]
    return [str(blender), *flags, "--python", str(LAUNCHER)]


class Job:
    """Calls `task` with `arguments` and a `monitor` keyword."""

    def __init__(self, command: Sequence[str], task: Task, arguments: Mapping[str, Any]) -> None:
        self.finished = False
        self.result: Any = None
        self._scratch = tempfile.TemporaryDirectory(prefix="nerflab-", ignore_cleanup_errors=True)
        self._log_path = Path(self._scratch.name, "log.txt")
        events_path = Path(self._scratch.name, "events.jsonl")
        self._events = events_path.open("w+b")
        self._unfinished_line = b""
        self._stop_sent = False
        try:
            with self._log_path.open("wb") as log:
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    bufsize=0,
                    # Whatever a killed worker leaves in its temporary folder goes with the job.
                    env=os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), self._scratch.name),
                    # Ctrl+C reaches the parent alone, which then asks the worker to stop.
                    start_new_session=os.name == "posix",
                    creationflags=NO_WINDOW,
                )
        except OSError as error:
            self._release()
            raise NerfLabError(f"Cannot start {command[0]}: {error.strerror}.") from error
        job = {"task": task, "arguments": dict(arguments), "events": events_path}
        self._send(json.dumps(job, default=os.fspath))

    def poll(self, monitor: Monitor = SILENT) -> bool:
        """Passes new events on without waiting. True once `result` is set; raises on failure."""
        if self.finished:
            return True
        if monitor.stop_requested and not self._stop_sent:
            self._stop_sent = True
            self._send("stop")
        exit_code = self._process.poll()  # before reading, so that no last event is missed
        *lines, self._unfinished_line = (self._unfinished_line + self._events.read()).split(b"\n")
        for event in map(json.loads, lines):
            kind = event.pop("event")
            if kind == "progress":
                monitor.progress(**event)
            elif kind == "note":
                monitor.note(event["message"])
            else:
                self.kill()
                if kind != "done":
                    raise (CancelledError if kind == "cancelled" else NerfLabError)(
                        event["message"]
                    )
                self.result = event["result"]
                return True
        if exit_code is not None:
            log = self._log_path.read_text("utf-8", errors="replace")[-_LOG_TAIL_CHARACTERS:]
            self.kill()
            raise NerfLabError(
                f"The worker ended unexpectedly (exit code {exit_code}). Its log ends:\n{log}"
            )
        return False

    def wait(self, monitor: Monitor = SILENT) -> Any:
        try:
            while not self.poll(monitor):
                time.sleep(_POLL_SECONDS)
        finally:
            self.kill()
        return self.result

    def kill(self) -> None:
        if not self.finished:
            self.finished = True
            self._process.kill()
            self._process.communicate()
            self._release()

    def _send(self, line: str) -> None:
        assert self._process.stdin
        with suppress(OSError):  # poll() reports a dead worker, with its log
            self._process.stdin.write(line.encode() + b"\n")

    def _release(self) -> None:
        self._events.close()
        self._scratch.cleanup()
