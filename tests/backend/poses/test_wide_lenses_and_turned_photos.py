"""On pictures of a patterned dome from inside it."""

from dataclasses import replace

import numpy as np
import pytest
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.core.dataset import View
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.imaging.image_circle import find_image_circle, radii
from nerflab.backend.imaging.images import load_ignored, write_png
from nerflab.backend.methods.registry import open_image_based
from nerflab.backend.poses.features import find_features
from nerflab.backend.poses.landmarks import find_landmarks
from nerflab.backend.poses.orientation_check import fit_as_stored

RADIUS = 3.0
PAINT = np.random.default_rng(1).integers(40, 256, (16, 16, 16, 3), np.uint8)
PINHOLE = Camera(160, 120, 120, 120, 80, 60, np.eye(4))
FISHEYE = Camera(160, 160, 50, 50, 80, 80, np.eye(4), (-0.01, 0, 0, 0, 0), projection="fisheye")
PANORAMA = Camera(
    256, 128, 128 / np.pi, 128 / np.pi, 128, 64, np.eye(4), projection="equirectangular"
)


def picture(camera):
    fine = camera.scaled(2)
    rays = fine.unproject(fine.pixel_centres(), np.ones(1)) - camera.position
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    along = rays @ camera.position
    reach = np.sqrt(along**2 + RADIUS**2 - camera.position @ camera.position) - along
    cells = np.floor(2.5 * (camera.position + rays * reach[..., None])).astype(int) % 16
    rgb = PAINT[cells[..., 0], cells[..., 1], cells[..., 2]]
    rgb = rgb.reshape(camera.height, 2, camera.width, 2, 3).mean(axis=(1, 3))
    return np.dstack([rgb, np.full(rgb.shape[:2], 255)]).astype(np.uint8)


def capture(folder, lens, spread):
    views = []
    for index, position in enumerate(spread * np.array([[0, -1, 0], [0, 1, 0], [0, 0, 1]])):
        camera = replace(lens, camera_to_world=look_at(position, np.array([9.0, 0, 0])))
        write_png(folder / f"{index}.png", picture(camera))
        views.append(View(str(index), camera, folder / f"{index}.png"))
    return views


@pytest.mark.parametrize("lens", [FISHEYE, PANORAMA], ids=["fisheye", "panorama"])
def test_landmarks_lie_on_the_walls_all_around(tmp_path, lens):
    points, _ = find_landmarks(capture(tmp_path, lens, 0.4))
    assert np.median(np.abs(np.linalg.norm(points, axis=1) - RADIUS)) < 0.1
    assert points[:, 0].min() < (-2.5 if lens is PANORAMA else 1)


def test_no_feature_is_found_on_the_rim_of_what_is_ignored():
    outside = radii(FISHEYE) > 1.2
    found = find_features(FISHEYE, picture(FISHEYE), ignored=outside)
    assert 50 < np.linalg.norm(found.pixels - 80, axis=1).max() < 58


def test_the_image_circle_is_found_only_where_there_is_one():
    whole, radius = picture(FISHEYE), radii(FISHEYE)[..., None]
    dark = np.uint8([6, 3, 9, 255])
    found = find_image_circle([FISHEYE] * 2, [np.where(radius < 1.5, whole, dark)] * 2)
    assert 1.4 < found < 1.49
    assert find_image_circle([FISHEYE], [whole]) is None
    subjects = [np.where(radius < size, whole, dark) for size in (0.7, 1.0, 1.3)]
    assert find_image_circle([FISHEYE] * 3, subjects) is None


def test_what_is_beyond_the_image_circle_is_ignored(tmp_path):
    ignored = load_ignored(View("", FISHEYE, tmp_path, image_circle=1.0))
    assert (~ignored).sum() == pytest.approx(np.pi * 50**2, rel=0.01)


@pytest.mark.parametrize(("orientation", "axes"), [(2, 1), (3, (0, 1)), (4, 0)])
def test_the_pictures_tell_a_stale_tag_from_a_true_one(tmp_path, orientation, axes):
    views = capture(tmp_path, PINHOLE, 0.2)
    views[1] = replace(views[1], orientation=orientation)
    assert fit_as_stored(views)
    write_png(views[1].image_path, np.flip(picture(views[1].camera), axes))
    assert not fit_as_stored(views)


@pytest.mark.parametrize("name", ["warp", "lumigraph", "lightfield"])
def test_image_based_methods_name_the_lens_that_they_cannot_use(tmp_path, name):
    with pytest.raises(NerfLabError, match=f"{name} cannot use fisheye"):
        open_image_based(name, [View("", FISHEYE, tmp_path)] * 2, "cpu")
