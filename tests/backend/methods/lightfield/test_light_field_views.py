from dataclasses import replace

import numpy as np
import pytest
from nerflab.backend.core.camera import look_at
from nerflab.backend.core.settings.commands import KERNELS
from nerflab.backend.imaging.images import to_bytes
from nerflab.backend.methods.lightfield import view_pyramid
from nerflab.backend.methods.lightfield.depths import Depths
from nerflab.backend.methods.lightfield.layers import Layers
from nerflab.backend.methods.lightfield.light_field import LightField
from scipy.ndimage import map_coordinates


def noise(studio, count, opaque=False):
    images = np.random.default_rng(0).integers(0, 256, (count, *studio.size[::-1], 4), np.uint8)
    images[..., 3] = 255 if opaque else images[..., 3] >> (images[..., 0] & 7)  # often 0 or 1
    return images


def askew_cameras(studio):
    """Off their cells, converging, and each with its own distorting lens."""
    rng, cameras = np.random.default_rng(1), []
    for column, row in np.indices((3, 3)).reshape(2, -1).T:
        camera = studio.camera(*rng.normal([column, row, 0], [0.04, 0.04, 0.008]))
        pose = look_at(camera.position, studio.camera(1, 1, forward=5).position)
        lens = {"fx": rng.uniform(78, 82), "distortion": (rng.normal(0, 0.05), 0.01, 1e-3, 0, 0)}
        cameras.append(replace(camera, camera_to_world=pose, **lens))
    return cameras


def on_whole_pixels(studio, images):
    """A 5x5 light field whose focal plane moves 4 pixels a view, as `images` do with it."""
    rolled = [
        np.roll(images[row, column], (8 - 4 * row, 8 - 4 * column), (0, 1))
        for row, column in np.ndindex(5, 5)
    ]
    field = LightField(studio.capture(images=rolled), studio.device)
    field.depths = Depths(4.0, 4.0, 4.0)
    return field


def rays_of(studio, column, row):
    """(t, s, v, u) of the inner pixels of the camera at a place on that lattice."""
    v, u = np.indices(studio.size[::-1])[:, 14:-14, 14:-14]
    return np.broadcast_arrays(row, column, v + 4 * (row - 2), u + 4 * (column - 2))


@pytest.mark.parametrize("kernel", [*KERNELS, "layers"])
@pytest.mark.parametrize("askew", [False, True])
def test_a_captured_view_comes_back_bit_for_bit(studio, kernel, askew):
    cameras = askew_cameras(studio) if askew else studio.grid(3, 3)[:-1]
    images = noise(studio, len(cameras))
    method = (Layers if kernel == "layers" else LightField)(
        studio.capture(cameras, images), studio.device
    )
    method.kernel = kernel
    for camera, image in zip(cameras, images, strict=True):
        np.testing.assert_array_equal(to_bytes(method.render(camera).rgba), image)


def test_so_does_a_view_that_is_thousands_of_pixels_wide(studio):
    studio.size, studio.focal = (7680, 8), 9000.0
    cameras, images = studio.grid(2, 2), noise(studio, 4)
    frame = LightField(studio.capture(cameras, images), studio.device).render(cameras[3])
    np.testing.assert_array_equal(to_bytes(frame.rgba), images[3])


@pytest.mark.parametrize(("kernel", "order"), [("nearest", 0), ("quadrilinear", 1)])
def test_kernels_equal_scipys_in_four_dimensions(studio, kernel, order):
    images = noise(studio, 25, opaque=True).reshape(5, 5, 48, 64, 4)
    field = on_whole_pixels(studio, images)
    field.kernel = kernel
    for place in [(1 + 5 / 16, 2 + 11 / 16), (3 + 27 / 32, 3 / 32)]:
        expected = map_coordinates(images[..., 1] / 255, rays_of(studio, *place), order=order)
        rendered = field.render(studio.camera(*place)).rgba[14:-14, 14:-14, 1]
        np.testing.assert_allclose(rendered, expected, atol=1e-5)


def test_only_the_cubic_kernel_reproduces_a_quadratic(studio):
    def quadratic(t, s, v, u):
        return 2 * t * t + 3 * s * s + s * t + (u - 32) ** 2 + (v - 24) ** 2 + 10

    values = quadratic(*np.indices((5, 5, 48, 64))).clip(0, 255)
    images = np.stack([values] * 3 + [np.full_like(values, 255)], axis=-1).astype(np.uint8)
    field, place, errors = on_whole_pixels(studio, images), (1 + 5 / 16, 2 + 11 / 16), {}
    rays = rays_of(studio, *place)
    unclipped = np.hypot(rays[2] - 24, rays[3] - 32) < 8
    for field.kernel in KERNELS:
        rendered = 255 * field.render(studio.camera(*place)).rgba[14:-14, 14:-14, 0]
        errors[field.kernel] = np.abs(rendered - quadratic(*rays))[unclipped].max()
    assert errors["cubic"] < 1e-3 and 1 < errors["quadrilinear"] < errors["nearest"]


