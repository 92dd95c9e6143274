"""Make a NeRF."""

from __future__ import annotations

from ....backend.core.settings.train import TrainSettings
from ...properties.setting_groups import read_settings
from ..activity import Activity, Steps
from .compare import compare
from .export import export
from .import_results import import_results
from .train import train


def make_a_nerf(activity: Activity) -> Steps:
    read_settings(TrainSettings, activity.scene.nerflab.train)  # fail now, not after the export
    yield from export(activity)
    trained = yield from train(activity)
    if activity.stop_requested:
        return trained
    compared = yield from compare(activity)  # first, so that Import finds the views rendered
    imported = yield from import_results(activity)
    return f"{compared} {imported}"
