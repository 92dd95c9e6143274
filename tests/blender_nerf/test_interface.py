"""Settings, tooltips, reasons and the overlay."""

import subprocess
import sys
from pathlib import Path

import bpy
import numpy as np
import pytest
from nerflab.backend.core.settings.train import TrainSettings
from nerflab.blender_nerf.common import preferences, scene_state
from nerflab.blender_nerf.operators import background, instant
from nerflab.blender_nerf.properties import scene_properties
from nerflab.blender_nerf.properties.setting_groups import export_settings, read_settings
from nerflab.blender_nerf.ui import overlay
from nerflab.blender_nerf.ui.backend_panel import Preferences
from nerflab.synthetic.export_settings import ExportSettings


def test_untouched_properties_are_the_settings_defaults(scene):
    assert export_settings(scene) == ExportSettings()
    assert read_settings(TrainSettings, scene.nerflab.train) == TrainSettings()


def test_an_automatic_setting_counts_from_when_it_is_set_until_it_is_switched_off(scene):
    export = scene.nerflab.export
    export.resolution, export.distance, export.poses = (30, 20), 1e-5, "for another rig"
    assert export_settings(scene) == ExportSettings(resolution=(30, 20), distance=1e-5)
    export.use_resolution = False
    assert export_settings(scene).resolution is None


def test_settings_of_the_other_method_are_left_out(scene):
    train = scene.nerflab.train
    train.refine_poses, train.network = True, "small"
    assert read_settings(TrainSettings, train) == TrainSettings(refine_poses=True)
    train.method = "classic"
    assert read_settings(TrainSettings, train) == TrainSettings(method="classic", network="small")


def test_enabling_imports_nothing_slow():
    # The bpy module has numpy loaded already, which Blender itself has not.
    script = """
import sys, bpy, nerflab
sys.modules["numpy"] = sys.modules["venv"] = None
nerflab.register()
bpy.ops.wm.read_homefile(use_factory_startup=True)
print("Loaded:", *sys.modules)
nerflab.unregister()
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "nerflab.blender_nerf.ui.panels" in ran.stdout, ran.stderr
    assert not any(f".{name}" in ran.stdout for name in ("chains", "readers", "synthetic.blender"))


def test_every_control_has_a_tooltip(scene):
    for group in (*scene_properties.CLASSES, Preferences):
        assert all(group.bl_rna.properties[name].description for name in group.__annotations__)
    assert all(len(each.bl_description) > 20 for each in (*background.CLASSES, *instant.CLASSES))


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("train", "no dataset yet"),
        ("import_cameras", "no dataset yet"),
        ("continue_training", "no field yet"),
        ("import_results", "no field yet"),
        ("compare", "no field yet"),
        ("show_field", "no field yet"),
        ("check_dataset", "no dataset yet"),
        ("light_field", "no dataset yet"),
        ("improve", "no field yet"),
        ("open_report", "Press Compare"),
        ("open_finding", "draw a picture"),
        ("stop", "Nothing is running"),
        ("open_picture", "Choose a view"),
        ("set_up", "Allow Online Access"),
    ],
)
def test_a_disabled_button_says_why(scene, name, reason):
    with pytest.raises(RuntimeError, match=reason):
        getattr(bpy.ops.nerflab, name)()


def test_a_deleted_run_is_named(scene, tmp_path):
    scene.nerflab.run_path = str(tmp_path / "gone")
    with pytest.raises(RuntimeError, match="gone holds no run"):
        bpy.ops.nerflab.compare()


def test_the_backend_is_this_python_unless_the_preferences_name_another(scene, monkeypatch):
    assert preferences.backend_command()[0] == sys.executable
    monkeypatch.setattr(preferences.current(), "python_path", "/no/python")
    with pytest.raises(RuntimeError, match="no Python at /no/python"):
        bpy.ops.nerflab.doctor()


def test_output_goes_beside_a_saved_file_and_otherwise_to_the_home_folder(scene, tmp_path):
    scene.nerflab.property_unset("output_path")
    assert scene_state.output_folder(scene) == Path.home() / "nerflab"
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"))
    assert scene_state.output_folder(scene) == tmp_path.resolve() / "nerflab"


def test_the_overlay_follows_the_settings_and_the_scene(scene):
    scene.nerflab.export.train_views, scene.nerflab.export.val_views = 7, 0
    overlay.replan()
    counts = {key: len(lines) // 2 for key, lines in overlay.sketch.lines.items()}
    assert counts == {"bounds": 12, "train": 7 * 8, "test": 10 * 8}
    for name, value in (("seed", 1), ("distance", 9), ("use_distance", False)):
        assert not overlay.sketch.stale
        setattr(scene.nerflab.export, name, value)
        bpy.context.view_layer.update()
        assert overlay.sketch.stale
        overlay.replan()
    bpy.data.objects["Cube"].location.x = 10
    bpy.context.view_layer.update()
    assert overlay.sketch.stale
    overlay.replan()
    np.testing.assert_allclose(overlay.sketch.lines["bounds"].min(0), [9, -1, -1], atol=1e-5)
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    overlay.replan()
    assert overlay.sketch.problem and not overlay.sketch.lines


def test_the_choices_that_0_3_0_saved_in_a_blend_keep_their_meaning(scene, tmp_path):
    export = scene.nerflab.export
    saved = {"rig": ("cameras", 8), "background": ("world", 1), "view_transform": ("scene", 1)}
    for name, (choice, number) in saved.items():
        assert export.bl_rna.properties[name].enum_items[choice].value == number
    export.denoise = True
    export.property_unset("use_denoise")
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "old.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "old.blend"))
    assert export_settings(bpy.context.scene).denoise is True
