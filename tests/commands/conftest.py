import json

import numpy as np
import pytest
from nerflab import api
from nerflab.backend.core.method_table import Frame
from nerflab.backend.core.run import Run
from nerflab.backend.geometry.fusion import cameras_around
from nerflab.backend.imaging.images import write_depth, write_png


class Ball:
    """An exact method: a sphere far from the origin, coloured by its normal."""

    centre, radius = np.array([30.0, -20.0, 5.0]), 2.0
    bounds = np.array([centre - radius, centre + radius])

    def colour_at(self, points):
        return 0.5 + 0.4 * (points - self.centre) / self.radius

    def render(self, camera, crop=None, antialias=True):
        pixels = camera.pixel_centres()
        rays = camera.unproject(pixels, np.ones(pixels.shape[:2])) - camera.position
        offset = camera.position - self.centre
        a, b, c = (rays**2).sum(-1), rays @ offset, offset @ offset - self.radius**2
        hit = b * b > a * c
        depth = (-b - np.sqrt(np.maximum(b * b - a * c, 0))) / a * hit
        rgb = self.colour_at(camera.position + rays * depth[..., None]) * hit[..., None]
        return Frame(np.dstack([rgb, hit]).astype(np.float32), depth.astype(np.float32))


@pytest.fixture
def ball():
    return Ball()


@pytest.fixture
def dataset(tmp_path, ball, monkeypatch):
    """The ball's views, 0.1 too dark in red and 2% too deep."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "data é"
    for split, count in {"train": 20, "test": 5}.items():
        frames = []
        for index, camera in enumerate(cameras_around(ball.bounds, count)):
            frame, name = ball.render(camera.resized(32, 32)), f"{split}/r_{index}"
            write_png(folder / f"{name}.png", frame.rgba - [0.1, 0, 0, 0])
            write_depth(folder / f"{name}.depth.exr", frame.depth * 1.02)
            frames.append({"file_path": name, "transform_matrix": camera.camera_to_world.tolist()})
        document = {"camera_angle_x": 2 * np.arctan(1 / camera.fx), "frames": frames}
        (folder / f"transforms_{split}.json").write_text(json.dumps(document))
    return folder


@pytest.fixture
def run(tmp_path, dataset, ball, monkeypatch):
    """A run whose model is the exact ball."""
    monkeypatch.setattr(api, "_open_method", lambda run, device, name=None: ball)
    Run(tmp_path / "run", dataset, {"method": "fast"}, (32, 32), [], {"used_depth": True}).save()
    return tmp_path / "run"


class Faded(Ball):
    """Darker the higher its camera is, missing its left half, and unsure by 1% of its depth."""

    def render(self, camera, crop=None, antialias=True):
        frame = super().render(camera)
        frame.rgba[..., :3] *= 0.6 + 0.3 * camera.forward[2]
        frame.rgba[:, : camera.width // 2] = 0
        return Frame(frame.rgba, frame.depth, frame.depth * 0.01)


@pytest.fixture
def add_run(run, dataset, ball, monkeypatch):
    """Makes more runs, whose model is the faded ball. Image-based methods are the exact one."""
    monkeypatch.setattr(
        api,
        "_open_method",
        lambda opened, device, name=None: ball if opened.folder == run else Faded(),
    )

    def add(folder, dataset=dataset, **settings):
        curve = [{"seconds": 2.0 * n, "step": n, "psnr": 15.0 + n} for n in (1, 2, 3)]
        added = Run(folder, dataset, {"method": "fast", **settings}, (32, 32), curve=curve)
        added.save()
        added.model_path.write_bytes(bytes(1234))
        return folder

    return add
