"""However a job ends, there is a message and no process is left."""

import contextlib
import subprocess
import sys
import time

import bpy
import nerflab
import psutil
import pytest
from nerflab.blender_nerf.operators.activity import Activity, running
from nerflab.blender_nerf.operators.chains import export

pytestmark = pytest.mark.windows


def start_export(scene, until_rendering=False):
    settings = scene.nerflab.export
    settings.resolution, settings.samples, settings.train_views = (16, 16), 1, 30
    before = set(psutil.Process().children())
    activity = Activity("Export", scene, export.export)
    assert activity.advance()
    (worker,) = set(psutil.Process().children()) - before
    while until_rendering and activity.stage != "Rendering":
        assert activity.advance()
        time.sleep(0.002)
    return activity, worker


def test_a_killed_worker_is_reported_and_frees_the_buttons(scene):
    activity, worker = start_export(scene)
    with pytest.raises(RuntimeError, match="Export is running"):
        bpy.ops.nerflab.export()
    worker.kill()
    activity.run_blocking()
    assert activity.failed and "ended unexpectedly" in activity.message
    assert bpy.ops.nerflab.export.poll() and not scene.nerflab.dataset_path


def test_opening_another_file_stops_the_job(scene):
    activity, worker = start_export(scene)
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    assert "another file was opened" in activity.message
    assert not running() and not worker.is_running()


def test_disabling_the_add_on_stops_the_job(scene):
    _, worker = start_export(scene)
    nerflab.unregister()
    nerflab.register()
    assert not running() and not worker.is_running()


def test_a_second_stop_does_not_wait(scene):
    activity, worker = start_export(scene)
    bpy.ops.nerflab.stop()
    bpy.ops.nerflab.stop()
    assert "by force" in activity.message and not worker.is_running()


def test_a_stopped_export_can_be_resumed(scene, tmp_path):
    activity, _ = start_export(scene, until_rendering=True)
    bpy.ops.nerflab.stop()
    activity.run_blocking()
    assert "was stopped" in activity.message and not activity.failed
    scene.nerflab.export.train_views = 3  # the export goes on with its own 30
    bpy.ops.nerflab.resume_export()
    bpy.ops.nerflab.import_cameras()
    assert len(bpy.data.collections["NeRF dataset cameras"].objects) == 45
    assert [each.name for each in (tmp_path / "out").iterdir()] == ["dataset"]


def test_a_worker_does_not_outlive_a_blender_that_crashes(tmp_path):
    script = f"""
import os, bpy, psutil, nerflab
nerflab.register()
from nerflab.blender_nerf.operators import activity
from nerflab.blender_nerf.operators.chains import export
bpy.context.scene.nerflab.output_path = {str(tmp_path)!r}
activity.Activity("Export", bpy.context.scene, export.export).advance()
print(psutil.Process().children()[0].pid, flush=True)
os._exit(1)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    pid = int(next(line for line in output.splitlines() if line.isdigit()))
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.05)
    assert not (tmp_path / "dataset/transforms_train.json").exists()


def test_an_empty_scene_gives_one_message(scene):
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    with pytest.raises(RuntimeError, match="Cannot export the open scene"):
        bpy.ops.nerflab.run_all()
    assert not running()
