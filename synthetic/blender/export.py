"""The export itself, whole or as one shard."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...backend.core.dataset import TRAIN_FILE
from ...backend.core.errors import NerfLabError
from ...backend.core.monitor import Monitor
from ..folder import claimed, in_turn, join, require_usable
from ..plan import Plan, Shot
from ..points import Points, sampled_views
from ..record import RECORD_FILE, Record, read_record
from ..settings import ExportSettings
from ..shards import Shard
from ..transforms import read_shots, view_files
from .cycles_preferences import Preferences
from .finishing import write_camera_files
from .rendering import render_missing
from .studio import prepare_studio


def export_open(
    context: Any,
    out: Path,
    settings: ExportSettings,
    monitor: Monitor,
    source: str,
    preferences: Preferences | None = None,
) -> dict[str, Any]:
    """`source` is what messages call the scene."""
    earlier = read_record(out)
    own_poses = Path(settings.poses) == out / RECORD_FILE
    recorded = recorded_views(out, earlier) if earlier and own_poses else []
    studio = prepare_studio(context, settings, source, recorded, preferences=preferences)
    record, notes = studio.record(earlier), studio.notes
    shard = Shard.parse(settings.shard) if settings.shard else Shard()
    monitor.raise_if_stopped()
    require_usable(out, settings.joins)
    with claimed(out, shard, monitor):
        with in_turn(out, monitor):
            require_usable(out, settings.joins)  # another export may have come and gone
            record = join(out, record)
        plan = studio.plan.extended(record.added_views)
        studio = replace(studio, plan=plan, hdr_in_rec709=record.hdr_in_rec709)
        for note in notes:
            monitor.note(note)
        rendered = render_missing(studio, out, shard.share(plan.shots), monitor)
        with in_turn(out, monitor):
            missing = sum(
                not all(map(Path.is_file, view_files(out, s, settings))) for s in plan.shots
            )
            points = None if missing else write_camera_files(studio, out)
    if points is not None and settings.placed:
        for note in _blocked_view_notes(plan, points):
            notes.append(note)
            monitor.note(note)
    return {
        "dataset": str(out),
        "complete": not missing,
        "views": {split: len(cameras) for split, cameras in plan.cameras.items()},
        "rendered": rendered,
        "missing": missing,
        "resolution": [plan.shots[0].camera.width, plan.shots[0].camera.height],
        "bounds": plan.to_dataset(plan.bounds).tolist(),
        "points": 0 if points is None else len(points),
        **studio.report(notes),
    }


def recorded_views(out: Path, record: Record) -> list[Shot]:
    """The export's own views. Where the record has none, a finished dataset lists them."""
    if record.views:
        return record.views
    if not (out / TRAIN_FILE).is_file():
        raise NerfLabError(f"{out} does not record its cameras. Give the poses it was begun with.")
    added = {shot.stem for shot in record.added_views}
    return [shot for shot in read_shots(out) if shot.stem not in added]


def _blocked_view_notes(plan: Plan, points: Points) -> list[str]:
    low, high = plan.to_dataset(plan.bounds)
    margin = 0.02 * np.linalg.norm(high - low)
    inside = (np.abs(points["position"] - (low + high) / 2) < (high - low) / 2 + margin).all(1)
    checked = sampled_views(plan)
    blocked = set(checked) - set(points["shot"][inside].tolist())
    if not blocked:
        return []
    return [
        f"{len(blocked)} of {len(checked)} views checked show no surface of the subject, such as "
        f"{plan.shots[min(blocked)].stem}. If something is in the way, turn on isolate."
    ]
