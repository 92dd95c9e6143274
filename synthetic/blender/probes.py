"""Works out what an export needs, from small renders that tell the depth range and the cost."""

from __future__ import annotations

import math
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...backend.core.errors import NerfLabError
from ...backend.core.monitor import Monitor
from ...backend.core.spacing import some_of
from ..estimate import Costs, describe_needs
from ..export_settings import MAX_AUTOMATIC_SAMPLES, MIN_SIDE_PX, ExportSettings
from ..plan import Shot
from ..points import BYTES_PER_POINT, MOST_POINTS, sampled_views
from ..sampling_bound import DepthRange
from ..transforms_files import DEPTH, view_files
from .cycles_preferences import Preferences
from .image_files import read_image
from .prepared_scene import PreparedScene, prepare_scene
from .view_rendering import Renderer

_DEPTH_VIEWS, _DEPTH_SIDE_PX = 12, 128
_STRIPS, _FEWEST_STRIPS = 16, 4
_STRIP_WIDTH_PX, _STRIP_PIXELS = 512, 8192
_STRIP_SECONDS = 6.0
_BLANKS = 3
_GOLDEN = (math.sqrt(5) - 1) / 2


class Prober:
    """Renders as the export would, into a scratch folder."""

    def __init__(self, prepared: PreparedScene, scratch: Path, monitor: Monitor) -> None:
        self._prepared, self._scratch, self._monitor = prepared, scratch, monitor
        self._renderer = Renderer(prepared, monitor)
        self._samples = float(np.mean([self._renderer.samples(s) for s in prepared.plan.shots]))

    def depth_ranges(self) -> list[DepthRange]:
        """Of some training views, in scene units. Those that show no surface are left out."""
        plan, ranges = self._prepared.plan, []
        training = [shot for shot in plan.shots if shot.split == "train"]
        chosen = some_of(len(training), _DEPTH_VIEWS)
        for shot in self._monitor.each([training[i] for i in chosen], "Measuring depth"):
            camera = shot.camera
            shrink = min(_DEPTH_SIDE_PX / max(camera.width, camera.height), 1)
            size = (max(round(n * shrink), MIN_SIDE_PX) for n in (camera.width, camera.height))
            self._render(replace(shot, camera=camera.resized(*size)), samples=1)
            depth = self._depth(shot) / plan.scale
            if depth.any():
                sky = self._prepared.settings.background == "world" and not depth.all()
                near, far = float(depth[depth > 0].min()), math.inf if sky else float(depth.max())
                ranges.append(DepthRange(max(camera.fx, camera.fy), near, far))
        return ranges

    def costs(self) -> tuple[Costs, float]:
        """Of the mean view, and the share of its pixels that show a surface.

        Strips of views at their true resolution take as long, and compress as well, as the rest;
        shrunken views would not. A tiny render gives the part that does not grow with size.
        """
        shots, samples = self._prepared.plan.shots, min(round(self._samples), MAX_AUTOMATIC_SAMPLES)
        blank = _cropped(shots[0], MIN_SIDE_PX, MIN_SIDE_PX, 0, 0)
        fixed = np.median([self._render(blank, samples) for _ in range(_BLANKS)], axis=0)
        extras, covered, began = [], [], time.monotonic()
        for number in range(_STRIPS):
            if number >= _FEWEST_STRIPS and time.monotonic() - began > _STRIP_SECONDS:
                break
            self._monitor.progress("Timing", number, _STRIPS)
            shot = shots[int((number + 0.5) * _GOLDEN % 1 * len(shots))]
            strip, share = _strip(shot, number)
            extras.append((self._render(strip, samples) - fixed) / share)
            covered.append(np.mean(self._depth(shot) > 0))
        render_seconds, write_seconds, size = np.maximum(np.mean(extras, axis=0), 0)
        seconds = fixed[:2].sum() + render_seconds * self._samples / samples + write_seconds
        return Costs(float(seconds), float(fixed[2] + size)), float(np.mean(covered))

    def _render(self, shot: Shot, samples: int) -> np.ndarray:
        """Seconds to render, seconds to write, and bytes written."""
        self._monitor.raise_if_stopped()
        began = time.perf_counter()
        self._renderer.render(shot, samples)
        rendered = time.perf_counter()
        self._renderer.save(shot, self._scratch)
        files = view_files(self._scratch, shot, self._prepared.settings)
        size = sum(path.stat().st_size for path in files)
        return np.array([rendered - began, time.perf_counter() - rendered, size])

    def _depth(self, shot: Shot) -> np.ndarray:
        return read_image(self._scratch / f"{shot.stem}{DEPTH}")[0]


def _strip(shot: Shot, number: int) -> tuple[Shot, float]:
    """One cell of a grid over the view, and its share of the pixels."""
    camera = shot.camera
    columns = math.ceil(camera.width / _STRIP_WIDTH_PX)
    width = camera.width // columns
    rows = math.ceil(camera.height * width / _STRIP_PIXELS)
    height = camera.height // rows
    # With the bits reversed, any first few strips are evenly spread from top to bottom.
    down = (int(f"{number:0{_STRIPS.bit_length() - 1}b}"[::-1], 2) + 0.5) / _STRIPS
    across = (number + 0.5) * math.sqrt(2) % 1
    left = int(across * columns) * camera.width // columns
    top = int(down * rows) * camera.height // rows
    return _cropped(shot, width, height, left, top), width * height / (camera.width * camera.height)


def _cropped(shot: Shot, width: int, height: int, left: int, top: int) -> Shot:
    camera = shot.camera
    part = replace(camera, width=width, height=height, cx=camera.cx - left, cy=camera.cy - top)
    return replace(shot, camera=part)


def estimate_open(
    context: Any,
    settings: ExportSettings,
    monitor: Monitor,
    source: str,
    preferences: Preferences | None = None,
) -> dict[str, Any]:
    began = time.monotonic()
    prepared = prepare_scene(context, settings, source, preferences=preferences)
    for note in prepared.notes:
        monitor.note(note)
    plan = prepared.plan
    with tempfile.TemporaryDirectory(prefix="nerflab-", ignore_cleanup_errors=True) as scratch:
        prober = Prober(prepared, Path(scratch), monitor)
        ranges = prober.depth_ranges()
        # Loading the scene and these small renders take about as long as an export's two ends.
        fixed_seconds = time.monotonic() - began
        if not ranges:
            raise NerfLabError(
                f"The training cameras see no surface of {source}, so there is no depth to go by. "
                "Change the rig or the subject."
            )
        per_view, covered = prober.costs()
    sampled = [plan.shots[number].camera for number in sampled_views(plan)]
    points = min(MOST_POINTS, covered * sum(camera.width * camera.height for camera in sampled))
    fixed = Costs(fixed_seconds, points * BYTES_PER_POINT)
    return describe_needs(plan, prepared.settings, ranges, per_view, fixed) | prepared.report(
        prepared.notes
    )
