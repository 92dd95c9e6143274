"""Renders a list of views to files, saving each while the next one renders."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from ..core.camera import Camera
from ..core.dataset import View
from ..core.files.atomic import write_json
from ..core.files.folders import claim_output, locked
from ..core.method_table import Frame, Method
from ..core.monitor import SILENT, Monitor
from .images import write_depth, write_png

Result = TypeVar("Result")

VIEWS_FILE = "views.json"
_WRITERS = 3


def render_views(
    method: Method,
    views: Sequence[View],
    out: Path,
    monitor: Monitor = SILENT,
    uncertainty: bool = False,
) -> dict[str, Any]:
    names = [name for view in views for name in frame_files(view, uncertainty).values()]
    save = functools.partial(save_frame, folder=out, uncertainty=uncertainty)
    with locked(out):
        claim_output(out, "render", [VIEWS_FILE, *names])
        records = render_each(method.render, views, save, "Rendering", monitor)
        write_json(out / VIEWS_FILE, records)
    return {"folder": str(out), "views": records}


def render_each(
    render: Callable[[Camera], Frame],
    views: Sequence[View],
    finish: Callable[[View, Frame], Result],
    stage: str,
    monitor: Monitor,
) -> list[Result]:
    """Runs `finish` in other threads. Only a few frames are in memory at once."""
    results = []
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(_WRITERS) as pool:
        for view in monitor.each(views, stage):
            pending.append(pool.submit(finish, view, render(view.camera)))
            if len(pending) > _WRITERS:
                results.append(pending.popleft().result())
        results += [future.result() for future in pending]
    return results


def frame_files(view: View, uncertainty: bool = False) -> dict[str, str]:
    files = {"image": f"{view.name}.png", "depth": f"{view.name}.depth.exr"}
    return {**files, "uncertainty": f"{view.name}.uncertainty.exr"} if uncertainty else files


def save_frame(view: View, frame: Frame, folder: Path, uncertainty: bool = False) -> dict[str, Any]:
    files = frame_files(view, uncertainty)
    write_png(folder / files["image"], frame.rgba)
    write_depth(folder / files["depth"], frame.depth)
    if uncertainty:
        assert frame.uncertainty is not None
        write_depth(folder / files["uncertainty"], frame.uncertainty)
    return {"name": view.name, "camera": view.camera.to_json(), **files}
