"""`nearest`, `warp` and `lumigraph` on cards before a wall, whose every view has a closed form."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from nerflab import api
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.core.dataset import View
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.core.method_table import Frame
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.imaging.images import load_rgba8, to_bytes, write_depth, write_png
from nerflab.backend.methods.registry import open_image_based
from nerflab.backend.methods.warping import view_cache
from scipy.ndimage import binary_erosion
from skimage.metrics import peak_signal_noise_ratio
from skimage.transform import ProjectiveTransform, warp

both = pytest.mark.parametrize("name", ["warp", "lumigraph"])
CARD_HEIGHT, CARD_RADIUS = 1.5, 0.4


@dataclass
class Cards:
    """A red square above a ground that has no red. `ground` is its radius."""

    ground: float = 100.0
    card: bool = True
    sky: bool = False
    unit: float = 1.0
    origin: tuple = (0.0, 0.0, 0.0)

    def camera(self, x, y, size=64):
        pose = look_at(np.array([x, y, 5.0]), np.zeros(3))
        pose[:3, 3] = pose[:3, 3] * self.unit + self.origin
        return Camera(size, size, 1.3 * size, 1.3 * size, size / 2, size / 2, pose)

    def ring(self, count=8):
        angles = 2 * np.pi * np.arange(count) / count
        return [self.camera(1.5 * np.cos(a), 1.5 * np.sin(a) - 2) for a in angles]

    def _trace(self, camera):
        start, end = (
            (camera.unproject(camera.pixel_centres(), np.float64(z)) - self.origin) / self.unit
            for z in (0, self.unit)
        )
        step = end - start
        rgba, depth = np.zeros((*step.shape[:2], 4)), np.zeros(step.shape[:2])
        if self.sky:
            rgba[..., 1:3] = 0.5 + 0.4 * (step / np.linalg.norm(step, axis=-1)[..., None])[..., :2]
            rgba[..., 3] = 1
        for height, radius in [(0, self.ground), (CARD_HEIGHT, CARD_RADIUS)][: 1 + self.card]:
            z = (height - start[..., 2]) / step[..., 2]
            xy = (start + z[..., None] * step)[..., :2]
            hit = (z > 0) & (np.abs(xy).max(axis=-1) < radius)
            colour = np.dstack([np.full_like(z, height > 0), 0.5 + 0.4 * np.sin(5 * xy), hit])
            rgba[hit], depth[hit] = colour[hit], z[hit] * self.unit
        return rgba, depth

    def render(self, camera, crop=None, antialias=True):
        fine, _ = self._trace(camera.resized(3 * camera.width, 3 * camera.height))
        mean = fine.reshape(camera.height, 3, camera.width, 3, 4).mean(axis=(1, 3))
        mean[..., :3] /= np.maximum(mean[..., 3:], 1e-9)
        return Frame(mean.astype(np.float32), self._trace(camera)[1].astype(np.float32))

    def views(self, folder, cameras=None, tinted=False):
        views, random = [], np.random.default_rng(0)
        for index, camera in enumerate(cameras or self.ring()):
            frame, image = self.render(camera), folder / f"{index}.png"
            if tinted:  # as if the surface were shiny
                frame.rgba[..., 0] = random.random()
            write_png(image, frame.rgba)
            write_depth(image.with_suffix(".exr"), frame.depth)
            views.append(View(str(index), camera, image, image.with_suffix(".exr")))
        return views


def psnr(a, b):
    a, b = ((each[..., :3] - 1) * each[..., 3:] + 1 for each in (a, b))
    return peak_signal_noise_ratio(a, b, data_range=1)


@both
def test_a_plane_moves_by_its_homography(name, tmp_path):
    scene = Cards(card=False)
    (view,) = scene.views(tmp_path, [scene.camera(1, -2)])
    target = scene.camera(-0.5, -1.5)
    corners = np.array([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0.0]])
    there, here = (camera.project(corners)[0] - 0.5 for camera in (target, view.camera))
    rows = [
        row
        for (x, y), (u, v) in zip(there, here, strict=True)
        for row in ([x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y])
    ]
    homography = np.append(np.linalg.solve(rows, here.ravel()), 1).reshape(3, 3)
    expected = warp(load_rgba8(view) / 255, ProjectiveTransform(homography), order=3)
    inside = binary_erosion(expected[..., 3] > 0.99, iterations=3)

    frame = open_image_based(name, [view], "cpu").render(target)

    assert inside.mean() > 0.5
    np.testing.assert_allclose(frame.rgba[inside], expected[inside], atol=0.025)
    np.testing.assert_allclose(frame.depth[inside], scene.render(target).depth[inside], rtol=1e-4)


@both
@pytest.mark.parametrize("places", [[(2, -2)], [(2, -2), (-2, -2)]], ids=["unseen", "seen"])
def test_an_occluder_leaves_no_smear_and_no_sheet(name, places, tmp_path):
    scene = Cards()
    views = scene.views(tmp_path, [scene.camera(*place, size=96) for place in places])
    target = scene.camera(0.3, -2, size=96)
    truth, frame = scene.render(target), open_image_based(name, views, "cpu").render(target)

    ground = binary_erosion(truth.rgba[..., 0] == 0, iterations=3)
    red = ground & (frame.rgba[..., 0] > 0.1)
    # The source's own outline pixels are part red, and a single view has nothing better.
    assert not binary_erosion(red, np.ones((3, 3))).any()
    assert frame.opacity.min() > 0.99
    heights = target.unproject(target.pixel_centres(), frame.depth)[24:72, 24:72, 2]
    assert not ((heights > 0.4) & (heights < CARD_HEIGHT - 0.4)).any()
    if len(places) == 2:
        assert np.abs(frame.rgba - truth.rgba)[24:72, 24:72][ground[24:72, 24:72]].max() < 0.1


@both
@pytest.mark.parametrize(
    "scene",
    [
        Cards(ground=1.2),
        Cards(ground=1.2, sky=True),
        Cards(ground=1.2, unit=0.002, origin=(900, -400, 20)),
        Cards(unit=3000),
    ],
    ids=["transparent", "sky", "centimetres far from the origin", "kilometres"],
)
def test_colour_opacity_and_depth_are_right(name, scene, tmp_path):
    method = open_image_based(name, scene.views(tmp_path), "cpu")
    for place in np.random.default_rng(1).uniform(-0.8, 0.8, (3, 2)):
        target = scene.camera(place[0], place[1] - 2)
        truth, frame = scene.render(target), method.render(target)
        assert psnr(frame.rgba, truth.rgba) > 29
        assert np.abs(frame.opacity - truth.opacity).mean() < 0.01
        assert np.isclose(frame.depth, truth.depth, rtol=0.01, atol=0).mean() > 0.95
        outline = (truth.opacity > 0.3) & (truth.opacity < 0.7)
        assert ((frame.opacity > 0.05) & (frame.opacity < 0.95))[
            outline
        ].sum() >= 0.9 * outline.sum()


@both
def test_lenses_and_sizes_may_differ_among_sources_and_targets(name, tmp_path):
    scene, lens = Cards(ground=1.2), (-0.3, 0.05, 0.01, -0.02, 0.0)
    cameras = [
        replace(camera.resized(60 + 4 * index, 80 - 2 * index), distortion=lens)
        for index, camera in enumerate(scene.ring())
    ]
    method = open_image_based(name, scene.views(tmp_path, cameras), "cpu")
    plain = scene.camera(0.4, -1.7)
    for target in (
        replace(plain, width=41, height=55, cx=15.5),
        replace(plain, distortion=(0.3, 0, -0.02, 0.02, 0)),
        replace(plain, fx=18, fy=18, orthographic=True),
        plain.resized(16, 16),
    ):
        assert psnr(method.render(target).rgba, scene.render(target).rgba) > 26


@both
@pytest.mark.parametrize("scene", [Cards(ground=1.2), Cards(ground=1.2, sky=True)])
def test_a_captured_view_is_reproduced(name, scene, tmp_path):
    views = scene.views(tmp_path, scene.ring(20), tinted=True)
    method = open_image_based(name, views, "cpu")
    for view in views[::7]:
        captured, found = load_rgba8(view), to_bytes(method.render(view.camera).rgba)
        np.testing.assert_array_equal(found[..., 3], captured[..., 3])
        np.testing.assert_array_equal(found[captured[..., 3] > 0], captured[captured[..., 3] > 0])


def test_the_lumigraph_changes_smoothly_while_views_come_and_go(tmp_path):
    scene = Cards(card=False)
    places = np.random.default_rng(2).uniform(-2, 2, (40, 2)) - [0, 3]
    views = scene.views(tmp_path, [scene.camera(x, y, 24) for x, y in places], tinted=True)
    method = open_image_based("lumigraph", views, "cpu")

    def tint(x):
        return method.render(scene.camera(x, -3, 24)).rgba[4:-4, 4:-4, 0]

    def chosen(x):
        return set(method.prepare(method.target(scene.camera(x, -3, 24))).views)

    for left in np.linspace(-1.5, 1, 6):
        right = left + 0.5
        assert chosen(left) != chosen(right)
        assert np.abs(tint(left) - tint(right)).max() > 0.02
        for _ in range(14):  # closes in on a place where the views change
            middle = (left + right) / 2
            left, right = (middle, right) if chosen(middle) == chosen(left) else (left, middle)
        assert np.abs(tint(left) - tint(right)).max() < 0.002


@pytest.mark.parametrize("name", ["nearest", "warp", "lumigraph"])
def test_crop_hides_what_is_outside(name, tmp_path):
    scene = Cards(ground=1.2, sky=True)
    views = scene.views(tmp_path)
    method, camera = open_image_based(name, views, "cpu"), views[0].camera
    card = method.render(camera, crop=np.array([[-9, -9, 1], [9, 9, 2]]))
    np.testing.assert_allclose(
        card.opacity.sum(), scene.render(camera).rgba[..., 0].sum(), rtol=0.25
    )
    assert card.rgba[card.opacity > 0.9, 0].mean() > 0.9
    ground = method.render(camera, crop=np.array([[-9, -9, -1], [9, 9, 1]]))
    assert ground.rgba[..., 0].sum() < 0.15 * card.opacity.sum()
    assert not method.render(camera, crop=np.array([[7, 7, 7], [8, 8, 8]])).opacity.any()
    assert (method.bounds[0] < [-1.1, -1.1, 0]).all() and method.bounds[1, 2] > CARD_HEIGHT


@both
def test_a_fields_depth_stands_in_and_without_one_the_message_says_so(name, tmp_path):
    scene = Cards(ground=1.2)
    scene.bounds = np.array([[-2.0] * 3, [2.0] * 3])
    views = [replace(view, depth_path=None) for view in scene.views(tmp_path)]
    with pytest.raises(NerfLabError, match=rf"{name} needs depth, and .*0\.png has none"):
        open_image_based(name, views, "cpu")
    target = scene.camera(0.4, -1.7)
    frame = open_image_based(name, views, "cpu", lambda: scene).render(target)
    assert psnr(frame.rgba, scene.render(target).rgba) > 28


@both
def test_a_full_cache_changes_no_frame(name, tmp_path, monkeypatch):
    scene = Cards()
    views = scene.views(tmp_path, [camera.resized(24, 24) for camera in scene.ring(40)])
    roomy = open_image_based(name, views, "cpu")
    monkeypatch.setattr(view_cache, "_BUDGET_BYTES", 0)
    tight = open_image_based(name, views, "cpu")
    assert len(tight.cache.colours) < 20
    for x in (1.4, -1.4, 1.4):
        target = scene.camera(x, -2, 24)
        np.testing.assert_array_equal(tight.render(target).rgba, roomy.render(target).rgba)


@both
def test_frames_with_nothing_to_show_or_a_single_pixel_are_valid(name, tmp_path):
    scene = Cards(ground=1.2)
    method = open_image_based(name, scene.views(tmp_path), "cpu")
    camera = scene.camera(0, -2)
    away = replace(camera, camera_to_world=look_at(camera.position, 2 * camera.position))
    assert not method.render(away).rgba.any()
    for size in (1, 2):
        frame = method.render(camera.resized(size, 1), antialias=False)
        assert frame.rgba.shape == (1, size, 4) and np.isfinite(frame.rgba).all()


def test_nearest_minds_position_and_direction_and_needs_no_depth(tmp_path):
    scene = Cards()
    cameras = scene.ring(4)
    turned = replace(cameras[0], camera_to_world=look_at(cameras[0].position, np.array([4, 0, 0])))
    views = [replace(view, depth_path=None) for view in scene.views(tmp_path, [*cameras, turned])]
    method = open_image_based("nearest", views, "cpu")
    for view in views:
        pose = view.camera.camera_to_world.copy()
        pose[:3, 3] += 0.2
        frame = method.render(replace(view.camera, camera_to_world=pose))
        np.testing.assert_array_equal(to_bytes(frame.rgba), load_rgba8(view))
    small = cameras[1].resized(32, 32)
    assert psnr(method.render(small).rgba, scene.render(small).rgba) > 30


@pytest.mark.parametrize("settings", [{}, {"rig": "grid", "background": "world"}])
def test_both_beat_nearest_by_5_db_on_a_tiny_export(settings, tmp_path):
    pytest.importorskip("bpy")  # the other tests also run where Blender does not
    from nerflab.synthetic.blender.scenes import save_scene

    save_scene("demo", tmp_path / "demo.blend")
    api.export(
        tmp_path / "demo.blend", tmp_path / "dataset", train_views=16, val_views=0, test_views=2,
        resolution=(64, 64), samples=8, **settings,
    )  # fmt: skip
    splits, scores = read_dataset(tmp_path / "dataset").splits, {}
    for name in ("nearest", "warp", "lumigraph"):
        method = open_image_based(name, splits["train"], "cpu")
        scores[name] = np.mean(
            [
                psnr(method.render(v.camera).rgba, load_rgba8(v) / np.float32(255))
                for v in splits["test"]
            ]
        )
    assert min(scores["warp"], scores["lumigraph"]) > scores["nearest"] + 5
