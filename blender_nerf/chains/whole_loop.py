"""Make a NeRF."""

from __future__ import annotations

from ...backend.core.train_settings import TrainSettings
from ..activity import Activity, Steps
from ..setting_groups import read_settings
from .comparing import compare
from .datasets import export
from .results import import_results
from .training import train


def make_a_nerf(activity: Activity) -> Steps:
    read_settings(TrainSettings, activity.scene.nerflab.train)  # fail now, not after the export
    yield from export(activity)
    trained = yield from train(activity)
    if activity.stop_requested:
        return trained
    compared = yield from compare(activity)  # first, so that Import finds the views rendered
    imported = yield from import_results(activity)
    return f"{compared} {imported}"
