"""Renders one split of a run's dataset, for the add-on to import."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .core.monitor import SILENT, Monitor
from .core.run import Run
from .methods import open_method
from .rendering import render_views


def render_split(
    run: str, split: str, method: str, device: str, out: str, monitor: Monitor = SILENT
) -> dict[str, Any]:
    opened = Run.open(Path(run))
    views = opened.read_dataset().splits[split]
    return render_views(open_method(opened, device, method), views, Path(out), monitor)
