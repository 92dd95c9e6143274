"""The reports written since Blender started. A page can run scripts, so no other is opened."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from ...backend.core.jobs.job import NO_WINDOW

_written: dict[Path, tuple[Path, tuple[int, int] | None]] = {}  # by run folder


def remember(run: Path, report: Path) -> None:
    _written[run] = report, _stamp(report)


def own_report(run: Path) -> Path | None:
    """None also if the file has since been replaced."""
    report, stamp = _written.get(run, (None, None))
    return report if report and stamp and stamp == _stamp(report) else None


def open_in_browser(report: Path) -> None:
    # In a process of its own, because finding and starting a browser can take seconds.
    subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", report.as_uri()],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        creationflags=NO_WINDOW,
    )


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None
