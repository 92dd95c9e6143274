"""The jobs that make an environment, fill it and remove it."""

from __future__ import annotations

import io
import os
import re
import runpy
import shutil
import sys
import tempfile
import venv
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from ..errors import NerfLabError
from ..monitor import SILENT, Monitor
from . import prerequisites
from .location import Environment

_MOST_LINES_FROM_PIP = 4


def create(folder: str, build: str, monitor: Monitor = SILENT) -> bool:
    """Runs in Blender's Python. `build` is "auto", "cpu" or "cuda". Returns whether it is CUDA."""
    monitor.progress("Creating the environment", 0, 1)
    environment = Environment(Path(folder))
    has_gpu = build == "auto" and prerequisites.supports_cuda(prerequisites.list_gpus())
    cuda = has_gpu or build == "cuda"
    reusable_bytes = _size(environment.folder) + _size(environment.downloads)
    prerequisites.require_possible(environment.folder, cuda, reusable_bytes)
    if environment.holds(cuda):
        environment.relink()
    else:  # an interrupted pip can leave half a package
        environment.receipt.unlink(missing_ok=True)
        venv.create(folder, clear=True, symlinks=os.name != "nt", with_pip=True)
    return cuda


def pip_install(
    folder: str, constraints: str, arguments: list[str], monitor: Monitor = SILENT
) -> None:
    """Runs in the environment's Python. pip runs in this process, so it cannot outlive the job."""
    environment = Environment(Path(folder))
    # The system's temporary folder is often in memory, and too small for PyTorch.
    environment.downloads.mkdir(exist_ok=True)
    tempfile.tempdir = str(environment.downloads)
    sys.argv[1:] = [
        "install", "--constraint", constraints, "--cache-dir", str(environment.downloads),
        "--only-binary=:all:", "--no-input", "--no-user", "--disable-pip-version-check",
        "--no-compile",  # most of the modules are never imported
        *arguments,
    ]  # fmt: skip
    output = _PipOutput(monitor, environment.receipt)
    try:
        with redirect_stdout(output), redirect_stderr(output):
            runpy.run_module("pip", run_name="__main__")
    except SystemExit as ending:
        monitor.raise_if_stopped()
        if ending.code:
            raise NerfLabError(explain_pip(output.getvalue(), "--no-index" in arguments)) from None


def explain_pip(output: str, is_offline: bool) -> str:
    """Why pip failed, and what to do."""
    lacking = re.search(r"(?:\(constraint\)|No matching distribution found for) ([^\s;]+)", output)
    if re.search(r"Errno 28|WinError 112", output):
        cause = "The disk is full. Free some space"
    elif re.search(r"Errno 13|WinError (5|32)\b", output):
        cause = "A file is read-only, or in use. Close any other Blender"
    elif lacking and is_offline:
        cause = f"The wheel folder lacks {lacking[1]} for this system and Python. Add it"
    elif re.search(
        r"Retrying|Could not fetch|Connection|timed out|SSL|incomplete-download", output
    ):
        cause = "The download failed. Check the connection, and any proxy or firewall"
    elif lacking:
        cause = f"The package index offers no {lacking[1]} for this system. Update NeRF Lab"
    else:
        cause = "The packages could not be installed. Mend what pip names"
    lines = output.strip().splitlines()
    said = [line for line in lines if line.startswith("ERROR")] or lines
    return "\n".join([f"{cause}, then set up again. pip said:", *said[-_MOST_LINES_FROM_PIP:]])


def remove(folders: list[str], monitor: Monitor = SILENT) -> int:
    """Returns how many bytes that freed."""
    freed = 0
    for folder in map(Path, monitor.each(folders, "Removing what is no longer needed")):
        size = _size(folder)
        if Environment(folder).receipt.exists():
            Environment(folder).receipt.unlink()  # first, because it vouches for the rest
        shutil.rmtree(folder, ignore_errors=True)
        freed += size - _size(folder)
        if folder.exists():
            monitor.note(f"Some of {folder} is in use, or read-only. Delete that folder by hand.")
    return freed


def _size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*"))


class _PipOutput(io.StringIO):
    def __init__(self, monitor: Monitor, receipt: Path) -> None:
        super().__init__()
        self._monitor, self._receipt = monitor, receipt
        self._stage = "Downloading"

    def write(self, text: str) -> int:
        if self._monitor.stop_requested:
            raise SystemExit(1)
        if download := re.search(r"Downloading (?:\S*/)?(\w+)-", text):
            self._stage = f"Downloading {download[1]}"
        elif received := re.match(r"Progress (\d+) of (\d+)", text):
            self._monitor.progress(self._stage, int(received[1]), int(received[2]))
            return len(text)
        elif "Installing collected packages" in text:
            # Until now nothing has changed, so a failed download leaves the environment usable.
            self._receipt.unlink(missing_ok=True)
            self._monitor.progress("Installing packages", 0, 0)
        return super().write(text)
