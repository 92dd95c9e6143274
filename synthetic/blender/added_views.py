"""Adds training views to a finished dataset.

The record names them first, then they are rendered, and the transforms files list them last. So
a kill leaves the dataset as it was, and the next job knows which files are unlisted views of ours.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from ...backend.core.camera import Camera
from ...backend.core.errors import CancelledError, NerfLabError
from ...backend.core.files.atomic import remove_partial_files
from ...backend.core.monitor import Monitor
from ..dataset_folder import claimed, in_turn, join, require_finished
from ..export_settings import ExportSettings, Shard
from ..plan import Plan, Shot, coinciding, numbers_of
from ..record import settings_for
from ..transforms_files import read_shots, view_files
from .cycles_preferences import Preferences
from .export import recorded_views, write_camera_files
from .prepared_scene import PreparedScene, prepare_scene
from .solids import buried
from .view_planning import timed
from .view_rendering import Renderer, render_missing

_INSIDE, _REPEATED = "inside solid geometry", "already in the dataset"


def add_to_dataset(
    context: Any,
    dataset: Path,
    cameras: list[Camera],
    monitor: Monitor,
    source: str,
    device: str = ExportSettings.device,
    preferences: Preferences | None = None,
) -> dict[str, Any]:
    earlier = require_finished(dataset)
    settings = settings_for(dataset, {"resume": True, "device": device})
    # The playhead, the selection and the scene's cameras move on as people work.
    if context.scene.frame_current != earlier.frame:
        context.scene.frame_set(earlier.frame)
    # The preset's transforms are not in the scene's coordinates, but its rigs are repeatable.
    views = earlier.views if settings.normalised else recorded_views(dataset, earlier)
    prepared = prepare_scene(context, settings, source, views, earlier.subject, preferences)
    now = prepared.record(earlier)
    with claimed(dataset, Shard(), monitor):
        with in_turn(dataset, monitor):
            record = join(dataset, now)
        listed = _listed(dataset, prepared.plan, record.added_views)
        prepared = replace(
            prepared, plan=prepared.plan.extended(listed), hdr_in_rec709=record.hdr_in_rec709
        )
        fresh, dropped = _admit(prepared, cameras, monitor)
        _make_room(prepared, dataset, fresh, unlisted=record.added_views[len(listed) :])
        replace(record, added_views=listed + fresh).write(dataset)
        prepared = replace(prepared, plan=prepared.plan.extended(fresh))
        try:
            rendered = render_missing(Renderer(prepared, monitor), dataset, fresh, monitor)
        except CancelledError as error:
            raise CancelledError(f"Cancelled. {dataset} lists the views it had before.") from error
        write_camera_files(prepared, dataset)
    counts = {split: len(each) for split, each in prepared.plan.cameras.items()}
    reasons = [each["reason"] for each in dropped]
    notes = [
        f"Left out {reasons.count(reason)} of {len(cameras)} cameras: {reason}."
        for reason in dict.fromkeys(reasons)
    ]
    for note in notes:
        monitor.note(note)
    return {
        "dataset": str(dataset),
        "added": [shot.stem for shot in fresh],
        "dropped": dropped,
        "rendered": rendered,
        "views": counts,
        **prepared.report(notes),
        "lines": [f"Added {len(fresh)} training views to {dataset}, making {counts['train']}."],
    }


def _listed(dataset: Path, plan: Plan, added: list[Shot]) -> list[Shot]:
    """Those added views that the transforms files list. Rewriting them must undo no edit."""
    found = {shot.stem: shot.camera for shot in read_shots(dataset)}
    listed = list(takewhile(lambda shot: shot.stem in found, added))
    expected = {shot.stem: plan.dataset_camera(shot) for shot in plan.shots + listed}
    if found.keys() != expected.keys() or not all(
        np.allclose(numbers_of(found[stem]), numbers_of(camera))
        for stem, camera in expected.items()
    ):
        raise NerfLabError(
            f"The transforms files of {dataset} were edited, and adding views would undo that. "
            "Export with resume to restore them, or export to a new folder."
        )
    return listed


def _admit(
    prepared: PreparedScene, cameras: list[Camera], monitor: Monitor
) -> tuple[list[Shot], list[dict[str, Any]]]:
    """The views to add, and for each camera that is left out, its number and why."""
    plan, scene = prepared.plan, prepared.context.scene
    wanted = [plan.scene_camera(camera) for camera in cameras]
    training = [shot for shot in plan.shots if shot.split == "train"]
    size = float(np.ptp(plan.bounds, axis=0).max())
    # A copy of a held-out view would be a leak, so every split counts.
    repeats = coinciding(wanted, [shot.camera for shot in plan.shots], size)
    inside = buried(
        prepared.context.evaluated_depsgraph_get(),
        [camera.position for camera in wanted],
        [shot.camera.position for shot in training],
        size,
    )
    monitor.raise_if_stopped()
    frame = scene.frame_current_final if prepared.settings.time else None
    fresh: list[Shot] = []
    dropped = []
    for number, camera in enumerate(wanted):
        if repeats[number] or inside[number]:
            dropped.append({"camera": number, "reason": _REPEATED if repeats[number] else _INSIDE})
        else:
            fresh.append(Shot("train", len(training) + len(fresh), camera, frame, added=True))
    return timed(fresh, scene) if prepared.settings.time else fresh, dropped


def _make_room(
    prepared: PreparedScene, dataset: Path, fresh: list[Shot], unlisted: list[Shot]
) -> None:
    """Of the views that a stopped job left, keeps only those that are wanted again."""
    ours, wanted = {shot.stem for shot in unlisted}, {shot.stem: shot.to_json() for shot in fresh}
    for shot in fresh:
        for path in view_files(dataset, shot, prepared.settings):
            if shot.stem not in ours and path.exists():
                raise NerfLabError(f"{path} is in the way of a new view. Move it elsewhere.")
    for shot in unlisted:
        if wanted.get(shot.stem) != shot.to_json():
            for path in view_files(dataset, shot, prepared.settings):
                path.unlink(missing_ok=True)
    remove_partial_files(dataset / "train")