@pytest.mark.parametrize("depth", [True, False])
def test_the_focal_plane_and_the_range_are_found_with_or_without_depth(studio, depth):
    studio.cards = [studio.wall, studio.card]
    found = LightField(studio.capture(depth=depth), studio.device).depths
    np.testing.assert_allclose([found.near, found.focus, found.far], [2.5, 5, 5], rtol=0.04)


def test_a_plane_in_focus_is_right_from_any_camera_near_the_rig(studio):
    field = LightField(studio.capture(studio.grid()[:11] + studio.grid()[12:]), studio.device)
    turned = look_at(studio.camera(3.2, 1.1).position, studio.camera(2, 2, forward=5).position)
    for camera in [
        studio.camera(1, 2),  # where a view is missing
        studio.camera(1.4, 2.7, forward=0.6),
        studio.camera(2.2, 1.9, forward=-0.3, fx=110.0, fy=110.0),
        studio.camera(0, 0, camera_to_world=turned, fx=95.0, fy=95.0),
        studio.camera(2, 2, orthographic=True, fx=40.0, fy=40.0),
    ]:
        frame = field.render(camera)
        assert studio.score(frame.rgba, camera) > 35
        np.testing.assert_allclose(frame.depth, studio.render(camera).depth, rtol=1e-4)


def test_a_small_frame_comes_from_the_pyramid(studio):
    images = noise(studio, 9, opaque=True)
    field = LightField(studio.capture(studio.grid(3, 3), images), studio.device)
    small = studio.camera(1, 1).resized(16, 12)
    means = images[4].reshape(12, 4, 16, 4, 4).mean(axis=(1, 3)) / 255
    np.testing.assert_allclose(field.render(small).rgba, means, atol=1.01 / 255)
    assert np.abs(field.render(small, antialias=False).rgba - means).max() > 0.2


def test_prefiltering_joins_the_double_image_of_a_point_off_the_focal_plane(studio):
    images = np.zeros((2, 48, 64, 4), np.uint8)
    images[..., 3] = 255
    images[0, :, 34, :3] = images[1, :, 26, :3] = 255  # 8 pixels of parallax: a depth of 2
    field = LightField(studio.capture(studio.grid(1, 2), images), studio.device)
    field.depths, peaks = Depths(2.0, 4.0, 4.0), []
    for field.prefilter in (False, True):
        row = field.render(studio.camera(0.5, 0)).rgba[24, :, 0]
        lit = np.flatnonzero(row > 0.6 * row.max())
        peaks.append(1 + (np.diff(lit) > 1).sum())
    assert peaks == [2, 1]


@pytest.mark.parametrize("kind", [LightField, Layers])
def test_few_resident_views_still_give_the_frame(studio, kind, monkeypatch):
    views, camera = studio.capture(), studio.camera(2.3, 1.6, forward=0.8)
    whole = kind(views, studio.device).render(camera).rgba
    monkeypatch.setattr(view_pyramid, "RESIDENT_PIXELS", 5 * 64 * 48)
    method = kind(views, studio.device)
    for _ in range(2):
        error = np.abs(method.render(camera).rgba - whole).mean()
        assert error < (1e-6 if kind is LightField else 0.005)
        method.render(studio.camera(0.5, 3.5))


@pytest.mark.parametrize("kind", [LightField, Layers])
def test_what_is_cropped_or_behind_the_camera_is_transparent(studio, kind):
    method, camera = kind(studio.capture(), studio.device), studio.camera(1.5, 2.5)
    points = camera.unproject(camera.pixel_centres(), np.full((48, 64), 5.0))
    assert ((method.bounds[0] < points[9:-9, 9:-9]) & (points[9:-9, 9:-9] < method.bounds[1])).all()
    crop = np.array([points.min(axis=(0, 1)) - 1, points.max(axis=(0, 1)) + 1])
    crop[1, 0] = np.median(points[..., 0])
    shown = method.render(camera, crop).opacity > 0.5
    assert (shown == (points[..., 0] < crop[1, 0])).mean() > 0.99
    backwards = replace(camera, camera_to_world=camera.camera_to_world * [-1, 1, -1, 1])
    frame = method.render(backwards)
    assert not frame.opacity.any() and not frame.depth.any()
