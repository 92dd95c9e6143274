import numpy as np
import pytest
from nerflab.backend.compute.cameras import camera_row, pixel_at, ray_through, to_image_plane
from nerflab.backend.core.camera import Camera, look_at

POSE = look_at(np.array([3, 1, 2]), np.zeros(3))
RATIONAL = (2.1, 0.6, 0.001, -0.002, 0.01, 0, 0, 0, 2.45, 1.2, 0.1)
CAMERAS = {
    "pincushion": Camera(64, 48, 22, 22, 30, 25, POSE, (0.5, 0.1, 0, 0, 0)),
    "rational": Camera(64, 48, 39, 39, 30, 25, POSE, RATIONAL),
    "fisheye": Camera(64, 48, 22, 21, 30.5, 24.5, POSE, (-0.03, 0, 0, 0, 0), projection="fisheye"),
    "panorama": Camera(64, 32, 32 / np.pi, 32 / np.pi, 32, 16, POSE, projection="equirectangular"),
}


@pytest.mark.parametrize("name", CAMERAS)
def test_kernels_and_cameras_agree_from_pixel_to_ray_and_back(name):
    camera = CAMERAS[name]
    table = np.array([camera_row(camera, np.zeros(3))], np.float32)
    pixels = camera.pixel_centres()[::6, ::6].reshape(-1, 2)
    points = camera.unproject(pixels, np.full(1, 2.0))
    np.testing.assert_allclose(camera.project(points)[0], pixels, atol=1e-4)
    for pixel, point in zip(pixels.astype(np.float32), points, strict=True):
        origin, direction, cosine = ray_through(table, 0, *pixel)
        np.testing.assert_allclose(origin + 2 / cosine * np.array(direction), point, atol=1e-3)
        x, y, depth, _ = to_image_plane(table, 0, (point - camera.position) @ camera.rotation)
        np.testing.assert_allclose([*pixel_at(table, 0, x, y), depth], [*pixel, 1, 2], atol=1e-3)


@pytest.mark.parametrize("projection", ["perspective", "fisheye"])
def test_a_pixel_beyond_the_fold_of_its_lens_has_a_sound_ray(projection):
    camera = Camera(64, 48, 20, 20, 32, 24, POSE, (-0.3, 0, 0, 0, 0), projection=projection)
    table = np.array([camera_row(camera, np.zeros(3))], np.float32)
    direction = ray_through(table, 0, np.float32(0.5), np.float32(0.5))[1]
    fold = 0.9**-0.5  # where r - 0.3 r^3 stops growing
    angle = fold if camera.is_angular else np.arctan(fold)
    assert direction @ camera.forward == pytest.approx(np.cos(angle), abs=0.01)


def test_a_point_has_its_cameras_pixel_unless_the_lens_folds_it_back():
    camera = Camera(64, 48, 80.0, 80.0, 30.0, 25.0, np.eye(4), (-0.3, 0.0, 0.01, -0.01, 0.0))
    table, folded = np.array([camera_row(camera, np.zeros(3))], np.float32), 0
    for x, y in np.random.default_rng(0).uniform(-2, 2, (2000, 2)):
        u, v, exists = pixel_at(table, 0, x, y)
        pixel = camera.project(np.array([x, -y, -1]))[0]
        np.testing.assert_allclose([u, v], pixel, atol=1e-3)
        if 0 <= u < 64 and 0 <= v < 48:
            is_its_ray = np.allclose(camera.unproject(pixel, np.ones(())), [x, -y, -1], atol=1e-3)
            assert exists == is_its_ray
            folded += not exists
    assert folded > 20
