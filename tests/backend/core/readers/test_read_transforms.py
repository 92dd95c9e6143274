import math
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.core.files.atomic import write_json
from nerflab.backend.core.readers import limits, read_cameras, read_dataset, transforms
from nerflab.backend.core.readers.files import portable, unique_names
from nerflab.backend.core.readers.poses import rigid_pose
from nerflab.backend.imaging.images import load_depth, write_depth, write_png
from PIL import Image
from scipy.spatial.transform import Rotation

ANGLE_X, ANGLE_Y = 2 * math.atan(20 / 50), 2 * math.atan(15 / 50)


def views_of(path):
    views = [view for split in read_dataset(path).splits.values() for view in split]
    return sorted(views, key=lambda view: view.name)


def assert_clean(sample, path=None):
    for view, pose in zip(views_of(path or sample.save()), sample.poses, strict=True):
        camera = view.camera
        assert (camera.width, camera.height) == (40, 30)
        assert [camera.fx, camera.fy, camera.cx, camera.cy] == pytest.approx([50, 50, 20, 15])
        np.testing.assert_allclose(camera.camera_to_world, pose, atol=2e-6)
        np.testing.assert_allclose(camera.rotation @ camera.rotation.T, np.eye(3), atol=1e-12)


@pytest.mark.parametrize("per_frame", [False, True])
@pytest.mark.parametrize(
    "lens",
    [
        {"camera_angle_x": ANGLE_X},
        {"camera_angle_y": ANGLE_Y},
        {"camera_angle_x": math.degrees(ANGLE_X)},
        {"x_fov": math.degrees(ANGLE_X)},
        {"fovx": math.degrees(ANGLE_X), "fovy": math.degrees(ANGLE_Y)},
        {"camera_angle_x": ANGLE_X, "camera_angle_y": 2 * math.atan(20 / 50 / 1.5)},
        {"fx": 50, "fy": 50, "width": 40, "height": 30},
        {"fl_x": "50", "w": 40.0, "h": 30.0, "cx": None, "k4": 0, "is_fisheye": False},
        {"fl_x": 50, "fl_y": 50, "camera_angle_x": 1.5, "camera_angle_y": 0.2},
        {"fl_x": 200, "fl_y": 200, "cx": 80, "cy": 60, "w": 160, "h": 120},
    ],
    ids=str,
)
def test_every_spelling_of_a_lens(sample, lens, per_frame):
    sample.top = {"fl_x": 7, "fl_y": 9} if per_frame else lens
    for frame in sample.frames if per_frame else []:
        frame.update(lens)
    assert_clean(sample)


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m * 3.5,
        lambda m: m * -2,
        lambda m: m * [0.01, 2, 30, 1],
        lambda m: m.round(6),
        lambda m: m[:3],
        lambda m: m.ravel(),
        lambda m: m.T,
    ],
)
def test_every_form_of_a_pose(sample, change):
    for frame, pose in zip(sample.frames, sample.poses, strict=True):
        frame["transform_matrix"] = change(pose).tolist()
    assert_clean(sample)


