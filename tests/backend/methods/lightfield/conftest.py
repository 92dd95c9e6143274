import json
from dataclasses import replace

import numpy as np
import pytest
from nerflab.backend.compute.launch import Device
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.core.dataset import View
from nerflab.backend.core.method_table import Frame
from nerflab.backend.imaging import metrics
from nerflab.backend.imaging.images import write_depth, write_png


class PreparedScene:
    """Cards that face a tilted planar rig far from the origin, rendered in closed form."""

    pose = look_at(np.array([300.0, -200.0, 50.0]), np.array([290.0, -170.0, 40.0]))
    size, focal, spacing = (64, 48), 80.0, 0.2
    wall, card = (5.0, 99.0), (2.5, 0.4)  # depth, and half the side
    bounds = pose[:3, 3] + np.array([[-9.0], [9.0]])

    def __init__(self, folder):
        self.folder, self.cards, self.device = folder, [self.wall], Device(2)

    def camera(self, column, row, forward=0.0, **changes):
        """Cell (2, 2) is in front of the cards' middle."""
        pose = self.pose.copy()
        pose[:3, 3] += pose[:3, :3] @ [
            (column - 2) * self.spacing,
            (2 - row) * self.spacing,
            -forward,
        ]
        width, height = self.size
        centred = Camera(width, height, self.focal, self.focal, width / 2, height / 2, pose)
        return replace(centred, **changes)

    def grid(self, rows=5, columns=5):
        return [self.camera(column, row) for row in range(rows) for column in range(columns)]

    def render(self, camera, crop=None, antialias=True):
        shape = camera.height, camera.width
        ends = (camera.unproject(camera.pixel_centres(), np.full(shape, z)) for z in (0.0, 1.0))
        start, end = ((each - self.pose[:3, 3]) @ self.pose[:3, :3] for each in ends)
        rgba, depth = np.zeros((*shape, 4), np.float32), np.zeros(shape, np.float32)
        for distance, half in sorted(self.cards, reverse=True):
            planar = (-distance - start[..., 2]) / (end - start)[..., 2]
            place = (start + planar[..., None] * (end - start))[..., :2]
            waves = place / distance @ [[40, -25, 9], [12, 31, -43]] + distance
            hit = (np.abs(place) < half).all(axis=-1)
            rgba[hit], depth[hit] = np.dstack([0.5 + 0.4 * np.sin(waves), hit])[hit], planar[hit]
        return Frame(rgba, depth)

    def capture(self, cameras=None, images=None, depth=True, split="train"):
        """Writes a split. `images` replace what the cameras see."""
        views, frames = [], []
        for index, camera in enumerate(cameras or self.grid()):
            frame, name = self.render(camera), f"{split}_{index}"
            image_path, depth_path = self.folder / f"{name}.png", self.folder / f"{name}.depth.exr"
            write_png(image_path, frame.rgba if images is None else images[index])
            if depth:
                write_depth(depth_path, frame.depth)
            views.append(View(name, camera, image_path, depth_path if depth else None))
            frames.append({"file_path": name, "transform_matrix": camera.camera_to_world.tolist()})
        document = json.dumps({"fl_x": self.focal, "frames": frames})
        (self.folder / f"transforms_{split}.json").write_text(document)
        return views

    def score(self, rgba, camera):
        """PSNR against the truth."""
        return metrics.psnr(metrics.on_white(rgba), metrics.on_white(self.render(camera).rgba))


@pytest.fixture
def studio(tmp_path):
    return PreparedScene(tmp_path / "data é")
