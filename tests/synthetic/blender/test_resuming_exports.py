import json
import shutil

import bpy
import pytest
from nerflab.backend.core.errors import CancelledError, NerfLabError
from nerflab.backend.core.monitor import Monitor
from nerflab.synthetic.blender import encoding
from nerflab.synthetic.blender.loading import open_scene
from nerflab.synthetic.dataset_folder import claimed
from nerflab.synthetic.export_settings import Shard
from PIL import Image


class StopAfterTwo(Monitor):
    def progress(self, stage, done, total, **details):
        self.last = (stage, done, total, details)
        self.stop_requested = done == 2


@pytest.fixture
def interrupted(shop):
    """Two of four views are rendered, and the scene is open afresh."""
    Image.new("RGB", (4, 4), "red").save(shop.folder / "paint.png")
    cube = shop.add("cube", glow=(1, 1, 1))
    shop.paint(cube, bpy.data.images.load(str(shop.folder / "paint.png")))
    shop.add("uv_sphere", "Ball", radius=0.2, location=(0, 0, -0.5))
    bpy.ops.object.light_add(type="SUN")
    path, out, monitor = shop.save(), shop.folder / "out", StopAfterTwo()
    with pytest.raises(CancelledError, match="2 of 4"):
        shop.export(out, monitor, train_views=4)
    assert monitor.last[:3] == ("Rendering", 2, 4) and "seconds_left" in monitor.last[3]
    open_scene(path)
    return out


def test_resuming_keeps_finished_views_and_equals_an_unbroken_export(shop, interrupted):
    assert not list(interrupted.glob("*.json"))  # so that nothing trains on half a dataset
    kept = (interrupted / "train/train_0000.png").stat().st_ino
    (interrupted / "train/train_0001.depth.exr").rename(
        interrupted / "train/.partial-7-train_0001.depth.exr"
    )
    (interrupted / "train/mine.txt").write_text("notes")
    # Saving again, and what does not reach a render, is no change.
    bpy.data.objects["Cube"].select_set(True)
    bpy.data.materials["Glow"].node_tree.nodes["Emission"].location.x += 50
    shop.camera()
    open_scene(shop.save("again.blend"))
    assert shop.export(interrupted, train_views=4, resume=True).result["rendered"] == 3
    assert (interrupted / "train/train_0000.png").stat().st_ino == kept
    open_scene(shop.folder / "scene.blend")
    unbroken = shop.files(shop.export(train_views=4).folder)
    assert shop.files(interrupted) == {**unbroken, "train/mine.txt": b"notes"}


def test_encoding_in_a_second_worker_gives_the_same_files_and_loses_none(
    shop, interrupted, monkeypatch
):
    monkeypatch.setattr(encoding, "PIXELS_WORTH_A_WORKER", 1)
    out = shop.folder / "overlapped"
    with pytest.raises(CancelledError, match="2 of 4"):
        shop.export(out, StopAfterTwo(), train_views=4)
    assert shop.files(out) == shop.files(interrupted)
    (out / "train/train_0002.png").mkdir()  # so that the worker cannot write that view
    open_scene(shop.folder / "scene.blend")
    with pytest.raises(NerfLabError, match=r"train_0002\.png"):
        shop.export(out, train_views=4, resume=True)
    (out / "train/train_0002.png").rmdir()
    open_scene(shop.folder / "scene.blend")
    assert shop.export(out, train_views=4, resume=True).result["rendered"] == 2


def change(shop, what):
    ball, tree = bpy.data.objects["Ball"], bpy.data.materials["Glow"].node_tree
    match what:
        case "place":
            ball.location.x += 0.01
        case "vertex":
            ball.data.vertices[40].co *= 0.9
        case "material":
            tree.nodes["Emission"].inputs["Strength"].default_value = 2
        case "link":
            tree.links.new(tree.nodes["Image Texture"].outputs[1], tree.nodes["Emission"].inputs[0])
        case "light":
            bpy.data.lights[0].energy *= 2
        case "texture":
            Image.new("RGB", (4, 4), "blue").save(shop.folder / "paint.png")


@pytest.mark.parametrize("what", ["place", "vertex", "material", "link", "light", "texture"])
def test_a_changed_scene_is_not_mixed_in(shop, interrupted, what):
    before = shop.files(interrupted)
    change(shop, what)
    with pytest.raises(NerfLabError, match="have changed"):
        shop.export(interrupted, train_views=4, resume=True)
    assert shop.files(interrupted) == before


def test_changed_settings_and_a_forgotten_resume_are_refused(shop, interrupted):
    before = shop.files(interrupted)
    with pytest.raises(NerfLabError, match="samples was 2 and is now 3"):
        shop.export(interrupted, train_views=4, samples=3, resume=True)
    with pytest.raises(NerfLabError, match="turn on resume"):
        shop.export(interrupted, train_views=4)
    assert shop.files(interrupted) == before


def test_two_jobs_cannot_write_one_folder(shop):
    shop.add("cube")
    out = shop.folder / "out"
    with claimed(out, Shard(), Monitor()), pytest.raises(NerfLabError, match="Another job"):
        shop.export(out, resume=True)


def test_a_moved_export_resumes_with_its_own_settings_and_poses(shop):
    shop.add("monkey")
    shop.save()
    poses = shop.export(train_views=3, test_views=1).folder
    options = {"rig": "file", "poses": str(poses), "resolution": (16, 12), "hdr": True, "seed": 4}
    unbroken = shop.files(shop.reopen().export(**options).folder)
    with pytest.raises(CancelledError):
        shop.reopen().export(shop.folder / "out", StopAfterTwo(), **options)
    shutil.rmtree(poses)
    moved = (shop.folder / "out").rename(shop.folder / "moved")
    with pytest.raises(NerfLabError, match="seed was 4 and is now 0"):
        shop.resume(moved, seed=0)
    assert shop.files(shop.resume(moved, resolution=(16, 12)).folder) == unbroken


@pytest.mark.parametrize("suffix", [".png", ".depth.exr"])
def test_a_file_that_was_cut_short_is_rendered_again(shop, interrupted, suffix):
    path = interrupted / f"train/train_0001{suffix}"
    whole = path.read_bytes()
    for length in (0, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        shop.resume(interrupted)
        assert path.read_bytes() == whole


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda record: [], "damaged"),
        (lambda record: record | {"format": 2}, "newer"),
        (lambda record: record | {"settings": None}, "damaged"),
        (
            lambda record: record | {"added_views": [record["views"][0] | {"split": ".."}]},
            "damaged",
        ),
    ],
)
def test_a_bad_record_is_named(shop, interrupted, damage, message):
    path = interrupted / "nerflab/export.json"
    path.write_text(json.dumps(damage(json.loads(path.read_text()))))
    with pytest.raises(NerfLabError, match=rf"export\.json .*{message}"):
        shop.resume(interrupted)
