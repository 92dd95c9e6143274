"""Datasets as other tools leave them: files elsewhere, odd cameras, masks and EXIF tags."""

import math

import numpy as np
import pytest
from nerflab.backend.core.camera import rotation_by
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.core.readers import read_cameras, read_dataset
from nerflab.backend.core.readers.image_headers import exif_orientation
from nerflab.backend.poses.photogrammetry.photo_folder import (
    holds_photo,
    is_bare_photo_folder,
    usable_photos,
)
from PIL import Image


def read(folder, **options):
    dataset = read_dataset(folder, holdout=0, **options)
    return dataset.splits["train"], "\n".join(dataset.warnings)


def write_llff(sample):
    rows = [
        [*np.column_stack([-pose[:3, 1], pose[:3, 0], pose[:3, 2:], [120, 160, 200]]).flat, 1, 9]
        for pose in sample.poses
    ]
    np.save(sample.folder / "poses_bounds.npy", rows)


@pytest.mark.parametrize("folder", ["images", "images_4", "images_40x30"])
def test_llff_pairs_rows_with_images_in_plain_name_order(sample, folder):
    sample.ring(11, f"{folder}/#.JPG")
    sample.images("images_8/#.png", (20, 15))
    sample.image(f"{folder}/._0.JPG")
    write_llff(sample)
    views, _ = read(sample.folder)
    assert [view.name for view in views][:4] == ["0", "1", "10", "2"]
    for view, pose in zip(views, sample.poses, strict=True):
        np.testing.assert_allclose(view.camera.camera_to_world, pose, atol=1e-12)
        assert (view.camera.fx, view.camera.fy, view.camera.cx, view.camera.cy) == (50, 50, 20, 15)
    assert len(read_cameras(sample.folder / "poses_bounds.npy")) == 11


def test_llff_stands_in_for_a_broken_model_and_refuses_what_it_cannot_pair(sample):
    write_llff(sample)
    (sample.folder / "sparse").mkdir()
    (sample.folder / "sparse/cameras.txt").write_text("1 PINHOLE 40 30 50 50 20 15")
    assert "from poses_bounds.npy instead" in read(sample.folder)[1]
    sample.image("images/extra.png")
    with pytest.raises(NerfLabError, match=r"3 poses, but .* 4 images"):
        read(sample.folder)
    for content in (np.zeros((4, 12)), np.array([{}])):
        np.save(sample.folder / "poses_bounds.npy", content)
        with pytest.raises(NerfLabError, match="17 numbers"):
            read(sample.folder)


@pytest.mark.parametrize(
    ("listed", "stored"),
    [
        ("v#.png", "images/v#.png"),
        ("v#", "Day one/v#.jpg"),
        ("v#.png", "../images/v#.png"),
        ("images/v#.png", "../images/v#.png"),
        ("images/v#.png", "v#.png"),
        ("images/v#.png", "input/v#.png"),
        ("images/v#.png", "images/left/v#.png"),
        ("../images/v#.png", "images_3/v#.png"),
        ("/home/me/rgb/v#.png", "images/v#.png"),
        ("#/rgb.png", "images/#/rgb.png"),
    ],
)
def test_images_one_folder_away(sample, listed, stored):
    sample.ring(3, listed, stored)
    sample.images("depth/v#.png")
    views, warnings = read(sample.save())
    for index, view in enumerate(views):
        assert view.image_path.samefile(sample.folder / stored.replace("#", str(index)))
    assert len(views) == 3 and "not where they are listed" in warnings
    assert read(sample.folder)[0][0].depth_path is None


def test_no_guess_is_made_between_two_folders(sample):
    sample.ring(3, "v#.png", "left/v#.png")
    sample.images("right/v#.png")
    with pytest.raises(NerfLabError, match="None of the 3"):
        read(sample.save())


def test_bare_names_keep_to_their_splits_folder(sample):
    sample.ring(3, "v#", "train/v#.png")
    sample.images("test/v#.png")
    sample.save("transforms_test.json")
    splits = read_dataset(sample.save("transforms_train.json")).splits
    assert {s: {v.image_path.parent.name for v in each} for s, each in splits.items()} == {
        "train": {"train"},
        "test": {"test"},
    }


def test_links_to_a_camera_file_and_to_photos(sample, tmp_path):
    for name in ("poses", "capture"):
        (tmp_path / "elsewhere" / name).mkdir(parents=True)
    (tmp_path / "elsewhere/poses/transforms.json").symlink_to(sample.save() / "transforms.json")
    assert len(read(tmp_path / "elsewhere/poses")[0]) == 3
    capture = tmp_path / "elsewhere/capture"
    (capture / "images").symlink_to(sample.folder / "images")
    sample.image("other.png")
    assert holds_photo(capture, sample.folder / "images/v1.png")
    assert not holds_photo(capture, sample.folder / "other.png")


