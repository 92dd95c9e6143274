"""Renders the views that a dataset folder lacks."""

from __future__ import annotations

import time
from pathlib import Path

import bpy

from ...backend.core.errors import CancelledError, NerfLabError
from ...backend.core.folders import PARTIAL
from ...backend.core.monitor import Monitor
from ..plan import Shot
from ..transforms import view_files
from .cameras import add_camera, aim
from .encoding import Encoder
from .image_files import is_whole
from .passes import ViewWriter, number_objects
from .studio import Studio
from .timeline import go_to_frame


class Renderer:
    """Gives the scene a camera of its own, and leaves each view in Blender's render result."""

    def __init__(self, studio: Studio) -> None:
        self._studio, scene, plan = studio, studio.context.scene, studio.plan
        # The scene's own clipping would cut different things away in different views.
        clip = 1e-4 * plan.reach(plan.bounds), 2 * plan.reach(plan.visible_bounds, added=True)
        scene.camera = self._camera = add_camera(scene, *clip)
        if not scene.cycles.dicing_camera:  # adaptive subdivision must not follow the views
            scene.cycles.dicing_camera = add_camera(scene, *clip)
            aim(scene.cycles.dicing_camera, scene.render, plan.shots[0].camera)
        self.writer = ViewWriter(
            number_objects(), clip[1], plan.scale, plan.integer_depth_scale(), studio.settings.hdr
        )

    def render(self, shot: Shot) -> None:
        context = self._studio.context
        if self._studio.settings.time and shot.frame is not None:
            go_to_frame(context.scene, shot.frame)
        aim(self._camera, context.scene.render, shot.camera)
        try:
            bpy.ops.render.render(scene=context.scene.name, layer=context.view_layer.name)
        except RuntimeError as error:
            raise NerfLabError(f"Blender could not render {shot.stem}: {error}") from error


def render_missing(studio: Studio, out: Path, shots: list[Shot], monitor: Monitor) -> int:
    """Returns how many of `shots` it had to render."""
    waiting = [s for s in shots if not all(map(is_whole, view_files(out, s, studio.settings)))]
    _remove_partial_files(out, shots)
    renderer, total = Renderer(studio), len(shots)
    done, started = total - len(waiting), time.monotonic()
    monitor.progress("Rendering", done, total)
    with Encoder(renderer.writer, out, waiting) as encoder:
        for number, shot in enumerate(waiting):
            if monitor.stop_requested:
                break
            renderer.render(shot)
            encoder.take(studio.context.scene)
            done += 1
            seconds_left = (time.monotonic() - started) / max(number, 1) * (total - done)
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
