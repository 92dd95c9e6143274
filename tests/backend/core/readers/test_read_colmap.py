import re
import shutil

import numpy as np
import pycolmap
import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.core.readers import read_dataset
from scipy.spatial.transform import Rotation

MODELS = {
    "SIMPLE_PINHOLE": [50, 21, 14],
    "PINHOLE": [50, 55, 21, 14],
    "SIMPLE_RADIAL": [50, 21, 14, 0.1],
    "RADIAL": [50, 21, 14, 0.1, -0.05],
    "OPENCV": [50, 55, 21, 14, 0.1, -0.05, 0.01, -0.02],
    "FULL_OPENCV": [50, 55, 21, 14, 0.1, -0.05, 0.01, -0.02, 0.03, 0.2, -0.1, 0.05],
}
WIDE_MODELS = {
    "SIMPLE_FISHEYE": [20, 21, 14],
    "FISHEYE": [20, 22, 21, 14],
    "SIMPLE_RADIAL_FISHEYE": [20, 21, 14, -0.04],
    "RADIAL_FISHEYE": [20, 21, 14, -0.04, 0.01],
    "OPENCV_FISHEYE": [20, 22, 21, 14, -0.04, 0.01, 0.003, -0.002],
    "THIN_PRISM_FISHEYE": [
        20,
        22,
        21,
        14,
        -0.04,
        0.01,
        0.002,
        -0.003,
        0.004,
        -0.001,
        0.005,
        -0.006,
    ],
    "RAD_TAN_THIN_PRISM_FISHEYE": [20, 22, 21, 14, -0.04, *np.geomspace(0.001, 0.006, 11)],
    "FOV": [20, 22, 21, 14, 0.9],
    "SIMPLE_DIVISION": [20, 21, 14, -0.25],
    "DIVISION": [20, 22, 21, 14, -0.2],
    "EUCM": [20, 22, 21, 14, 0.6, 1.1],
    "EQUIRECTANGULAR": [40, 30],
}


def write_model(sample, kind, folder="sparse/0", models=MODELS):
    model = pycolmap.Reconstruction()
    for index, (name, params) in enumerate(models.items()):
        camera_id, image_name = 3 * index + 2, f"shot{9 - index}.jpg"
        camera = pycolmap.Camera(
            model=name, width=40, height=30, params=params, camera_id=camera_id
        )
        model.add_camera_with_trivial_rig(camera)
        image = pycolmap.Image(
            name=image_name, keypoints=np.ones((4 * (index % 2), 2)),
            camera_id=camera_id, image_id=5 * index + 1,
        )  # fmt: skip
        rotation = pycolmap.Rotation3d(Rotation.random(None, index).as_quat())
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(rotation, [index, 2, -30]))
        sample.image(f"images/{image_name}")
    (sample.folder / folder).mkdir(parents=True)
    getattr(model, f"write_{kind}")(sample.folder / folder)
    return model


def assert_projects_like(model, path):
    views = {v.image_path.name: v for split in read_dataset(path).splits.values() for v in split}
    assert len(views) == model.num_images()
    in_camera = np.random.default_rng(0).uniform([-1, -1, 3], [1, 1, 4], (10, 3))
    for image in model.images.values():
        points = image.cam_from_world().inverse() * in_camera
        pixels, depth = views[image.name].camera.project(points)
        np.testing.assert_allclose(pixels, [image.project_point(p) for p in points], atol=1e-6)
        np.testing.assert_allclose(depth, in_camera[:, 2])


@pytest.mark.parametrize("kind", ["text", "binary"])
@pytest.mark.parametrize("folder", ["sparse/0", "sparse", "colmap/sparse/0"])
def test_cameras_project_as_in_pycolmap(sample, kind, folder):
    model = write_model(sample, kind, folder)
    assert_projects_like(model, sample.folder)
    assert_projects_like(model, sample.folder / folder)
    assert [view.name for view in read_dataset(sample.folder).splits["test"]] == ["shot4"]


def test_text_that_an_editor_has_saved(sample):
    model = write_model(sample, "text")
    for path in (sample.folder / "sparse/0").iterdir():
        lines = filter(None, path.read_text().splitlines())
        path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert_projects_like(model, sample.folder)


