"""The backend's camera checks and pose estimation, on real renders with known cameras."""

import shutil
import subprocess
import sys
from dataclasses import replace

import bpy
import numpy as np
import pytest
from nerflab import api
from nerflab.backend.core.camera import look_at
from nerflab.backend.core.errors import CancelledError, NerfLabError
from nerflab.backend.core.monitor import SILENT, Monitor
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.poses.common_view import require_common_view
from nerflab.backend.poses.photogrammetry.photo_folder import is_bare_photo_folder
from nerflab.backend.poses.photogrammetry.posing import estimate_poses
from nerflab.backend.poses.photogrammetry.reconstruction import likely_pairs
from nerflab.synthetic.blender.export import export_open
from nerflab.synthetic.blender.loading import open_scene
from nerflab.synthetic.blender.scenes import save_scene
from nerflab.synthetic.scene_exports import SCENE_EXPORTS
from PIL import Image
from scipy.spatial.transform import Rotation

FLIP = np.diag([1.0, -1, -1, 1])
MISTAKES = {
    "have OpenCV's axes": lambda pose: pose @ FLIP,
    r"be world-to-camera\.": np.linalg.inv,
    "be world-to-camera with OpenCV's": lambda pose: np.linalg.inv(pose @ FLIP),
}
CLOSE_ABOVE = {"elevation_deg": (55, 55), "distance": 2.4, "fov_deg": 60}
CAPTURES = {
    "object": ("demo", {"train_views": 20, "resolution": (48, 48), "samples": 2}),
    "room": ("room", {"train_views": 40, "resolution": (48, 48), "samples": 2}),
    "grid": ("landscape", {"rig": "grid", "train_views": 9, "resolution": (48, 48)}),
    "photos": (
        "texture",
        {"rig": "orbit", "train_views": 18, "resolution": (240, 180), **CLOSE_ABOVE},
    ),
}


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    folder, views = tmp_path_factory.mktemp("captures"), {}
    for name, (scene, options) in CAPTURES.items():
        save_scene(scene, folder / f"{name}.blend")
        open_scene(folder / f"{name}.blend")
        settings = replace(SCENE_EXPORTS[scene], val_views=0, test_views=0, samples=4)
        export_open(bpy.context, folder / name, replace(settings, **options), SILENT, scene)
        splits = read_dataset(folder / name, holdout=8).splits
        views[name] = splits["train"] + splits["test"]
        if name != "room":  # so that colour has to decide
            views[name] = [replace(view, depth_path=None) for view in views[name]]
    return views


@pytest.fixture
def photos(captures, tmp_path):
    folder = tmp_path / "my photos é"
    folder.mkdir()
    for view in captures["photos"]:
        shutil.copy(view.image_path, folder)
    return folder


class Notes(Monitor):
    text = ""

    def note(self, message):
        self.text += message


def posed(views, change):
    poses = [change(view.camera.camera_to_world) for view in views]
    cameras = [replace(v.camera, camera_to_world=p) for v, p in zip(views, poses, strict=True)]
    return [replace(view, camera=camera) for view, camera in zip(views, cameras, strict=True)]


@pytest.mark.parametrize("name", CAPTURES)
def test_sound_views_pass_in_any_number_place_and_scale(captures, name):
    rng, views = np.random.default_rng(0), captures[name]
    for count in (1, 2, 2, 3, 3, 6, len(views)):
        motion, scale = look_at(rng.normal(size=3) * 50, np.zeros(3)), 10 ** rng.uniform(-2, 2)
        scaling = np.ones((4, 4))
        scaling[:3, 3] = scale
        some = [views[index] for index in rng.choice(len(views), count, replace=False)]
        assert require_common_view(posed(some, lambda p, m=motion, s=scaling: m @ p * s)) is None


@pytest.mark.parametrize("name", ["object", "room"])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_another_convention_is_named(captures, name, mistake):
    with pytest.raises(NerfLabError, match=f"look inverted.*{mistake}"):
        require_common_view(posed(captures[name], MISTAKES[mistake]))


def test_a_forward_facing_grid_with_opencv_axes_looks_inverted(captures):
    with pytest.raises(NerfLabError, match="look inverted"):
        require_common_view(posed(captures["grid"], lambda pose: pose @ FLIP))


