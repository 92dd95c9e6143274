"""Renders the views that a dataset folder lacks."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...backend.core.errors import CancelledError, NerfLabError
from ...backend.core.files.atomic import PARTIAL
from ...backend.core.monitor import Monitor
from ..plan import Shot
from ..transforms_files import view_files
from .cameras import add_camera, aim
from .encoding import Encoder
from .image_files import is_whole
from .passes import ViewWriter, capture, number_objects
from .prepared_scene import PreparedScene
from .render_device import fall_back_to_cpu
from .render_settings import sample_count, view_samples
from .timeline import go_to_frame
from .working_space import rec709_to_working


class Renderer:
    """Gives the scene a camera of its own, and leaves each view in Blender's render result."""

    def __init__(self, prepared: PreparedScene, monitor: Monitor) -> None:
        self._monitor = monitor
        self.prepared, scene, plan = prepared, prepared.context.scene, prepared.plan
        # The scene's own clipping would cut different things away in different views.
        clip = 1e-4 * plan.reach(plan.bounds), 2 * plan.reach(plan.visible_bounds, added=True)
        scene.camera = self._camera = add_camera(scene, *clip)
        if not scene.cycles.dicing_camera:  # adaptive subdivision must not follow the views
            scene.cycles.dicing_camera = add_camera(scene, *clip)
            aim(scene.cycles.dicing_camera, scene.render, plan.shots[0].camera)
        to_hdr = np.linalg.inv(rec709_to_working()) if prepared.hdr_in_rec709 else np.eye(3)
        hdr_matrix = to_hdr.tolist() if prepared.settings.hdr else None
        self.writer = ViewWriter(
            number_objects(), clip[1], plan.scale, plan.integer_depth_scale(), hdr_matrix
        )
        self._clean_samples = getattr(*sample_count(scene))
        for note in prepared.device.notes if prepared.device else ():
            monitor.note(note)

    def samples(self, shot: Shot) -> int:
        return view_samples(self.prepared.settings, self._clean_samples, shot.split)

    def render(self, shot: Shot, samples: int | None = None) -> None:
        context = self.prepared.context
        counter, samples = sample_count(context.scene), samples or self.samples(shot)
        if getattr(*counter) != samples:  # setting it makes Cycles start afresh
            setattr(*counter, samples)
        if self.prepared.settings.time and shot.frame is not None:
            go_to_frame(context.scene, shot.frame)
        aim(self._camera, context.scene.render, shot.camera)
        while reason := _render(context):
            device = self.prepared.device
            if device is None or device.backend == "CPU":
                raise NerfLabError(f"Blender could not render {shot.stem}: {reason}.")
            failure = f"{device.label} could not render {shot.stem}: {reason}."
            if self.prepared.settings.device != "auto":
                raise NerfLabError(f"{failure} Set device to auto or cpu, and resume.")
            self._monitor.note(fall_back_to_cpu(context.scene, device, failure))

    def save(self, shot: Shot, folder: Path) -> None:
        """The latest render, as that view's files."""
        capture(self.prepared.context.scene, folder / "capture")
        self.writer.write(folder / "capture", folder / shot.stem)


def _render(context: Any) -> str:
    """Why it failed, or nothing."""
    try:
        outcome = bpy.ops.render.render(scene=context.scene.name, layer=context.view_layer.name)
    except RuntimeError as error:
        lines = (line.removeprefix("Error: ").rstrip(". ") for line in str(error).splitlines())
        return "; ".join(dict.fromkeys(filter(None, lines))) or "it gave no reason"
    return "" if "FINISHED" in outcome else "it was cancelled"


def render_missing(renderer: Renderer, out: Path, shots: list[Shot], monitor: Monitor) -> int:
    """Returns how many of `shots` it had to render."""
    prepared = renderer.prepared
    waiting = [s for s in shots if not all(map(is_whole, view_files(out, s, prepared.settings)))]
    _remove_partial_files(out, shots)
    total, work = len(shots), [renderer.samples(shot) for shot in waiting]
    done, started = total - len(waiting), time.monotonic()
    monitor.progress("Rendering", done, total)
    with Encoder(renderer.writer, out, waiting) as encoder:
        for number, shot in enumerate(waiting):
            if monitor.stop_requested:
                break
            renderer.render(shot)
            encoder.take(prepared.context.scene)
            done += 1
            pace = (time.monotonic() - started) / (sum(work[1 : number + 1]) or work[0])
            seconds_left = pace * sum(work[number + 1 :])
            monitor.progress("Rendering", done, total, seconds_left=seconds_left)
            if number == 0:  # it also loaded the scene, so it says little about the rest
                started = time.monotonic()
    if done < total:
        raise CancelledError(
            f"Cancelled with {done} of {total} views in {out}. Turn on resume to finish them."
        )
    return len(waiting)


def _remove_partial_files(out: Path, shots: list[Shot]) -> None:
    """Of these views alone: other shards may be writing theirs."""
    names = {Path(shot.stem).name for shot in shots}
    for path in list(out.glob(f"*/{PARTIAL}*")):
        if path.name.rpartition("-")[2].partition(".")[0] in names:
            path.unlink(missing_ok=True)
