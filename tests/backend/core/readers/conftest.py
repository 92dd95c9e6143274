import json
import shutil

import numpy as np
import pytest
from nerflab.backend.core.camera import look_at
from PIL import Image


class Sample:
    """A clean dataset of three 40x30 views, to be spoilt in one way."""

    def __init__(self, folder):
        self.folder = folder
        self.poses = [
            look_at([40 + np.cos(a), np.sin(a), 1], np.array([40, 0, 0])) for a in range(3)
        ]
        self.top = {"fl_x": 50.0, "fl_y": 50.0, "cx": 20.0, "cy": 15.0, "w": 40, "h": 30}
        self.frames = [
            {"file_path": f"images/v{index}.png", "transform_matrix": pose.tolist()}
            for index, pose in enumerate(self.poses)
        ]
        for frame in self.frames:
            self.image(frame["file_path"])

    def ring(self, count, listed="images/v#.png", stored=None):
        """Replaces the views. `#` stands for each one's number."""
        shutil.rmtree(self.folder)
        angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
        self.poses = [look_at([3 * np.cos(a), 3 * np.sin(a), 1], np.zeros(3)) for a in angles]
        self.frames = [
            {"file_path": listed.replace("#", str(index)), "transform_matrix": pose.tolist()}
            for index, pose in enumerate(self.poses)
        ]
        self.folder.mkdir()
        self.images(stored or listed)

    def images(self, pattern, size=(40, 30)):
        for index in range(len(self.frames)):
            self.image(pattern.replace("#", str(index)), size)

    def image(self, name, size=(40, 30), **options):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, "red").save(self.folder / name, **options)

    def save(self, name="transforms.json", encoding="utf-8"):
        text = json.dumps({**self.top, "frames": self.frames})
        (self.folder / name).write_text(text, encoding=encoding)
        return self.folder


@pytest.fixture
def sample(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Sample(tmp_path / "données 景")
