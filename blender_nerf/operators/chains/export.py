"""Making a dataset, and looking at one without training on it."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from ....backend.core.files.folders import next_vacant
from ....backend.core.jobs.tasks import Task
from ....backend.core.settings.commands import LightFieldSettings
from ....synthetic.blender.snapshot import start_estimate, start_export
from ....synthetic.export_settings import ExportSettings
from ....synthetic.record import settings_for
from ...common.scene_state import absolute, output_folder
from ...properties.setting_groups import export_settings, read_settings
from ..activity import Activity, Steps
from .shared import on_open_scene, pass_on_warnings


def estimate(activity: Activity) -> Steps:
    result = yield on_open_scene(activity, start_estimate, export_settings(activity.scene))
    headline, *activity.details = result["lines"]
    return str(headline)


def export(activity: Activity, settings: ExportSettings | None = None) -> Steps:
    out = next_vacant(output_folder(activity.scene), "dataset")
    return (yield from _export(activity, out, settings or export_settings(activity.scene)))


def resume_export(activity: Activity) -> Steps:
    out = absolute(activity.scene.nerflab.unfinished_path)
    given = {"resume": True, "device": activity.scene.nerflab.export.device}
    return (yield from _export(activity, out, settings_for(out, given)))


def check(activity: Activity) -> Steps:
    cameras = next_vacant(output_folder(activity.scene), "check") / "cameras.png"
    dataset = absolute(activity.scene.nerflab.dataset_path)
    result = yield activity.backend(Task.INSPECT, dataset=dataset, plot=cameras)
    pass_on_warnings(activity, result)
    verdict = result["verification"]
    activity.show(Path(verdict["picture"] or cameras))
    activity.is_alarming = bool(verdict["suspects"])
    conclusion = [line for line in verdict["lines"] if line.startswith("Poses")]
    figures = [line for line in verdict["lines"] if line not in conclusion]
    activity.details = [*result["summary"], *figures]
    return "\n".join(conclusion)


def light_field(activity: Activity) -> Steps:
    state = activity.scene.nerflab
    result = yield activity.backend(
        Task.LIGHTFIELD,
        dataset=absolute(state.dataset_path),
        out=next_vacant(output_folder(activity.scene), "light-field"),
        **asdict(read_settings(LightFieldSettings, state.light_field)),
    )
    pass_on_warnings(activity, result)
    if "picture" in result:  # unpacking a stored light field draws none
        activity.show(Path(result["folder"], result["picture"]))
    headline, *activity.details = result["lines"]
    return str(headline)


def _export(activity: Activity, out: Path, settings: ExportSettings) -> Steps:
    job = on_open_scene(activity, start_export, out, settings)
    activity.scene.nerflab.unfinished_path = str(out)
    result = yield job
    state = activity.scene.nerflab
    state.dataset_path, state.unfinished_path = str(out), ""
    return f"Exported {sum(result['views'].values())} views to {out}."
