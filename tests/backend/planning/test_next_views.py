import numpy as np
import pytest
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.core.method_table import Frame
from nerflab.backend.planning.candidates import candidate_cameras
from nerflab.backend.planning.next_views import choose_views

CENTRE = np.array([5.0, -2.0, 1.0])


def ring(turns, height=0.0):
    ways = [np.array([np.cos(t), np.sin(t), height]) for t in np.radians(turns)]
    poses = [look_at(CENTRE + 4 * way / np.linalg.norm(way), CENTRE) for way in ways]
    return [Camera(32, 32, 45.0, 45.0, 16.0, 16.0, pose) for pose in poses]


def azimuths(cameras):
    x, y, _ = (np.array([camera.position for camera in cameras]) - CENTRE).T
    return np.degrees(np.arctan2(y, x))


class StripedBall:
    """Its side that faces +X is `doubt` times as uncertain as the rest."""

    def __init__(self, doubt=1.0):
        self.doubt, self.bounds = doubt, CENTRE + np.array([[-1], [1]])

    def render(self, camera, antialias):
        start = camera.position - CENTRE
        steps = camera.unproject(camera.pixel_centres(), np.ones(1)) - camera.position
        a, b = (steps * steps).sum(-1), steps @ start
        root = b * b - a * (start @ start - 1)
        depth = np.where(root > 0, (-b - np.sqrt(np.abs(root))) / a, 0)
        facing_x = (start + depth[..., None] * steps)[..., 0] > 0.5
        rgba = np.ones((*depth.shape, 4))
        rgba[::2, :, :3], rgba[..., 3] = 0, depth > 0
        return Frame(rgba, depth, np.where(facing_x, self.doubt, 1) * 0.01)


def choose(ball, cameras, count):
    return choose_views(ball, cameras, ring(range(0, 360, 10)), count, np.random.default_rng(0))


def test_the_side_that_no_view_has_seen_comes_first():
    assert abs(azimuths(choose(StripedBall(), ring([-40, 0, 40]), 1))[0]) > 140


def test_where_coverage_is_even_uncertainty_decides():
    cameras = ring(range(5, 360, 45))
    plain, doubtful = (np.abs(azimuths(choose(StripedBall(d), cameras, 4))) < 90 for d in (1, 30))
    assert doubtful.sum() == 4 > plain.sum()


@pytest.mark.parametrize("seed", range(5))
def test_candidates_keep_to_the_band_and_the_arc_of_the_cameras(seed):
    cameras = ring(range(0, 91, 15), 0.2) + ring(range(0, 91, 15), 0.5)
    found = candidate_cameras(cameras, 50, np.random.default_rng(seed))
    offsets = np.array([camera.position for camera in found]) - CENTRE
    slopes = offsets[:, 2] / np.linalg.norm(offsets[:, :2], axis=1)
    assert len(np.unique(offsets, axis=0)) == 50
    np.testing.assert_allclose(np.linalg.norm(offsets, axis=1), 4, atol=0.15)
    assert 0.18 < slopes.min() < slopes.max() < 0.52
    assert -30 < azimuths(found).min() < azimuths(found).max() < 120


def test_candidates_for_a_planar_rig_stay_on_its_plane_and_parallel():
    poses = [look_at(np.array([x, -4, z]), np.array([x, 0, z])) for x in range(3) for z in range(3)]
    cameras = [Camera(32, 32, 45.0, 45.0, 16.0, 16.0, pose) for pose in poses]
    for camera in candidate_cameras(cameras, 30, np.random.default_rng(0)):
        np.testing.assert_allclose(camera.rotation, poses[0][:3, :3], atol=1e-9)
        assert camera.position[1] == -4
        assert min(np.linalg.norm(camera.position - pose[:3, 3]) for pose in poses) >= 0.1
