"""Balls of mirror and of glass, whose pictures from any camera are known."""

import shutil

import numpy as np
import OpenEXR
import pytest
from nerflab import api
from nerflab.backend.compute.launch import Device
from nerflab.backend.core.monitor import SILENT
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.core.run import Run
from nerflab.backend.imaging.images import load_depth, write_png
from nerflab.backend.methods.fast.checkpoint import load_field
from nerflab.backend.methods.fast.proxy import proxy_of
from nerflab.backend.methods.registry import open_method
from nerflab.backend.training.model_file import read_model, write_model
from nerflab.backend.training.training_images import Finish, TrainingImages
from nerflab.backend.training.view_dependence import with_finish


def write_ball(scene, folder, shade=None, count=40):
    """With normals. `shade` gives colours from normals and the rays' directions."""
    camera = scene.camera
    scene.camera = lambda index, count, turn: camera(index, count, 96, turn)
    for views in read_dataset(scene.write(folder, views=count)).splits.values():
        for view in views:
            depth = load_depth(view)
            points = view.camera.unproject(view.camera.pixel_centres(), depth)
            normals, ways = points * (depth > 0)[..., None], points - view.camera.position
            ways /= np.linalg.norm(ways, axis=2, keepdims=True).clip(1e-9)
            path = view.depth_path.with_suffix("").with_suffix(".normal.exr")
            OpenEXR.File({}, {"RGB": normals.astype(np.float32)}).write(str(path))
            if shade:
                write_png(view.image_path, np.dstack([shade(normals, ways), depth > 0]))
    return folder


def mirror(normals, ways):
    mirrored = ways - 2 * (ways * normals).sum(2, keepdims=True) * normals
    return 0.5 + 0.45 * np.sin(9 * mirrored + 4 * np.roll(mirrored, 1, axis=2))


@pytest.fixture(scope="module")
def mirror_ball(ball_scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirror")
    api.train(write_ball(ball_scene(), folder / "dataset", mirror), folder / "run", steps=200)
    return folder


def finish_of(dataset):
    views = read_dataset(dataset).splits["train"]
    return with_finish(TrainingImages.load(Device(), views, True), views, SILENT).finish


def test_a_mirror_is_told_from_paint(ball_scene, mirror_ball, tmp_path):
    assert finish_of(mirror_ball / "dataset") is Finish.MIRROR
    assert finish_of(write_ball(ball_scene(), tmp_path)) is Finish.MATT


def test_paint_needs_no_normals(ball_scene, tmp_path):
    views = read_dataset(write_ball(ball_scene(), tmp_path)).splits["train"]
    assert not len(with_finish(TrainingImages.load(Device(), views, True), views, SILENT).normals)


def test_only_glass_that_does_not_bend_rays_is_taken_for_thin(ball_scene, tmp_path):
    def seen_through(bend):
        return lambda normals, ways: 0.5 + 0.45 * np.sin(9 * (ways + bend * normals))

    for bend, finish in ((0, Finish.CLEAR), (-0.7, Finish.GLOSSY)):
        dataset = write_ball(ball_scene(), tmp_path / finish.name, seen_through(bend), count=100)
        assert finish_of(dataset) is finish


def test_the_saved_model_mirrors_far_better_with_normals_than_without(mirror_ball, tmp_path):
    bare = shutil.copytree(
        mirror_ball / "dataset", tmp_path / "bare", ignore=shutil.ignore_patterns("*.normal.exr")
    )
    api.train(bare, tmp_path / "run", steps=200)
    with_normals, without = (
        api.compare(folder / "run")["methods"]["fast"]["psnr"] for folder in (mirror_ball, tmp_path)
    )
    assert with_normals > without + 4


def test_a_points_colour_slides_with_the_direction(mirror_ball):
    field = open_method(Run.open(mirror_ball / "run"), "cpu")
    normals, offsets = np.random.default_rng(0).normal(size=(2, 1, 300, 3))
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    ways = 0.3 * offsets - normals
    ways /= np.linalg.norm(ways, axis=2, keepdims=True)
    density, colours = field.query(normals[0], ways[0])
    assert np.median(density) > 1
    assert np.corrcoef(colours.ravel(), mirror(normals, ways).ravel())[0, 1] > 0.8


def test_a_run_with_reflections_trains_on(mirror_ball, tmp_path):
    moved = shutil.copytree(mirror_ball, tmp_path / "moved")
    before = Run.open(moved / "run").statistics["psnr"]
    after = api.train(moved / "dataset", moved / "run", steps=40, resume=True)["statistics"]
    assert after["psnr"] > before - 0.3
    assert open_method(Run.open(moved / "run"), "cpu").reflects


def lens(ior):
    def shade(normals, ways):
        def bent(way, normal, ratio):
            along = ratio * (way - (way * normal).sum(2, keepdims=True) * normal)
            return along - np.sqrt((1 - (along**2).sum(2, keepdims=True)).clip(0)) * normal

        inside = bent(ways, normals, 1 / ior)
        exits = normals - 2 * (normals * inside).sum(2, keepdims=True) * inside
        onward = bent(inside, -exits, ior)
        return 0.5 + 0.45 * np.sin(9 * onward + 4 * np.roll(onward, 1, axis=2))

    return shade


@pytest.fixture(scope="module")
def glass_ball(ball_scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("glass")
    api.train(write_ball(ball_scene(), folder / "dataset", lens(1.33)), folder / "run", steps=200)
    return folder


@pytest.mark.parametrize("change", [{"voxels": [900, 9, 9]}, {"voxel_size": 0}, {"ior": 0.3}])
def test_a_proxy_that_does_not_fit_together_is_refused(glass_ball, tmp_path, change):
    header, arrays = read_model(Run.open(glass_ball / "run").model_path, lambda *parts: parts)
    write_model(tmp_path / "model", header | {"proxy": header["proxy"] | change}, arrays)
    with pytest.raises(api.NerfLabError, match="proxy"):
        load_field(tmp_path / "model", Device())


def test_solid_glass_is_traced_with_its_own_ior_and_saved_so(glass_ball, tmp_path):
    dataset = shutil.copytree(glass_ball, tmp_path, dirs_exist_ok=True) / "dataset"
    assert open_method(Run.open(tmp_path / "run"), "cpu").surroundings.proxy.ior == 1.33
    api.train(dataset, tmp_path / "run", steps=10, resume=True)
    assert api.compare(tmp_path / "run")["methods"]["fast"]["psnr"] > 27


def test_a_mirror_is_not_taken_for_glass(mirror_ball):
    views = read_dataset(mirror_ball / "dataset").splits["train"]
    images = with_finish(TrainingImages.load(Device(), views, True), views, SILENT)
    assert proxy_of(Device(), images, np.array([[-2] * 3, [2] * 3]), 0.03).ior == 0


def test_a_small_mirror_on_much_paint_gets_its_normals(ball_scene, tmp_path):
    def shade(normals, ways):
        is_cap = normals[..., 2:] > 0.93
        return np.where(is_cap, 0.25 + mirror(normals, ways) / 2, 0.5 + 0.3 * normals)

    views = read_dataset(write_ball(ball_scene(), tmp_path, shade, count=100)).splits["train"]
    images = with_finish(TrainingImages.load(Device(), views, True), views, SILENT)
    assert images.finish is Finish.MATT and images.normals.any()
