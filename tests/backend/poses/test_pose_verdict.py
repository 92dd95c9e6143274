import json
import subprocess
import sys
import weakref
from dataclasses import replace
from pathlib import Path

import bpy
import cv2
import numpy as np
import pytest
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.core.dataset import Dataset, View
from nerflab.backend.core.errors import CancelledError, NerfLabError
from nerflab.backend.core.monitor import SILENT, Monitor
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.imaging.images import write_png
from nerflab.backend.poses.neighbours import compare_neighbours, find_neighbours
from nerflab.backend.poses.verification.verdict import verify_dataset
from nerflab.synthetic.blender.export import export_open
from nerflab.synthetic.blender.loading import open_scene
from nerflab.synthetic.blender.scenes import save_scene
from nerflab.synthetic.scene_exports import SCENE_EXPORTS
from PIL import Image
from scipy.spatial.transform import Rotation

AXES = {"tilt": [1, 0, 0], "pan": [0, 1, 0], "roll": [0, 0, 1]}
BLOTCHES = cv2.resize(np.random.default_rng(0).random((96, 192)), (1920, 960), None, 0, 0, 2)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verified")
    save_scene("texture", folder / "scene.blend")
    open_scene(folder / "scene.blend")
    counts = {"train_views": 12, "val_views": 0, "test_views": 1}
    settings = replace(SCENE_EXPORTS["texture"], resolution=(96, 96), samples=8, **counts)
    export_open(bpy.context, folder / "data", settings, SILENT, "texture")
    return read_dataset(folder / "data")


def photograph_wall(folder, period=1920, count=9, step=1 / 3):
    """Through a distorting lens, from a straight rail: every epipolar line is level."""
    views = []
    for index in range(count):
        pose = look_at([index * step, -5, 0], np.array([index * step, 0, 0]))
        camera = Camera(240, 180, 220, 220, 118, 92, pose, (0.1, -0.05, 0, 0, 0))
        texels = (camera.unproject(camera.pixel_centres(), np.array(5.0))[..., ::2] + 4) * 80
        grey = cv2.remap(BLOTCHES, (texels % period).astype(np.float32), None, cv2.INTER_LINEAR)
        views.append(View(f"v{index}", camera, folder / f"v{index}.png"))
        write_png(views[-1].image_path, np.dstack([grey] * 3))
    return views


@pytest.fixture(scope="module")
def wall(tmp_path_factory):
    return photograph_wall(tmp_path_factory.mktemp("wall"))


def verify(views, picture=None, monitor=SILENT):
    return verify_dataset(Dataset(Path(), {"train": views}), picture, monitor)


def turned(views, index, axis, degrees=1):
    pose = views[index].camera.camera_to_world.copy()
    pose[:3, :3] = (
        pose[:3, :3] @ Rotation.from_rotvec(np.radians(degrees) * np.r_[axis]).as_matrix()
    )
    wrong = replace(views[index], camera=replace(views[index].camera, camera_to_world=pose))
    return [*views[:index], wrong, *views[index + 1 :]]


def assert_named_alone(result, view, evidence):
    (suspect,), (warning,) = result["suspects"], result["warnings"]
    assert suspect["name"] == view.name
    assert evidence in suspect["reason"]
    assert str(view.image_path) in warning


def test_a_clean_export_raises_no_alarm(export):
    result = verify_dataset(export, None)
    assert result["suspects"] == result["warnings"] == []
    assert len(result["unchecked"]) <= 2
    assert result["depth_error_px"] < 0.02
    assert result["outline_error_px"] < 0.3


@pytest.mark.parametrize("axis", AXES)
def test_depth_names_a_pose_turned_by_one_degree(export, axis):
    views = export.splits["train"]
    assert_named_alone(verify(turned(views, 5, AXES[axis])), views[5], "depth")


def test_outlines_name_it_without_texture_or_depth(export, tmp_path):
    views = []
    for view in export.splits["train"]:
        views.append(replace(view, image_path=tmp_path / view.image_path.name, depth_path=None))
        with Image.open(view.image_path) as image:
            write_png(views[-1].image_path, np.asarray(image) * np.uint8([0, 0, 0, 1]))
    assert_named_alone(verify(turned(views, 5, AXES["tilt"])), views[5], "outline")