def test_a_few_unusable_cameras_are_named_and_many_refused(sample):
    sample.ring(20)
    sample.frames[2]["transform_matrix"][0][0] = math.nan
    sample.frames[7]["fl_x"] = 0
    del sample.frames[11]["transform_matrix"]
    views, warnings = read(sample.save())
    assert len(views) == 17
    assert "3 of 20 train views, whose cameras are unusable: v2.png, v7.png, v11.png" in warnings
    assert "missing" not in warnings and "no camera" not in warnings
    sample.frames[12]["cx"] = "left"
    with pytest.raises(NerfLabError, match=r"frame 2 .*4 of 20 train views"):
        read(sample.save())


def test_a_moving_shutters_first_pose_is_read(sample):
    for frame in sample.frames:
        frame["transform_matrix_start"] = frame.pop("transform_matrix")
    np.testing.assert_allclose(read(sample.save())[0][1].camera.position, sample.poses[1][:3, 3])


@pytest.mark.parametrize(
    ("lens", "radius"),
    [
        ({"k1": 0.1, "k4": 0.2}, 1.3),
        ({"distortion_params": [0.1, 0, 0, 0.2, 0, 0]}, 1.3),
        ({"camera_model": "FULL_OPENCV", "k1": 0.1, "k4": 0.2}, 1.1 / 1.2),
        ({"k4": 0.2, "k6": 0.05}, 1 / 1.25),
        ({"is_fisheye": True, "k1": 0.1}, math.pi / 4 + 0.1 * (math.pi / 4) ** 3),
        ({"camera_model": "OPENCV_FISHEYE", "k4": 0.1}, math.pi / 4 + 0.1 * (math.pi / 4) ** 9),
        ({"camera_model": "EQUIRECTANGULAR"}, 40 / 8 / 50),
        ({"latlong": True, "fl_x": None, "fl_y": None}, 40 / 8 / 50),
        ({"is_fisheye": True, "fl_x": None, "fl_y": None, "x_fov": 180}, 10 / 50),
    ],
    ids=str,
)
def test_where_each_lens_puts_a_point_45_degrees_to_the_right(sample, lens, radius):
    sample.top |= lens
    camera = read(sample.save())[0][0].camera
    pixel, _ = camera.project(camera.position + camera.rotation @ [1, 0, -1])
    assert pixel == pytest.approx([20 + 50 * radius, 15])


def test_unused_files_are_counted(sample):
    for name in ("v3.png", "v10.jpg", "v1_depth_0001.png", "v1.normal.png"):
        sample.image(f"images/{name}")
    sample.images("masks/frame#.png")
    warnings = read(sample.save())[1]
    assert "2 images have no camera and are not used: v10.jpg, v3.png." in warnings
    assert "3 masks in" in warnings


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("images/v#.jpg", "masks/v#.png"),
        ("images/v#.jpg", "masks/v#.jpg.png"),
        ("images/v#.jpg", "Mask/v#_mask.png"),
        ("images/v#.jpg", "masks_4/v#.png"),
        ("images/v#.jpg", "images/masks/v#.jpg"),
        ("images/v#.jpg", "images/v#.jpg.mask.png"),
        ("images/v#.jpg", "images/v#_mask.png"),
        ("images/left/v#.jpg", "masks/left/v#.png"),
        ("train/v#.png", "train_masks/v#.png"),
        ("train/v#.png", "masks/train/v#.png"),
        ("v#.png", "masks/v#.png"),
        ("images/v#.jpg", "images/dynamic_mask_v#.png"),
    ],
)
def test_masks_where_other_tools_keep_them(sample, images, masks):
    sample.ring(3, images)
    sample.images(masks)
    sample.images("sky_masks/v#.png")
    views, warnings = read(sample.save())
    expected = [sample.folder / masks.replace("#", str(index)) for index in range(3)]
    assert [view.mask_path for view in views] == expected and not warnings
    meaning = ("ignore", True) if "dynamic" in masks else ("", False)
    assert (views[0].mask_hint, views[0].mask_is_inverted) == meaning
    assert read(sample.folder, literal=True)[0][0].mask_path is None


def test_a_mask_is_never_shared_by_guess_or_taken_from_outside(sample):
    sample.ring(3, "train/v#.png")
    for pattern in ("test/v#.png", "masks/v#.png", "../masks/train/v#.png"):
        sample.images(pattern)
    sample.save("transforms_train.json")
    for frame in sample.frames:
        frame["file_path"] = frame["file_path"].replace("train", "test")
    views, warnings = read(sample.save("transforms_test.json"))
    assert not any(view.mask_path for view in views) and "3 masks in" in warnings


@pytest.mark.parametrize(("top", "hint"), [({}, ""), ({"camera_model": "OPENCV"}, "ignore")])
def test_listed_masks_and_their_smaller_copies(sample, top, hint):
    sample.top |= top
    sample.images("masks_2/v#.png", (20, 15))
    sample.image("masks_2/rig.png", (20, 15))
    sample.frames[0]["mask_path"] = "masks/rig.png"
    first, second, _ = read(sample.save())[0]
    assert (first.mask_path, first.mask_hint) == (sample.folder / "masks_2/rig.png", hint)
    assert second.mask_path is None


