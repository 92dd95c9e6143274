"""Works out what an export needs, before making it."""

from __future__ import annotations

import tempfile
import time
from pathlib import Path
from typing import Any

from ...backend.core.errors import NerfLabError
from ...backend.core.monitor import Monitor
from ..estimate import Costs, describe_needs
from ..points import BYTES_PER_POINT, MOST_POINTS, sampled_views
from ..settings import ExportSettings
from .cycles_preferences import Preferences
from .probes import Prober
from .studio import prepare_studio


def estimate_open(
    context: Any,
    settings: ExportSettings,
    monitor: Monitor,
    source: str,
    preferences: Preferences | None = None,
) -> dict[str, Any]:
    began = time.monotonic()
    studio = prepare_studio(context, settings, source, preferences=preferences)
    for note in studio.notes:
        monitor.note(note)
    plan = studio.plan
    with tempfile.TemporaryDirectory(prefix="nerflab-", ignore_cleanup_errors=True) as scratch:
        prober = Prober(studio, Path(scratch), monitor)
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
    return describe_needs(plan, settings, ranges, per_view, fixed) | studio.report(studio.notes)
