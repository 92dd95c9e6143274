"""Every button that renders with Cycles takes the open Blender's preferences, saved or not."""

import shutil
from pathlib import Path

import bpy
import pytest
from nerflab.blender_nerf.operators.activity import Activity
from nerflab.synthetic.blender.cycles_preferences import adopt, live_preferences

ops = bpy.ops.nerflab
CARD = "A card that was unplugged"


@pytest.fixture
def backend():
    """Chosen, with a card that the worker can only know of from here."""
    own = bpy.context.preferences.addons["cycles"].preferences
    own.compute_device_type = own.get_device_types(bpy.context)[1][0]
    card = own.devices.add()
    card.name, card.id, card.type = CARD, "unplugged", own.compute_device_type
    before = live_preferences()
    yield own.compute_device_type
    after = live_preferences()
    adopt({})
    assert after == before


def test_the_buttons_tell_of_the_unsaved_choice(quick_scene, backend):
    state = quick_scene.nerflab
    state.train.steps, state.improve.views = 40, 1
    quick_scene.render.resolution_x = quick_scene.render.resolution_y = 32
    for button in (ops.export, ops.train, ops.improve, ops.compare_view):
        button()
        assert button.idname() == ops.train.idname() or CARD in " ".join(Activity.latest.notes)
    assert quick_scene.cycles.device == "CPU"

    state.export.device = "cpu"
    shutil.rmtree(Path(state.dataset_path, "val"))
    state.unfinished_path = state.dataset_path
    Path(state.dataset_path, "transforms_train.json").unlink()
    ops.resume_export()
    assert Activity.latest.notes[-1] == "Cycles renders on the CPU."
