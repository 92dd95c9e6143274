import numpy as np
import pytest
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.core.dataset import View
from nerflab.backend.core.spacing import lattice
from nerflab.backend.imaging.images import write_png
from nerflab.backend.poses.bundle_adjustment import adjust_bundle
from nerflab.backend.poses.epipolar import ray_directions
from nerflab.backend.poses.matching import match_views
from nerflab.backend.poses.observations import Observations, gather_observations
from nerflab.backend.poses.outlines import Outlines
from scipy.spatial.transform import Rotation

CAMERAS, FOCAL_PX = 24, 400.0


def capture(seed, turn_deg, shift=0.0, scale=1.0, blind=()):
    """True and given cameras on a ring, and what they see of near and endlessly far points.

    Features are a tenth of a pixel off, and one in ten is a false match.
    """
    rng, centre = np.random.default_rng(seed), scale * np.array([50, -20, 7])
    angles, heights = np.arange(CAMERAS) * 2.4, rng.uniform(0, 2, CAMERAS)
    places = centre + scale * np.column_stack([4 * np.cos(angles), 4 * np.sin(angles), heights])
    true = [Camera(400, 400, FOCAL_PX, FOCAL_PX, 200, 200, look_at(p, centre)) for p in places]
    errors = rng.normal(size=(CAMERAS, 6)) * np.repeat([np.radians(turn_deg), shift * scale], 3)
    given = list(map(Camera.moved, true, errors))
    points = centre + scale * rng.normal(size=(300, 3)) * rng.choice([0.6, 1e7], (300, 1))
    rows = []
    for index in set(range(CAMERAS)) - set(blind):
        pixels, depth = true[index].project(points)
        seen = np.flatnonzero((depth > 0) & (np.abs(pixels - 200).max(axis=1) < 200))
        noise = rng.normal(size=(len(seen), 2)) * rng.choice([0.1] * 9 + [20], (len(seen), 1))
        rows.append((seen * 0 + index, seen, ray_directions(given[index], pixels[seen] + noise)))
    owners, numbers, directions = map(np.concatenate, zip(*rows, strict=True))
    numbers = np.unique(numbers, return_inverse=True)[1]
    return (
        true,
        given,
        Observations(owners, numbers, directions, np.full(len(owners), 1 / FOCAL_PX)),
    )


def adjusted(given, seen):
    moves = adjust_bundle(np.array([camera.position for camera in given]), seen)
    return list(map(Camera.moved, given, moves))


def turns_between(cameras, others):
    matrices = [a.rotation @ b.rotation.T for a, b in zip(cameras, others, strict=True)]
    return Rotation.from_matrix(matrices).as_rotvec(degrees=True)


@pytest.mark.parametrize(("turn_deg", "scale"), [(0, 1), (0.3, 1e-3), (1, 1e3)])
def test_turned_cameras_come_back_in_the_scenes_own_frame(turn_deg, scale):
    true, given, seen = capture(0, turn_deg, scale=scale)
    found = adjusted(given, seen)
    assert np.abs(turns_between(found, true)).max() < 0.03
    for camera, truth in zip(found, true, strict=True):
        np.testing.assert_allclose(camera.position, truth.position, atol=1e-3 * scale)


def test_shifted_cameras_come_back_up_to_the_frame_that_their_errors_share():
    true, given, seen = capture(1, 0.3, shift=0.03)
    found = adjusted(given, seen)
    assert turns_between(found, true).std(axis=0).max() < 0.02

    def distances(cameras):
        apart = np.linalg.norm(
            [[a.position - b.position for a in cameras] for b in cameras], axis=2
        )
        return apart / apart.mean()

    before, after = (np.abs(distances(each) - distances(true)).mean() for each in (given, found))
    assert after < before / 10


@pytest.mark.parametrize(("blind", "moved"), [([3], CAMERAS - 1), (range(14), 0)])
def test_cameras_without_features_are_left_alone_and_so_are_all_if_most_lack_them(blind, moved):
    _, given, seen = capture(2, 0.3, blind=blind)
    moves = adjust_bundle(np.array([camera.position for camera in given]), seen)
    assert not moves[list(blind)].any()
    assert moves.any(axis=1).sum() == moved


def silhouette(camera, centres, radius):
    """Of plain white balls, with each pixel's cover as its alpha."""
    fine = camera.scaled(4)
    rays = ray_directions(fine, fine.pixel_centres())
    offsets = centres - camera.position
    hit = ((rays @ offsets.T) ** 2 > np.square(offsets).sum(axis=1) - radius**2).any(axis=-1)
    cover = hit.reshape(camera.height, 4, camera.width, 4).mean(axis=(1, 3))
    return np.dstack([np.ones((*cover.shape, 3)), cover])


@pytest.mark.parametrize("is_round", [False, True])
def test_outlines_alone_place_cameras_unless_the_subject_hides_their_roll(tmp_path, is_round):
    rng, views = np.random.default_rng(0), []
    true = [Camera(96, 96, 130.0, 130.0, 48, 48, look_at(4 * p, np.zeros(3))) for p in lattice(24)]
    centres, radius = (np.zeros((1, 3)), 1.0) if is_round else (0.9 * lattice(5), 0.3)
    for index, camera in enumerate(true):
        write_png(path := tmp_path / f"{index}.png", silhouette(camera, centres, radius))
        error = np.r_[np.radians(0.5) * rng.normal(size=3), 0, 0, 0]
        views.append(View(str(index), camera.moved(error), path))
    outlines = Outlines(views)
    seen = gather_observations(match_views(views, on_image=outlines.add), outlines)
    found = adjusted(outlines.cameras, seen)
    if is_round:
        assert np.abs(turns_between(found, outlines.cameras)).max() < 1e-9
    else:
        assert np.sqrt(np.mean(turns_between(found, true) ** 2)) < 0.08
