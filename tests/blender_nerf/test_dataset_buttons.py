"""Estimate, Check Dataset, Light Field and Improve."""

import json
import re
from pathlib import Path

import bpy
import numpy as np
import pytest
from mathutils import Matrix
from nerflab.backend.core.run import Run
from nerflab.blender_nerf.operators.activity import Activity
from nerflab.synthetic.record import read_record

ops = bpy.ops.nerflab


def test_estimate_answers_for_the_panels_settings_and_writes_nothing(quick_scene, tmp_path):
    ops.estimate()
    assert "9 training views" in Activity.latest.message
    assert not list(tmp_path.iterdir())


def test_check_dataset_names_a_turned_camera(quick_scene):
    state = quick_scene.nerflab
    state.export.train_views, state.export.resolution = 20, (64, 64)
    ops.export()
    path = Path(state.dataset_path, "transforms_train.json")
    listed = json.loads(path.read_text())
    frame = listed["frames"][7]
    turned = np.array(frame["transform_matrix"]) @ np.array(Matrix.Rotation(0.07, 4, "X"))
    frame["transform_matrix"] = turned.tolist()
    path.write_text(json.dumps(listed))
    ops.check_dataset()
    assert f"wrong: 1 ({Path(frame['file_path']).name})" in Activity.latest.message
    assert Activity.latest.is_alarming
    ops.open_finding()
    assert bpy.data.images[Activity.latest.picture.name].size[0] > 100
    ops.dismiss()
    assert not ops.open_finding.poll()


def test_light_field_takes_the_panels_settings(quick_scene):
    state = quick_scene.nerflab
    state.export.rig = "grid"
    ops.export()
    settings = state.light_field
    settings.focus, settings.aperture, settings.kernel, settings.storage = 5, 0, "cubic", False
    ops.light_field()
    folder = Activity.latest.picture.parent
    result = json.loads((folder / "lightfield.json").read_text())
    assert [each["depth"] for each in result["photographs"]] == [5]
    assert result["aperture_views"] == 1 and (folder / "cubic").is_dir()


def test_improve_adds_views_after_the_results_were_imported_and_shown(quick_scene):
    state = quick_scene.nerflab
    state.train.steps, state.import_depth_meshes = 40, True
    ops.run_all()
    state.score_index = 0
    ops.add_empties()
    ops.show_field()
    state.train.steps, state.improve.views = 5, 3
    ops.improve()
    run = Run.open(Path(state.run_path))
    assert len(run.checksums) == len(run.read_dataset().splits["train"]) == 12
    assert run.statistics["total_steps"] == 45 and "Added 3" in Activity.latest.message


def test_improve_refuses_a_dataset_that_was_not_exported_here(trained):
    Path(trained.dataset_path, "nerflab/export.json").unlink()
    with pytest.raises(RuntimeError, match="did not export it"):
        ops.improve()


def test_make_a_nerf_says_how_long_it_will_take_and_samples_quickly(quick_scene, tmp_path):
    state = quick_scene.nerflab
    state.train.use_steps, state.train.quality = False, "best"
    bpy.ops.nerflab.expected_time()
    minutes = re.search(r"will take about ([\d.]+) min", Activity.latest.message)
    assert 5 < float(minutes[1]) < 7 and not (tmp_path / "out").exists()
    state.train.steps = 5
    bpy.ops.nerflab.run_all()
    assert read_record(Path(state.dataset_path)).settings["sampling"] == "quick"
