"""Run by test_extension_zip in a Blender of its own: installs the zip and uses it by script.

If NERFLAB_TEST_WHEELS names a folder of the real packages' wheels, it begins with Set Up.
"""

import os
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import bpy
import numpy as np
import psutil

archive, folder = sys.argv[1], Path(sys.argv[2])
bpy.ops.extensions.package_install_files(
    filepath=archive, repo="user_default", enable_on_install=True
)
ADDON = "bl_ext.user_default.nerflab.blender_nerf"
activities, chains = (
    import_module(f"{ADDON}.{name}") for name in ("operators.activity", "operators.chains.train")
)
ops, scene = bpy.ops.nerflab, bpy.context.scene
state = scene.nerflab
if wheels := os.environ.get("NERFLAB_TEST_WHEELS"):
    preferences = import_module(f"{ADDON}.common.preferences")
    preferences.current().wheel_folder, preferences.current().build = wheels, "cpu"
    ops.set_up()
    assert Path(preferences.backend_command()[0]).is_relative_to(os.environ["XDG_DATA_HOME"])
    assert "is not installed" not in activities.Activity.latest.message
bpy.ops.wm.save_as_mainfile(filepath=str(folder / "cube.blend"))
export = state.export
export.resolution, export.samples = (40, 40), 4
export.train_views, export.val_views, export.test_views = 16, 1, 2
state.train.steps = 40
state.compare_nearest = True
state.import_points = state.import_mesh = state.import_volume = state.import_depth_meshes = True

assert ops.run_all() == {"FINISHED"}
assert Path(state.run_path) == folder / "nerflab/run"
imported = bpy.data.collections["NeRF run"].objects
assert sorted(each.type for each in imported) == ["CAMERA"] * 2 + ["MESH"] * 4 + ["VOLUME"]
vertices = np.array([vertex.co for vertex in imported["NeRF Mesh"].data.vertices])
assert abs(np.median(np.abs(vertices).max(1)) - 1) < 0.1, "the mesh is not on the cube"
assert 20 < state.scores[0].psnr <= state.scores[1].psnr
assert [each.name for each in state.method_scores] == ["fast", "nearest"]
assert ops.open_report.poll()
assert scene.camera.name == "Camera" and scene.render.resolution_x == 1920

# Choosing a view looks through its imported camera.
state.score_index = 1
assert scene.camera == imported[state.scores[1].name]
scene.render.resolution_x = scene.render.resolution_y = 40
listed_psnr = state.scores[1].psnr
ops.compare_view()
assert len(state.scores) == 3
assert abs(state.scores[state.score_index].psnr - listed_psnr) < 2

scene.render.engine, scene.render.film_transparent = "NERFLAB", True
scene.view_settings.view_transform, scene.render.dither_intensity = "Standard", 0
scene.render.filepath = str(folder / "f12.png")
bpy.ops.render.render(write_still=True)
f12, listed = (
    np.array(bpy.data.images.load(path).pixels).reshape(-1, 4)
    for path in (scene.render.filepath, state.scores[state.score_index].image)
)
assert np.abs(f12 - listed)[listed[:, 3] > 0.5].max() < 0.01

# A second export overwrites nothing, and does not see what was imported.
state.export.sampling = "quick"
ops.export()
first, second = (sorted(folder.glob(f"nerflab/{n}/test/*.png")) for n in ("dataset", "dataset-2"))
assert first and [each.read_bytes() for each in first] == [each.read_bytes() for each in second]

# Stop keeps the model, and Continue trains on.
state.train.steps = 10**6
training = activities.Activity("Train", scene, chains.train)
while training.advance():
    if training.stage == "Training" and not training.stop_requested:
        ops.stop()
    time.sleep(0.02)
assert Path(state.run_path).name == "run-2", training.message
model = Path(state.run_path, "model.safetensors")
stopped = model.read_bytes()
state.train.steps = 5
ops.continue_training()
assert model.read_bytes() != stopped and not state.scores

# A killed backend leaves its last checkpoint as the current run.
state.train.steps = 10**6
training = activities.Activity("Train", scene, chains.train)
while training.advance() and training.psnr is None:
    time.sleep(0.02)
for worker in psutil.Process().children():
    with suppress(psutil.NoSuchProcess):
        worker.kill()
training.run_blocking()
assert "ended unexpectedly" in training.message and Path(state.run_path).name == "run-3"

assert not {"torch", "numba", "PIL", "nerflab"} & sys.modules.keys()
bpy.ops.preferences.addon_disable(module="bl_ext.user_default.nerflab")
print("The loop ran.")
