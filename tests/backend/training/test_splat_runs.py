"""The splat method from the outside, on the analytic ball."""

import json
import shutil

import numpy as np
import pytest
from nerflab import api
from nerflab.backend.compute.launch import Device
from nerflab.backend.core.dataset import View
from nerflab.backend.core.run import Run
from nerflab.backend.imaging.images import linear_from_srgb, to_bytes
from nerflab.backend.imaging.metrics import on_white, psnr
from nerflab.backend.methods.registry import open_method
from nerflab.backend.methods.splat.linear import for_cycles, sharpened
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from scipy.ndimage import convolve1d

CAP = 1500


def scores(run):
    return api.compare(run)["methods"]["splat"]


@pytest.fixture(scope="module")
def splat_run(trained_ball, tmp_path_factory):
    run = tmp_path_factory.mktemp("splats")
    api.train(trained_ball[1], run, method="splat", steps=400, max_splats=CAP, device="cpu")
    return run


def test_a_small_far_subject_is_learned_within_the_cap(splat_run):
    found = scores(splat_run)
    assert found["psnr"] > 37
    assert found["depth_error"] < 0.05  # as a field's from colour alone: depth only seeds splats
    assert CAP / 2 < Run.open(splat_run).statistics["splats"] <= CAP


@pytest.mark.parametrize("kind", ["shifted", "distorted", "orthographic"])
def test_any_camera_sees_them(trained_ball, splat_run, kind):
    camera = trained_ball[0].odd_cameras()[kind]
    frame = open_method(Run.open(splat_run), "cpu").render(camera)
    assert psnr(on_white(frame.rgba), on_white(trained_ball[0].see(camera)[0])) > 28


def test_the_same_seed_and_steps_give_the_same_file(trained_ball, tmp_path):
    for name in "ab":
        api.train(trained_ball[1], tmp_path / name, method="splat", steps=70, device="cpu")
    first, second = (load_file(Run.open(tmp_path / name).model_path) for name in "ab")
    assert all(first[name].equal(second[name]) for name in first)


def test_a_run_becomes_splats_and_is_left_as_it_was(trained_ball, tmp_path):
    _, dataset, run = trained_ball
    before = Run.open(run).model_path.read_bytes()
    api.train(dataset, tmp_path, method="splat", steps=300, start_from=str(run))
    assert scores(tmp_path)["psnr"] > 31
    assert Run.open(run).model_path.read_bytes() == before


def test_a_whole_scene_without_depth_has_no_holes(ball_scene, tmp_path):
    scene = ball_scene(sky=True)
    dataset = scene.write(tmp_path / "dataset", views=60)
    api.train(dataset, tmp_path / "run", method="splat", steps=600, depth=False)
    assert scores(tmp_path / "run")["psnr"] > 25
    frame = open_method(Run.open(tmp_path / "run"), "cpu").render(scene.camera(0, 500))
    assert frame.opacity.min() > 0.99


def test_a_resumed_run_goes_on_from_its_splats(trained_ball, splat_run, tmp_path):
    run = shutil.copytree(splat_run, tmp_path / "run")
    before = Run.open(run).statistics
    after = api.train(trained_ball[1], run, steps=30, resume=True)["statistics"]
    assert after["total_steps"] == before["total_steps"] + 30
    assert after["psnr"] > before["psnr"] - 0.3 and after["splats"] <= CAP


def test_the_refit_for_cycles_keeps_the_splats_on_the_surface(trained_ball, splat_run):
    scene, splats = trained_ball[0], for_cycles(splat_run, Device())
    assert len(splats.means) == Run.open(splat_run).statistics["splats"]
    heights = np.linalg.norm(splats.means - scene.centre, axis=1) / scene.radius - 1
    assert np.median(np.abs(heights)) < 0.1


def test_a_pixel_filter_turns_the_sharpened_image_back_into_the_image():
    y, x = np.indices((40, 40))
    rgba = to_bytes(0.55 + 0.25 * np.sin(np.dstack([x, y, x + y, x - y]) * 0.9))

    def light(image):
        return np.dstack([linear_from_srgb(image[..., :3] / 255), np.ones_like(x)]) * image[..., 3:]

    def error(image):
        taps = [0.075, 0.85, 0.075]  # a variance of 0.15
        blurred = convolve1d(convolve1d(light(image), taps, axis=0), taps, axis=1)
        return np.abs(blurred - light(rgba))[2:-2, 2:-2].mean()

    assert error(sharpened(rgba, View("", None, None))) < 0.25 * error(rgba)


def rewritten(path, **changes):
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    ((key, text),) = metadata.items()
    save_file(load_file(path), path, {key: json.dumps(json.loads(text) | changes)})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "damaged"),
        (lambda path: rewritten(path, format=99), "newer"),
    ],
)
def test_a_damaged_or_newer_model_gets_one_message(splat_run, tmp_path, spoil, message):
    run = shutil.copytree(splat_run, tmp_path / "run")
    spoil(Run.open(run).model_path)
    with pytest.raises(api.NerfLabError, match=message):
        api.extract(run, tmp_path / "out")