def tag(sample, index, value, size=(40, 30)):
    exif = Image.Exif()
    exif[271], exif[274] = "Maker", value
    sample.image(sample.frames[index]["file_path"], size, exif=exif)


def orientations(sample, **options):
    return [view.orientation for view in read(sample.save(), **options)[0]]


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("value", range(1, 9))
def test_poses_of_upright_pictures_turn_them(sample, value, suffix):
    sample.ring(6, f"v#.{suffix}")
    for index in (1, 4):
        tag(sample, index, value, (30, 40) if value > 4 else (40, 30))
    assert orientations(sample) == [1, value, 1, 1, value, 1]
    assert {view.camera.width for view in read(sample.folder)[0]} == {40}
    sample.top = {"fl_x": 50}
    assert orientations(sample) == [1, value, 1, 1, value, 1]
    assert orientations(sample, literal=True) == [1] * 6


@pytest.mark.parametrize("tagged", [[2], [0, 1, 2, 3, 4], range(6)])
@pytest.mark.parametrize(("value", "quarter_turns"), [(3, 2), (6, -1), (8, 1)])
def test_rolled_cameras_describe_the_stored_pixels(sample, value, quarter_turns, tagged):
    sample.ring(6, "v#.jpg")
    sample.top = {"fl_x": 50}
    for index in tagged:
        tag(sample, index, value)
        pose = sample.poses[index].copy()
        pose[:3, :3] = pose[:3, :3] @ rotation_by(np.array([0, 0, quarter_turns * np.pi / 2]))
        sample.frames[index]["transform_matrix"] = pose.tolist()
    assert orientations(sample) == [1] * 6


def test_sizes_formats_and_the_file_itself_can_keep_pixels_as_stored(sample):
    sample.ring(4, "v#.jpg")
    tag(sample, 0, 3)
    assert orientations(sample) == [3, 1, 1, 1]
    sample.frames[0]["sharpness"] = 30
    assert orientations(sample) == [1] * 4
    sample.top["apply_exif"] = True
    assert orientations(sample) == [3, 1, 1, 1]
    del sample.top["apply_exif"], sample.frames[0]["sharpness"]
    tag(sample, 1, 6)  # its stated size is the stored one
    assert orientations(sample) == [1] * 4


def test_damaged_exif_is_no_orientation(sample):
    sample.ring(1, "v#.jpg")
    tag(sample, 0, 6)
    path, rng = sample.folder / "v0.jpg", np.random.default_rng(0)
    sound = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(200):
        spoilt = sound.copy()
        spoilt[rng.integers(2, 80, 2)] = rng.integers(256, size=2)
        path.write_bytes(spoilt.tobytes())
        assert 1 <= exif_orientation(path) <= 8


def test_our_exports_without_test_views_lose_none_unless_asked(sample):
    def counts(**options):
        return [len(each) for each in read_dataset(sample.folder, **options).splits.values()]

    sample.ring(9)
    sample.save("transforms_train.json")
    assert (counts(), counts(holdout=0), counts(holdout=3)) == ([7, 2], [9], [6, 3])
    sample.top["nerflab_format"] = 1
    sample.save("transforms_train.json")
    sample.frames = []
    sample.save("transforms_test.json")
    assert (counts(), counts(holdout=8)) == ([9], [7, 2])
    with pytest.raises(NerfLabError, match="holdout is 1"):
        counts(holdout=1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cameras.xml", ""),
        ("cameras_sphere.npz", ""),
        ("scene.nvm", ""),
        ("pose/0.txt", ""),
        ("sparse/0/images.bin", ""),
        ("transforms_val.json", '{"frames": []}'),
        ("scan.json", '{"frames": [{"transform_matrix": []}]}'),
        ("images/v0.xmp", "<xcr:Position>"),
    ],
)
def test_poses_that_cannot_be_read_are_not_estimated_instead(sample, name, content):
    for harmless in ("notes.txt", "camera_settings.txt", "images/v1.xmp", "run/run.json"):
        (sample.folder / harmless).parent.mkdir(exist_ok=True)
        (sample.folder / harmless).write_text("{}")
    assert is_bare_photo_folder(sample.folder)
    (sample.folder / name).parent.mkdir(parents=True, exist_ok=True)
    (sample.folder / name).write_text(content)
    assert not is_bare_photo_folder(sample.folder)
    with pytest.raises(NerfLabError, match="seems to hold camera poses") as caught:
        read(sample.folder)
    assert str(sample.folder / name) in str(caught.value)


def test_photos_that_pose_estimation_leaves_out_are_counted(sample):
    class Notes(list):
        note = list.append

    for name in ("cover.jpg", "images/more/a.jpg", "masks/v0.png", "images/v0_mask.png"):
        sample.image(name)
    notes = Notes()
    assert len(usable_photos(sample.folder, notes)) == 3
    assert "2 more pictures or videos are not used: cover.jpg, images/more/a.jpg." in notes[0]
