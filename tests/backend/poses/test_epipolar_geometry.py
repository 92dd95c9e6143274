from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.poses import epipolar
from skimage.transform import FundamentalMatrixTransform

seeds = given(st.integers(0, 2**32 - 1))
quick = settings(max_examples=25, deadline=None, derandomize=True)
LEVEL = Camera(100, 80, 50, 50, 50, 40, np.eye(4))


def scene(seed):
    rng = np.random.default_rng(seed)
    poses = [look_at(8 * epipolar.unit(rng.normal(size=3)), rng.normal(size=3) / 2) for _ in "ab"]
    cameras = [Camera(640, 480, *rng.uniform(400, 700, 2), 300, 250, pose) for pose in poses]
    points = rng.uniform(-1, 1, (40, 3))
    return cameras, points, [camera.project(points)[0] for camera in cameras]


def moved(camera, position):
    pose = camera.camera_to_world.copy()
    pose[:3, 3] = position
    return replace(camera, camera_to_world=pose)


def assert_parallel(first, second):
    assert abs(epipolar.unit(first.ravel()) @ epipolar.unit(second.ravel())) == pytest.approx(1)


@quick
@seeds
def test_the_fundamental_matrix_is_the_one_that_scikit_image_estimates(seed):
    cameras, _, pixels = scene(seed)
    fundamental = epipolar.fundamental_matrix(*cameras)
    assert_parallel(fundamental, FundamentalMatrixTransform.from_estimate(*pixels).params)
    assert epipolar.epipolar_error_px(fundamental, *pixels).max() < 1e-6


@quick
@seeds
def test_opencv_recovers_the_motion_from_the_essential_matrix(seed):
    (first, second), _, pixels = scene(seed)
    essential = epipolar.essential_matrix(first, second)
    assert np.linalg.svd(essential)[1] == pytest.approx([1, 1, 0], abs=1e-9)
    normalised = [
        (each - [camera.cx, camera.cy]) / [camera.fx, camera.fy]
        for camera, each in zip((first, second), pixels, strict=True)
    ]
    _, rotation, translation, *_ = cv2.recoverPose(
        essential, *normalised, np.eye(3), distanceThresh=1e6
    )
    flip = np.diag([1, -1, -1, 1])
    motion = flip @ np.linalg.inv(second.camera_to_world) @ first.camera_to_world @ flip
    assert rotation == pytest.approx(motion[:3, :3], abs=1e-6)
    assert translation.ravel() == pytest.approx(epipolar.unit(motion[:3, 3]), abs=1e-6)


def test_a_sideways_step_has_level_lines():
    beside = moved(LEVEL, [3, 0, 0])
    expected = np.array([[0, 0, 0], [0, 0, 1], [0, -1, 0]])
    assert epipolar.essential_matrix(LEVEL, beside) == pytest.approx(expected)
    fundamental = epipolar.fundamental_matrix(LEVEL, beside)
    error = epipolar.epipolar_error_px(fundamental, np.array([[10.0, 20]]), np.array([[70.0, 23]]))
    assert error == pytest.approx([3])


@quick
@seeds
def test_two_rays_meet_at_their_point_through_a_distorting_lens(seed):
    cameras, points, _ = scene(seed)
    cameras = [replace(each, distortion=(0.1, -0.05, 0.01, 0.02, 0)) for each in cameras]
    rays = [
        epipolar.ray_directions(each, epipolar.ideal_pixels(each, each.project(points)[0]))
        for each in cameras
    ]
    origins = np.array([[each.position] for each in cameras])
    found, miss_rad = epipolar.triangulate(origins, np.array(rays))
    assert found == pytest.approx(points, abs=1e-5)
    assert miss_rad.max() < 1e-6


def test_parallel_rays_meet_far_ahead():
    point, miss_rad = epipolar.triangulate(np.eye(3)[:2], np.array([[0, 0, 1.0]] * 2))
    assert point[2] > 1e5
    assert miss_rad < 1e-5
