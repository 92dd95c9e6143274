from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from nerflab.backend.core.camera import Camera, look_at, rotation_by
from nerflab.backend.core.dataset import Dataset, View
from nerflab.backend.core.files.atomic import write_json
from nerflab.backend.core.readers import read_cameras
from nerflab.backend.core.spacing import farthest_first
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

LENS = (-0.1, 0.02, 0.003, -0.004, 0.001)
CAMERA = Camera(41, 23, 50.0, 47.0, 19.0, 12.5, look_at(np.array([3, 1, 2]), np.zeros(3)), LENS)


@pytest.mark.parametrize("size_rad", [0, 1e-9, 0.01, 2])
def test_rotation_vectors_agree_with_scipy(size_rad):
    turn = size_rad * np.random.default_rng(0).normal(size=3)
    np.testing.assert_allclose(
        rotation_by(turn), Rotation.from_rotvec(turn).as_matrix(), atol=1e-12
    )


@pytest.mark.parametrize("step", [1, 2, 7])
def test_a_strided_camera_keeps_each_pixels_ray(step):
    full, few = (c.unproject(c.pixel_centres(), np.ones(1)) for c in (CAMERA, CAMERA.strided(step)))
    np.testing.assert_allclose(few, full[::step, ::step])


def test_a_camera_written_as_a_frame_reads_back(tmp_path):
    write_json(tmp_path / "cameras.json", {"frames": [CAMERA.to_frame("view")]})
    (view,) = read_cameras(tmp_path / "cameras.json")
    for key, value in CAMERA.to_json().items():
        np.testing.assert_allclose(view.camera.to_json()[key], value, atol=1e-12)


@pytest.mark.parametrize(
    "change",
    [
        {"distortion": (*LENS, 0.01)},
        {"distortion": (*LENS, 0, 0, 0, 0.1, 0.2, 0.3)},
        {"distortion": (*LENS, *[0.01] * 10, 1), "projection": "fisheye"},
        {"distortion": (), "fx": 41 / 2 / np.pi, "projection": "equirectangular"},
    ],
)
def test_every_lens_survives_a_frame_and_json(tmp_path, change):
    camera = replace(CAMERA, **change)
    write_json(tmp_path / "cameras.json", {"frames": [camera.to_frame("view")]})
    assert read_cameras(tmp_path / "cameras.json")[0].camera.is_close(camera)
    assert Camera.from_json(camera.to_json()).is_close(camera)
    assert not camera.is_close(CAMERA)


def test_a_perspective_camera_is_stored_with_the_keys_that_fingerprints_were_made_of():
    keys = "width height fx fy cx cy camera_to_world distortion orthographic"
    assert " ".join(CAMERA.to_json()) == keys


def test_the_pinholes_of_a_panorama_show_every_direction_once():
    panorama = replace(CAMERA, fx=41 / 2 / np.pi, fy=23 / np.pi, cx=20.5, cy=11.5, distortion=())
    points = CAMERA.position + np.random.default_rng(0).normal(size=(200, 3))
    seen = np.zeros(200)
    for face in replace(panorama, projection="equirectangular").pinholes():
        pixels, depth = face.project(points)
        seen += (depth > 0) & ((pixels > 0) & (pixels < face.width)).all(axis=1)
    assert (seen == 1).all()


@pytest.mark.parametrize("seed", range(3))
def test_farthest_first_gives_every_point_once_even_if_some_coincide(seed):
    points = np.random.default_rng(seed).integers(3, size=(30, 2)).astype(float)
    order = list(farthest_first(points))
    assert sorted(order) == list(range(30))
    for count in range(1, 30):
        gaps = cdist(points, points[order[:count]]).min(axis=1)
        assert gaps[order[count]] == gaps.max()


def test_downscaled_sizes_round_as_stored_runs_expect():
    for factor in range(1, 65):
        views = [View("", Camera(n, 8, 9, 9, 4, 4, np.eye(4)), Path()) for n in range(1, 700, 3)]
        smaller = Dataset(Path(), {"train": views}).downscaled(factor).splits["train"]
        expected = [max(round(view.camera.width / factor), 1) for view in views]
        assert [view.camera.width for view in smaller] == expected
