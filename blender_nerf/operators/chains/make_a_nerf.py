"""Make a NeRF, and how long it will take."""

from __future__ import annotations

from dataclasses import replace

from ....backend.core.settings.train import TrainSettings
from ....synthetic.blender.snapshot import start_estimate
from ....synthetic.estimate import duration_in_words
from ....synthetic.export_settings import ExportSettings
from ...properties.setting_groups import export_settings, read_settings
from ..activity import Activity, Steps
from .compare import compare
from .export import export
from .import_results import import_results
from .shared import on_open_scene
from .train import train

_STEPS_PER_SECOND = 50  # on two cores
_OTHER_SECONDS = 15  # loading, comparing and importing


def make_a_nerf(activity: Activity) -> Steps:
    activity.seconds_afterwards = _seconds_after_export(activity)  # bad settings fail here
    yield from export(activity, _export_settings(activity))
    activity.seconds_afterwards = None
    trained = yield from train(activity)
    if activity.stop_requested:
        return trained
    compared = yield from compare(activity)  # first, so that Import finds the views rendered
    imported = yield from import_results(activity)
    return f"{compared} {imported}"


def expected_time(activity: Activity) -> Steps:
    afterwards = _seconds_after_export(activity)
    result = yield on_open_scene(activity, start_estimate, _export_settings(activity))
    rendering = result["chosen"]["seconds"]
    return (
        f"Make a NeRF will take about {duration_in_words(rendering + afterwards)}, of which "
        f"rendering is {duration_in_words(rendering)}."
    )


def _export_settings(activity: Activity) -> ExportSettings:
    settings = export_settings(activity.scene)
    return replace(settings, sampling="quick") if settings.sampling == "auto" else settings


def _seconds_after_export(activity: Activity) -> float:
    settings = read_settings(TrainSettings, activity.scene.nerflab.train)
    training = settings.steps / _STEPS_PER_SECOND if settings.steps else settings.budget_seconds
    return training + _OTHER_SECONDS