@pytest.mark.parametrize(
    ("listed", "stored"),
    [
        ("./a/v#", "a/v#.png"),
        (".\\a\\b/v#.png", "a/b/v#.png"),
        ("a b/v #.5", "a b/v #.5.jpg"),
        ("a/v#.jpg", "a/v#.JPG"),
        ("a/e\u0301#", "a/\u00e9#.png"),
        ("C:\\Users\\me\\shoot\\a\\v#.png", "a/v#.png"),
        ("./shoot/a/v#.png", "a/v#.png"),
        ("images/w#.png", "images_4/w#.png"),
        ("a/v#.webp", "a/v#.webp"),
    ],
)
def test_every_spelling_of_a_path(sample, listed, stored):
    shutil.rmtree(sample.folder / "images")
    for index, frame in enumerate(sample.frames):
        frame["file_path"] = listed.replace("#", str(index))
        sample.image(stored.replace("#", str(index)))
    assert_clean(sample)
    assert views_of(sample.folder)[1].image_path.samefile(sample.folder / stored.replace("#", "1"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(sample, encoding):
    assert_clean(sample, sample.save(encoding=encoding))


def test_each_image_has_its_own_size(sample):
    sample.top = {"camera_angle_x": ANGLE_X}
    sample.image("images/v1.png", (20, 64))
    camera = views_of(sample.save())[1].camera
    assert (camera.width, camera.height, camera.fy, camera.cy) == pytest.approx((20, 64, 25, 32))


def test_distortion_and_an_off_centre_principal_point(sample):
    sample.top |= {"k1": 0.1, "k2": 0.2, "k3": 0.3, "p1": 0.01, "p2": 0.02, "cx": -5, "cy": 0}
    sample.frames[1]["distortion_params"] = [1, 2, 3, 0, 4, 5]
    first, second, _ = (view.camera for view in views_of(sample.save()))
    assert (first.distortion, first.cx, first.cy) == ((0.1, 0.2, 0.01, 0.02, 0.3), -5, 0)
    assert second.distortion == (1, 2, 4, 5, 3)


def test_missing_images_are_counted_and_every_eighth_is_held_out(sample):
    sample.frames = [{**sample.frames[0], "file_path": f"train/r_{i}"} for i in range(20)]
    for index in range(18):
        sample.image(f"train/r_{index}.png")
    sample.save("transforms_train.json")
    sample.frames = [{**sample.frames[0], "file_path": "test/r_0"}]
    dataset = read_dataset(sample.save("transforms_test.json"))
    assert [view.name for view in dataset.splits["test"]] == ["r_0", "r_8", "r_16"]
    assert len(dataset.splits["train"]) == 15
    assert "2 of 20 train" in dataset.warnings[0]
    assert "1 of 1 test" in dataset.warnings[1]


def test_a_missing_image_is_not_replaced_by_another(sample):
    sample.image("images_2/v1.png", (20, 15))
    (sample.folder / "images/v1.png").unlink()
    sample.save("transforms_train.json")
    sample.frames = [{**sample.frames[1], "file_path": "images/v2.png"}]
    views = views_of(sample.save("transforms_test.json"))
    assert [view.name for view in views] == ["v0", "v2"]
    np.testing.assert_allclose(views[1].camera.camera_to_world, sample.poses[2], atol=1e-12)


def test_nerfstudio_lists_and_split_files(sample):
    sample.top |= {"val_filenames": ["./images/v0.png"], "test_filenames": ["images\\v2.png"]}
    splits = read_dataset(sample.save()).splits
    names = {split: [view.name for view in views] for split, views in splits.items()}
    assert names == {"train": ["v1"], "val": ["v0"], "test": ["v2"]}
    assert set(read_dataset(sample.save("transforms_train.json")).splits) == {"train", "test"}


def test_varying_time_is_reported(sample):
    for index, frame in enumerate(sample.frames):
        frame["time"] = index / 2
    assert [view.time for view in views_of(sample.save())] == [0, 0.5, 1]
    assert any("time" in warning for warning in read_dataset(sample.folder).warnings)


@pytest.mark.parametrize(
    ("key", "top", "expected"),
    [
        ("depth_path", {"integer_depth_scale": 0.01}, 400),
        ("depth_path", {"depth_scaling_factor": 5000}, 8),
        ("depth_file_path", {}, 40),
    ],
)
def test_depth_units_and_the_preference_for_exr(sample, key, top, expected):
    Image.fromarray(np.full((30, 40), 40_000, np.uint16)).save(sample.folder / "d.png")
    write_depth(sample.folder / "images/v1.depth.exr", np.full((30, 40), 1.25))
    sample.top |= top
    sample.frames[0][key] = sample.frames[1][key] = "d.png"
    from_png, from_exr, absent = map(load_depth, views_of(sample.save()))
    np.testing.assert_allclose(from_png, expected, rtol=1e-6)
    assert (from_exr == 1.25).all()
    assert absent is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"transform_matrix": np.full((4, 4), np.nan).tolist()}, "NaN"),
        ({"transform_matrix": np.zeros((4, 4)).tolist()}, "singular"),
        ({"transform_matrix": np.ones((3, 4)).tolist()}, "singular"),
        ({"transform_matrix": np.diag([1, 1, -1, 1]).tolist()}, "mirrored"),
        ({"transform_matrix": [[1, 2], [3]]}, "table of numbers"),
        ({"transform_matrix": None}, "no transform_matrix"),
        ({"fl_x": "wide"}, "fl_x"),
        ({"fl_x": -1}, "focal length"),
        ({"camera_angle_x": 200}, "camera_angle_x"),
        ({"w": 30, "h": 40}, r"v1\.png is 40x30"),
        ({"w": 1e6, "h": 1e6}, "limit"),
        ({"camera_model": "ORTHOPHOTO"}, "ORTHOPHOTO"),
        ({"ftheta_p1": 0.1}, "f-theta"),
        ({"distortion_params": [0] * 7 + [0.1]}, "distortion_params"),
    ],
)
def test_a_bad_frame_is_named(sample, fields, message):
    sample.frames[1].update(fields)
    with pytest.raises(NerfLabError, match=message) as caught:
        read_dataset(sample.save())
    assert "transforms.json, frame 1" in str(caught.value)


