import json
import shutil

import numpy as np
import OpenEXR
import pytest
import torch
from nerflab import api
from nerflab.backend.core.run import Run
from nerflab.backend.imaging.images import (
    compress_highlights,
    expand_highlights,
    linear_from_srgb,
    read_rgba8,
    srgb_from_linear,
    write_depth,
    write_png,
)
from nerflab.backend.methods.registry import open_method


def test_highlights_up_to_a_hundred_times_white_survive_8_bits():
    light = np.geomspace(0.02, 100, 500)
    levels = np.rint(compress_highlights(srgb_from_linear(light)) * 255) / 255
    assert levels.max() <= 1
    found = linear_from_srgb(expand_highlights(torch.from_numpy(levels)).numpy())
    np.testing.assert_allclose(found, light, rtol=0.09)


def test_a_dataset_of_linear_exrs_is_not_clipped(trained_ball, tmp_path):
    scene, original, _ = trained_ball
    dataset = shutil.copytree(original, tmp_path / "dataset")
    for png in dataset.rglob("*.png"):
        rgba = read_rgba8(png) / np.float32(255)
        rgba[..., :3] = 10 * linear_from_srgb(rgba[..., :3]) * rgba[..., 3:]
        OpenEXR.File({}, {"RGBA": rgba}).write(str(png.with_suffix(".exr")))
        png.unlink()
    assert api.train(dataset, tmp_path / "run", steps=150)["statistics"]["hdr"]
    api.train(dataset, tmp_path / "run", steps=20, resume=True)
    camera = scene.camera(1, 5, turn=0.4)
    frame, truth = open_method(Run.open(tmp_path / "run")).render(camera), scene.see(camera)[0]
    solid = truth[..., 3] == 1
    found, expected = (linear_from_srgb(each[solid, :3]) for each in (frame.unclipped, truth))
    assert found.mean() == pytest.approx(10 * expected.mean(), rel=0.05)
    np.testing.assert_array_equal(frame.rgba, frame.unclipped.clip(max=1))


def test_a_veil_that_has_no_depth_is_not_cut_off_by_the_solid_beside_it(ball_scene, tmp_path):
    solid, veil, frames = ball_scene(radius=0.3), ball_scene(centre=(0, 0, 1.1), radius=0.6), []
    for index in range(30):
        camera = ball_scene(centre=(0, 0, 0.7)).camera(index, 30, size=64)
        (rgba, depth), misty = solid.see(camera), veil.see(camera)[0][..., 3]
        rgba = np.where((misty > rgba[..., 3])[..., None], misty[..., None] * [1, 1, 1, 0.4], rgba)
        write_png(tmp_path / f"data/{index}.png", rgba)
        write_depth(tmp_path / f"data/{index}.depth.exr", depth)
        frames.append(camera.to_frame(str(index)))
    (tmp_path / "data/transforms_train.json").write_text(json.dumps({"frames": frames}))
    api.train(tmp_path / "data", tmp_path / "run", steps=150)
    camera = ball_scene(centre=(0, 0, 0.7)).camera(2, 5, size=64)
    opacity = open_method(Run.open(tmp_path / "run")).render(camera).opacity
    assert opacity[veil.see(camera)[0][..., 3] == 1].mean() == pytest.approx(0.4, abs=0.08)
