from pathlib import Path

import bpy
import pytest
from nerflab import api
from nerflab.backend.core.errors import NerfLabError
from PIL import Image


def test_the_demo_ends_with_a_picture_and_a_blend_of_results(tmp_path, monkeypatch):
    small = {"resolution": (32, 32), "train_views": 12, "samples": 2}
    monkeypatch.setattr(api, "_DEMO_EXPORT", api._DEMO_EXPORT | small)
    monkeypatch.setattr(api, "_DEMO_SECONDS", 2)
    result = api.demo(tmp_path / "demo")
    assert Image.open(result["picture"]).width > 3 * 32
    assert result["psnr"] > 14
    assert [each.name for each in (tmp_path / "demo").glob("*.blend*")] == ["demo.blend"]
    moved = (tmp_path / "demo").rename(tmp_path / "moved")
    bpy.ops.wm.open_mainfile(filepath=str(moved / Path(result["blend"]).name))
    cameras = bpy.data.collections["NeRF run"].objects
    assert len(cameras) == 4
    for camera in cameras:
        assert camera.data.background_images[0].image.size[:] == (32, 32)
        assert max(bpy.data.images[f"{camera.name}.depth"].pixels) > 1.5


def test_the_demo_leaves_an_occupied_folder_alone(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(NerfLabError, match="already holds other files"):
        api.demo(tmp_path)
    assert [each.name for each in tmp_path.iterdir()] == ["mine.txt"]