def test_a_truncated_image_is_named(sample):
    image = sample.folder / "images/v2.png"
    image.write_bytes(image.read_bytes()[:60])
    with pytest.raises(NerfLabError, match=r"v2\.png is cut short"):
        read_dataset(sample.save())


@pytest.mark.parametrize(
    ("module", "limit"), [(limits, "MAX_VIEWS"), (transforms, "MAX_JSON_BYTES")]
)
def test_limits(sample, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(NerfLabError, match=r"transforms\.json (lists more|is above)"):
        read_dataset(sample.save())


def test_newer_and_unfinished_exports(sample):
    (sample.folder / "nerflab").mkdir()
    (sample.folder / "nerflab/export.json").write_text("{}")
    with pytest.raises(NerfLabError, match="resume"):
        read_dataset(sample.folder)
    sample.top["nerflab_format"] = 2
    with pytest.raises(NerfLabError, match="Upgrade"):
        read_dataset(sample.save())


def test_cameras_without_images(sample):
    shutil.rmtree(sample.folder / "images")
    sample.top = {"camera_angle_x": ANGLE_X}
    with pytest.raises(NerfLabError, match="None of the 3 training images"):
        read_dataset(sample.save())
    assert len(read_dataset(sample.folder, require_images=False).splits["train"]) == 3
    views = read_cameras(sample.folder / "transforms.json", (80, 60))
    assert [view.name for view in views] == ["v0", "v1", "v2"]
    assert (views[0].camera.width, views[0].camera.fx) == pytest.approx((80, 100))


def test_a_zip_is_read_afresh_when_it_changes_and_leaves_no_litter(sample, tmp_path):
    def zipped():
        return tmp_path / shutil.make_archive(tmp_path / "a", "zip", tmp_path, sample.save().name)

    assert_clean(sample, zipped())
    del sample.frames[2]
    assert len(views_of(zipped())) == 2
    assert {path.name for path in tmp_path.iterdir()} == {"a.zip", "cache", sample.folder.name}
    assert len(list(tmp_path.glob("cache/**/transforms.json"))) == 1


@pytest.mark.parametrize("name", ["../escaped", "..\\escaped", "C:/escaped"])
def test_a_zip_cannot_write_outside_its_folder(sample, tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, "x")
    with pytest.raises(NerfLabError, match="outside"):
        read_dataset(tmp_path / "a.zip")
    assert not list(tmp_path.rglob("escaped"))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 1000), st.lists(st.floats(1e-3, 1e3), min_size=4, max_size=4))
def test_any_scale_leaves_the_same_pose(seed, scales):
    pose = np.eye(4)
    pose[:3] = np.column_stack([Rotation.random(None, seed).as_matrix(), [seed, -2, 3]])
    np.testing.assert_allclose(rigid_pose(pose * [*scales[:3], 1] * scales[3], ""), pose, atol=1e-9)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("aA/\\.:-1", max_size=5), max_size=8))
def test_names_are_always_distinct_plain_stems(paths):
    names = unique_names([portable(path) for path in paths])
    assert len({name.lower() for name in names}) == len(paths)
    assert all(name and not set(name) & set("/\\:") for name in names)


@pytest.mark.windows
@pytest.mark.parametrize("spell", [str, Path.as_posix])
def test_an_absolute_path_leads_to_another_folder(tmp_path, spell):
    image = tmp_path / "photos Юля" / "a.png"
    write_png(image, np.zeros((4, 4, 3)))
    frame = {"file_path": spell(image), "transform_matrix": np.eye(4).tolist()}
    write_json(tmp_path / "poses/transforms.json", {"fl_x": 4, "frames": [frame]})
    assert read_dataset(tmp_path / "poses").splits["train"][0].image_path == image