@pytest.mark.parametrize("axis", AXES)
def test_features_name_it_even_along_the_epipolar_lines(wall, axis):
    assert_named_alone(verify(turned(wall, 4, AXES[axis])), wall[4], "features")


def test_clean_photos_fit_to_a_fraction_of_a_pixel(wall):
    result = verify(wall)
    assert result["suspects"] == result["warnings"] == result["unchecked"] == []
    assert max(result["epipolar_error_px"], result["transfer_error_px"]) < 0.2


def test_a_pose_among_views_of_another_place_is_found_by_its_look_alikes(tmp_path):
    views = photograph_wall(tmp_path, count=20, step=0.55)
    views[2] = replace(views[2], camera=views[-1].camera)
    assert_named_alone(verify(views), views[2], "features")


def test_a_tiled_wall_raises_no_alarm(tmp_path):
    assert verify(photograph_wall(tmp_path, period=60))["warnings"] == []


def test_errors_that_all_views_share_blame_no_one(wall):
    for index in range(len(wall)):
        wall = turned(wall, index, AXES["tilt"], index - 4)
    result = verify(wall)
    assert result["suspects"] == []
    assert "disagree throughout" in result["warnings"][0]


def test_depth_in_another_unit_is_not_blamed_on_the_poses(export):
    result = verify([replace(view, depth_scale=1.1) for view in export.splits["train"]])
    assert result["suspects"] == []
    assert "depth maps disagree" in result["warnings"][0]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda views: views[4:5], "overlap"),
        (lambda views: views[3:5], "overlap"),
        (lambda views: [replace(v, time=i) for i, v in enumerate(views)], "the same time"),
        (
            lambda views: [replace(v, image_path=Path("absent")) for v in views],
            "without the images",
        ),
    ],
)
def test_too_little_evidence_is_admitted(wall, change, why):
    views = change(turned(wall, 4, AXES["roll"]))
    result = verify(views)
    assert result["suspects"] == []
    assert len(result["unchecked"]) == len(views)
    assert "could not be checked" in result["lines"][-1]
    assert why in result["lines"][-1]


@pytest.mark.parametrize(
    "lens", [{"fx": 1e-6}, {"fy": 1e12}, {"cx": -1e9}, {"distortion": (-50, 0, 9, 0, 0)}]
)
def test_an_absurd_lens_still_gets_a_verdict(export, lens):
    views = [replace(v, camera=replace(v.camera, **lens)) for v in export.splits["train"][:5]]
    result = verify(views)
    assert len(result["unchecked"]) == len(views)
    assert json.dumps(result, allow_nan=False)


def test_lines_are_drawn_over_nothing_but_an_earlier_plot(wall, tmp_path):
    picture = tmp_path / "lines.png"
    assert verify(wall[:3], picture)["picture"] == str(picture)
    with Image.open(picture) as image:
        assert np.ptp(np.asarray(image)[..., :3], axis=-1).any()  # the photos themselves are grey
    write_png(picture, np.zeros((2, 2, 3)))
    with pytest.raises(NerfLabError, match="another name"):
        verify(wall[:3], picture)


def test_it_can_be_cancelled(wall):
    monitor = Monitor()
    monitor.stop_requested = True
    with pytest.raises(CancelledError):
        verify(wall, monitor=monitor)


def test_few_of_many_views_are_held_and_each_is_loaded_once():
    places = np.random.default_rng(0).random((2000, 3)) * [1, 1, 0]
    cameras = [Camera(8, 8, 8, 8, 4, 4, look_at(p, p - [0, 0, 1])) for p in places]
    views, alive, counts = [View("", c, Path()) for c in cameras], weakref.WeakSet(), []

    def load(index):
        alive.add(loaded := Monitor())
        counts.append(len(alive))
        return loaded

    pairs = compare_neighbours(views, find_neighbours(views), load, lambda *_: 0, "", SILENT)
    assert len(counts) == len(views)
    assert max(counts) < 250
    assert 3 * len(views) <= len(pairs) <= 6 * len(views)


def test_inspect_needs_neither_torch_nor_pycolmap(export):
    script = (
        "import sys; sys.modules.update(torch=None, pycolmap=None, numba=None)\n"
        "from nerflab.__main__ import main; main(['inspect', sys.argv[1], '--json'])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, export.path])
    assert json.loads(printed)["verification"]["depth_error_px"] < 0.02