def test_spaces_in_names_and_a_downscaled_folder(sample):
    write_model(sample, "text", models={"PINHOLE": MODELS["PINHOLE"]})
    images = sample.folder / "sparse/0/images.txt"
    images.write_text(images.read_text().replace("shot9", "day 1/shot 9"))
    sample.image("images_2/day 1/shot 9.jpg", (20, 15))
    (view,) = read_dataset(sample.folder).splits["train"]
    assert (view.name, view.camera.fx, view.camera.cy) == ("shot 9", 25, 7)


@pytest.mark.parametrize("kind", ["text", "binary"])
def test_wide_lenses_see_as_in_pycolmap(sample, kind):
    model = write_model(sample, kind, models=WIDE_MODELS)
    views = {v.image_path.name: v for v in read_dataset(sample.folder, holdout=0).splits["train"]}
    in_camera = np.random.default_rng(0).uniform([-2, -1.5, 2], [2, 1.5, 4], (30, 3))
    for image in model.images.values():
        camera, points = views[image.name].camera, image.cam_from_world().inverse() * in_camera
        pixels, depth = camera.project(points)
        expected, name = image.camera.img_from_cam(in_camera), image.camera.model.name
        np.testing.assert_allclose(pixels, expected, atol=1e-3, err_msg=name)
        np.testing.assert_allclose(depth, np.linalg.norm(in_camera, axis=1))
        np.testing.assert_allclose(camera.unproject(pixels, depth), points, atol=1e-6)


def test_an_unknown_lens_is_refused_by_name(sample):
    write_model(sample, "text")
    cameras = sample.folder / "sparse/0/cameras.txt"
    cameras.write_text(cameras.read_text().replace("FULL_OPENCV", "PUSHBROOM"))
    with pytest.raises(NerfLabError, match="model PUSHBROOM is"):
        read_dataset(sample.folder)


@pytest.mark.parametrize("parent", ["sparse", "colmap/sparse"])
@pytest.mark.parametrize("small", ["0", "11"])
def test_the_largest_model_is_read_unless_another_is_named(sample, parent, small):
    write_model(sample, "text", f"{parent}/{small}", {"PINHOLE": MODELS["PINHOLE"]})
    model = write_model(sample, "binary", f"{parent}/2")
    assert_projects_like(model, sample.folder)
    assert_projects_like(model, sample.folder / parent)
    assert any(f"not used: {small} (1)" in w for w in read_dataset(sample.folder).warnings)
    assert len(read_dataset(sample.folder / parent / small).splits["train"]) == 1
    first = read_dataset(sample.folder, holdout=0, literal=True).splits["train"]
    assert len(first) == (1 if small == "0" else 6)


def test_a_pose_that_windows_wrote_as_not_a_number_is_skipped(sample):
    write_model(sample, "text", models=WIDE_MODELS)
    images = sample.folder / "sparse/0/images.txt"
    images.write_text(re.sub(r"(?m)^6 \S+", "6 -nan(ind)", images.read_text()))
    dataset = read_dataset(sample.folder, holdout=0)
    assert len(dataset.splits["train"]) == 11
    assert "unusable: shot8.jpg." in dataset.warnings[0]


def test_numbered_copies_stand_in_only_if_there_is_one_for_each(sample):
    write_model(sample, "binary")
    shutil.rmtree(sample.folder / "images")
    for index in range(6):
        sample.image(f"images_2/image{index:03d}.png", (20, 15))
    views = read_dataset(sample.folder, holdout=0).splits["train"]
    assert [view.name for view in views] == [f"image{index:03d}" for index in range(6)]
    assert [len(view.camera.distortion) for view in views] == [16, 5, 5, 5, 5, 5]  # shot4 is first
    (sample.folder / "images_2/image003.png").unlink()
    with pytest.raises(NerfLabError, match="None of the 6"):
        read_dataset(sample.folder)


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin"])
def test_a_truncated_model_is_named(sample, name):
    write_model(sample, "binary")
    path = sample.folder / "sparse/0" / name
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(NerfLabError, match=name):
        read_dataset(sample.folder)
