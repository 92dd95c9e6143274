"""Datasets of an analytic ball, so that the right answer is known for any camera."""

import json
from dataclasses import replace

import numpy as np
import pytest
from nerflab import api
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.imaging.images import write_depth, write_png


class BallScene:
    """Coloured by its normals. With `sky`, it stands before a background at infinity."""

    def __init__(self, centre=(0, 0, 0), radius=1.0, sky=False):
        self.centre, self.radius, self.sky = np.array(centre, float), radius, sky

    def camera(self, index, count, size=48, turn=0.0):
        z, angle = 0.9 - 1.8 * (index + 0.5) / count, 2.39996 * index + turn
        way = np.array([np.cos(angle), np.sin(angle), 0]) * np.sqrt(1 - z * z) + [0, 0, z]
        pose = look_at(self.centre + 4 * self.radius * way, self.centre)
        return Camera(size, size, 1.4 * size, 1.4 * size, size / 2, size / 2, pose)

    def see(self, camera):
        """RGBA averaged over each pixel, and depth at its centre."""
        fine, _ = self._trace(camera.resized(3 * camera.width, 3 * camera.height))
        mean = fine.reshape(camera.height, 3, camera.width, 3, 4).mean(axis=(1, 3))
        mean[..., :3] /= np.maximum(mean[..., 3:], 1e-9)
        return mean, self._trace(camera)[1]

    def _trace(self, camera):
        pixels = camera.pixel_centres()
        start = camera.unproject(pixels, np.zeros(pixels.shape[:2]))
        step = (camera.unproject(pixels, np.ones(pixels.shape[:2])) - start) / self.radius
        start = (start - self.centre) / self.radius
        a, b = (step * step).sum(-1), (start * step).sum(-1)
        root = b * b - a * ((start * start).sum(-1) - 1)
        hit = root > 0
        depth = np.where(hit, (-b - np.sqrt(np.abs(root))) / a, 0)
        ball = 0.5 + 0.4 * np.sin(3 * (start + depth[..., None] * step))
        sky = (0.5 + 0.3 * step / np.sqrt(a)[..., None]) * self.sky
        return np.dstack([np.where(hit[..., None], ball, sky), hit | self.sky]), depth

    def write(self, folder, views=30, spoil=lambda index, camera, rgba: (camera, rgba)):
        for split, count in (("train", views), ("test", 3)):
            frames = []
            for index in range(count):
                camera = self.camera(index, count, turn=1.0 * (split == "test"))
                rgba, depth = self.see(camera)
                if split == "train":
                    camera, rgba = spoil(index, camera, rgba)
                write_png(folder / split / f"{index}.png", rgba)
                write_depth(folder / split / f"{index}.depth.exr", depth)
                pose = camera.camera_to_world.tolist()
                frames.append({"file_path": f"{split}/{index}", "transform_matrix": pose})
            record = {"fl_x": camera.fx, "frames": frames}
            (folder / f"transforms_{split}.json").write_text(json.dumps(record))
        return folder

    def odd_cameras(self):
        plain = self.camera(3, 7, turn=0.3)
        per_unit = 18 / self.radius
        return {
            "shifted": replace(plain, width=41, height=55, cx=15.5, fy=plain.fy * 1.1),
            "distorted": replace(plain, distortion=(-0.4, 0.1, 0.02, -0.03, 0.0)),
            "orthographic": replace(plain, fx=per_unit, fy=per_unit, orthographic=True),
        }


@pytest.fixture(scope="session")
def ball_scene():
    return BallScene


@pytest.fixture(scope="session")
def trained_ball(tmp_path_factory):
    """A small ball far from the origin: the scene, its dataset and a run."""
    scene, folder = BallScene(centre=(40, -7, 3), radius=0.02), tmp_path_factory.mktemp("ball")
    dataset = scene.write(folder / "dataset")
    api.train(dataset, folder / "run", steps=150, device="cpu")
    return scene, dataset, folder / "run"
