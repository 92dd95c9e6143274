"""The add-on in real bpy, and an exact field (a flat-coloured ball) in place of a trained one."""

import json
import os
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import bpy
import nerflab
import numpy as np
import pytest
from nerflab.backend.core.jobs.tasks import resolve
from nerflab.backend.core.method_table import Frame
from nerflab.backend.core.monitor import Monitor
from nerflab.backend.core.run import Run
from nerflab.backend.serving.view_server import ViewServer
from nerflab.blender_nerf.operators.activity import Activity


class Ball:
    centre, radius, srgb = np.array([0.3, -0.2, 0.5]), 0.8, np.array([0.8, 0.4, 0.2])
    spread = 0.005  # its uncertainty is this times its depth squared
    bounds = np.stack([centre - radius, centre + radius])

    def render(self, camera, crop=None, antialias=True):
        pixels = camera.pixel_centres()
        start = camera.unproject(pixels, np.zeros(pixels.shape[:2]))
        step = camera.unproject(pixels, np.ones(pixels.shape[:2])) - start
        offset = start - self.centre
        a, b, c = (step**2).sum(-1), (step * offset).sum(-1), (offset**2).sum(-1) - self.radius**2
        hit = b * b > a * c
        depth = (-b - np.sqrt(np.where(hit, b * b - a * c, 0))) / a
        if crop is not None:
            points = start + step * depth[..., None]
            hit &= ((points >= crop[0]) & (points <= crop[1])).all(-1)
        rgba = np.append(self.srgb, 1) * hit[..., None]
        depth = (depth * hit).astype(np.float32)
        return Frame(rgba.astype(np.float32), depth, self.spread * depth**2)


@pytest.fixture
def ball():
    return Ball()


@pytest.fixture
def scene(tmp_path):
    """Blender's factory scene, with the add-on registered."""
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    nerflab.register()
    bpy.context.scene.nerflab.output_path = str(tmp_path / "out")
    yield bpy.context.scene
    nerflab.unregister()


@pytest.fixture
def quick_scene(scene, monkeypatch):
    """Backend tasks run in this process, so that PyTorch loads once. Exports are tiny."""

    def backend(activity, task, **arguments):
        result = as_sent(resolve(task)(**as_sent(arguments), monitor=activity))
        return SimpleNamespace(result=result, finished=True, poll=lambda _: True, kill=lambda: None)

    def as_sent(value):
        return json.loads(json.dumps(value, default=os.fspath))

    monkeypatch.setattr(Activity, "backend", backend)
    export = scene.nerflab.export
    export.resolution, export.samples = (32, 32), 2
    export.train_views, export.val_views, export.test_views = 9, 1, 2
    scene.nerflab.train.steps = 10
    return scene


@pytest.fixture
def trained(quick_scene, tmp_path):
    """`scene.nerflab`, with a copy of the stored run and its dataset as the current ones."""
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", tmp_path / "stored")
    state = quick_scene.nerflab
    state.run_path, state.dataset_path = (str(tmp_path / "stored" / n) for n in ("run", "dataset"))
    return state


@pytest.fixture
def ball_scene(scene, ball, tmp_path, monkeypatch):
    """The current run is the ball, served by the real view server in a thread."""

    class ServerThread(Monitor):
        def __init__(self, command, task, arguments):
            server = ViewServer(ball, arguments["folder"])
            self.thread = threading.Thread(target=server.serve, args=(self,))
            self.thread.start()

        def poll(self):
            return False

        def kill(self):
            self.stop_requested = True
            self.thread.join()

    monkeypatch.setattr("nerflab.blender_nerf.engine.view_client.Job", ServerThread)
    run = Run(tmp_path / "run", tmp_path / "dataset", {"method": "fast"}, (8, 8))
    run.bounds = ball.bounds.tolist()
    run.save()
    run.model_path.touch()
    scene.nerflab.run_path = str(run.folder)
    return scene