@pytest.mark.parametrize("name", ["object", "grid"])
def test_cameras_that_face_apart_see_nothing_in_common(captures, name):
    ways = np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])
    poses = (
        look_at(5 * way + (0, 0, 9 * i), 6 * way + (0, 0, 9 * i)) for i, way in enumerate(ways)
    )
    with pytest.raises(NerfLabError, match="see nothing in common"):
        require_common_view(posed(captures[name][:4], lambda _: next(poses)))


def test_photos_get_the_cameras_that_rendered_them(captures, photos, tmp_path):
    Image.new("RGB", (200, 100), "grey").save(photos / "blank.JPG")
    before, notes = sorted(photos.iterdir()), Notes()
    assert is_bare_photo_folder(photos)
    dataset = read_dataset(estimate_poses(photos, tmp_path / "out", notes))
    assert sorted(photos.iterdir()) == before and not is_bare_photo_folder(tmp_path / "out")
    assert "18 of 19" in notes.text and "blank.JPG" in notes.text
    found = {view.name: view for views in dataset.splits.values() for view in views}
    assert all(view.image_path.parent == photos for view in found.values())
    pairs = [(found[view.name].camera, view.camera) for view in captures["photos"]]
    turns = Rotation.from_matrix([true.rotation @ camera.rotation.T for camera, true in pairs])
    assert np.degrees((turns * turns.mean().inv()).magnitude()).max() < 2
    assert turns.mean().apply([0, 0, 1])[2] > 0.99  # upright
    assert all(camera.fx == pytest.approx(true.fx, rel=0.05) for camera, true in pairs)
    positions = np.array([(turns.mean().apply(c.position), true.position) for c, true in pairs])
    positions -= positions.mean(0)
    positions /= np.linalg.norm(positions, axis=2).mean(0)[:, None]
    assert np.abs(positions[:, 0] - positions[:, 1]).max() < 0.03


def test_bare_photos_train_without_pycolmap_meeting_pytorch(photos, tmp_path):
    """Each brings an OpenMP runtime, and on macOS the second aborts the process."""
    script = (
        "import sys; from nerflab import api; api.train(*sys.argv[1:], steps=150);"
        "assert 'torch' in sys.modules and 'pycolmap' not in sys.modules"
    )
    before, run = sorted(photos.iterdir()), tmp_path / "run"
    subprocess.run([sys.executable, "-P", "-c", script, photos, run], check=True)
    assert sorted(photos.iterdir()) == before and (run / "poses/transforms.json").is_file()
    assert api.compare(run)["methods"]["fast"]["psnr"] > 20


def test_unplaceable_or_too_few_photos_are_refused_and_nothing_is_written(tmp_path):
    for index, message in enumerate(["has 1", "has 2", "could not be placed"]):
        Image.new("RGB", (64, 64), "grey").save(tmp_path / f"{index}.jpg")
        with pytest.raises(NerfLabError, match=message):
            estimate_poses(tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_estimation_can_be_cancelled(photos, tmp_path):
    monitor = Monitor()
    monitor.stop_requested = True
    with pytest.raises(CancelledError):
        estimate_poses(photos, tmp_path / "out", monitor)


def test_the_missing_extra_is_named(photos, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    with pytest.raises(NerfLabError, match=r"nerflab\[photos\]"):
        estimate_poses(photos, tmp_path / "out")


def test_a_folder_with_cameras_or_without_photos_is_not_bare(photos, tmp_path):
    assert not is_bare_photo_folder(tmp_path) and not is_bare_photo_folder(tmp_path / "absent")
    photos.rename(tmp_path / "images")
    assert is_bare_photo_folder(tmp_path)
    (tmp_path / "transforms.json").write_text("damaged")
    assert not is_bare_photo_folder(tmp_path)


def test_many_photos_are_paired_with_their_neighbours_and_look_alikes():
    thumbnails = np.random.default_rng(0).normal(size=(200, 144))
    thumbnails[150] = thumbnails[20]
    pairs = likely_pairs(thumbnails)
    assert {(0, 1), (0, 199), (20, 150)} <= set(pairs) and len(pairs) <= 13 * 200
