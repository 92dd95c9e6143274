import json

import numpy as np
from nerflab import api
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.core.run import Run
from nerflab.backend.imaging.images import read_rgba8, write_png
from nerflab.backend.methods.fast.kernels.layout import TURN
from nerflab.backend.methods.registry import open_method
from nerflab.backend.poses.landmarks import find_landmarks
from scipy.ndimage import gaussian_filter, map_coordinates

WALL_Y = 30.0  # far beyond any guess from the cameras' spread


def forward_facing_capture(folder, contrast=8.0, turn_deg=0.0):
    """Parallel cameras in a square of 3 before a mottled wall, with no depth and no alpha."""
    rng, frames = np.random.default_rng(0), []
    paint = (0.5 + contrast * gaussian_filter(rng.random((3, 200, 200)) - 0.5, (0, 3, 3))).clip(
        0, 1
    )
    for index, (x, z) in enumerate(rng.uniform(-1.5, 1.5, (16, 2))):
        pose = look_at(np.array([x, 0, z]), np.array([x, 1, z]))
        camera = Camera(96, 96, 150.0, 150.0, 48.0, 48.0, pose)
        where = camera.unproject(camera.pixel_centres(), np.full(1, WALL_Y))[..., ::2] * 8 + 100
        colour = [map_coordinates(channel, where.transpose(2, 0, 1), order=1) for channel in paint]
        write_png(folder / f"{index:02}.png", np.dstack(colour))
        error = np.random.default_rng(index).normal(size=6) * np.repeat(
            [np.radians(turn_deg), 0], 3
        )
        frames.append(camera.moved(error * (index % 8 > 0)).to_frame(f"{index:02}.png"))
    (folder / "transforms.json").write_text(json.dumps({"fl_x": 150.0, "frames": frames}))
    return folder


def test_a_forward_facing_capture_is_found_by_its_features_and_learned(tmp_path):
    dataset = forward_facing_capture(tmp_path / "dataset")
    points, depths = find_landmarks(read_dataset(dataset).splits["train"])
    np.testing.assert_allclose(points[:, 1], depths)
    assert np.median(np.abs(depths - WALL_Y)) < 0.02 * WALL_Y
    api.train(dataset, tmp_path / "run", steps=100)
    assert api.compare(tmp_path / "run")["methods"]["fast"]["psnr"] > 28


def test_features_pin_turned_cameras_and_a_resumed_run_keeps_the_pins(tmp_path):
    dataset, run = forward_facing_capture(tmp_path / "dataset", turn_deg=0.5), tmp_path / "run"
    api.train(dataset, run, steps=100, refine_poses=True)
    psnr, pose_corrections = (
        api.compare(run)["methods"]["fast"]["psnr"],
        open_method(Run.open(run)).pose_corrections,
    )
    assert psnr > 28
    assert pose_corrections.any(axis=1).all()

    api.train(dataset, run, steps=20, resume=True)
    field = open_method(Run.open(run))
    np.testing.assert_array_equal(field.pose_corrections, pose_corrections)
    assert not field.corrections[:, TURN:].any()
    assert api.compare(run)["methods"]["fast"]["psnr"] > psnr - 0.5


def test_a_blank_wall_has_no_landmarks(tmp_path):
    assert find_landmarks(read_dataset(forward_facing_capture(tmp_path, 0)).splits["train"]) is None


def test_a_panorama_has_no_landmarks_and_its_cameras_can_be_calibrated(tmp_path):
    frames = []
    for index, turn in enumerate(np.radians(np.arange(0, 360, 20))):
        pose = look_at(np.zeros(3), np.array([np.cos(turn), np.sin(turn), 0]))
        camera = Camera(32, 32, 30.0, 30.0, 16.0, 16.0, pose)
        rays = camera.unproject(camera.pixel_centres(), np.ones(1))
        colour = 0.5 + 0.4 * np.sin(4 * rays / np.linalg.norm(rays, axis=2, keepdims=True))
        write_png(tmp_path / f"dataset/{index:02}.png", colour)
        frames.append({"file_path": f"{index:02}.png", "transform_matrix": pose.tolist()})
    (tmp_path / "dataset/transforms.json").write_text(json.dumps({"fl_x": 30.0, "frames": frames}))
    assert find_landmarks(read_dataset(tmp_path / "dataset").splits["train"]) is None
    # Its cameras stand at the scene's very centre, where their exposure's constraints are singular.
    api.train(tmp_path / "dataset", tmp_path / "run", steps=250)
    assert api.compare(tmp_path / "run")["methods"]["fast"]["psnr"] > 30


def test_what_no_camera_faced_has_the_colours_of_the_nearest_that_one_did(tmp_path):
    dataset = forward_facing_capture(tmp_path / "dataset")
    for path in dataset.glob("*.png"):
        image = read_rgba8(path)
        image[:24, :, :3] = 60, 120, 220
        write_png(path, image)
    api.train(dataset, tmp_path / "run", steps=30)
    upwards = Camera(8, 8, 40.0, 40.0, 4.0, 4.0, look_at(np.zeros(3), np.array([0, 1, 0.8])))
    rgba = open_method(Run.open(tmp_path / "run")).render(upwards).rgba
    assert np.abs(255 * rgba - [60, 120, 220, 255]).max() < 30
