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
