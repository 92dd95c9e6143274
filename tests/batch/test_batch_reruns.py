"""What a rerun keeps, resumes and sets aside. Steps run in this process, to load PyTorch once."""

import json
import shutil
from pathlib import Path

import bpy
import pytest
from nerflab import api
from nerflab.backend.core.errors import CancelledError
from nerflab.backend.core.files.folders import locked
from nerflab.backend.core.jobs.tasks import resolve
from nerflab.batch import steps
from nerflab.batch.pipeline import LOCK_FILE
from nerflab.batch.workers import Workers
from PIL import Image

DATASET = Path(__file__).parents[1] / "fixtures" / "format-1" / "dataset"


class Listener(api.Monitor):
    def __init__(self, stop_at=None):
        self.stages, self.notes, self.stop_at = set(), [], stop_at

    def progress(self, stage, done, total, **details):
        self.stages.add(stage.rpartition(": ")[2])
        self.stop_requested |= self.stop_at in self.stages

    def note(self, message):
        self.notes.append(message)


@pytest.fixture
def batch(tmp_path, monkeypatch):
    def in_process(self, step, monitor):
        return resolve(step.task)(**step.arguments, monitor=monitor)

    def run(settings="", stop_at=None, folder=tmp_path / "project"):
        (folder / "batch.toml").write_text(
            f"[train]\nsteps = 12\ndevice = 'cpu'\n[[scene]]\ndataset = 'toy'\n{settings}"
        )
        listener = Listener(stop_at)
        return api.batch(folder / "batch.toml", folder / "out", monitor=listener), listener

    monkeypatch.setattr(Workers, "run", in_process)
    shutil.copytree(DATASET, tmp_path / "project" / "toy")
    return run


def test_only_what_a_change_affects_is_done_again(batch, tmp_path):
    first, _ = batch()
    assert first["ok"]
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    scene = moved / "out" / "toy"
    model = (scene / "run" / "model.safetensors").read_bytes()

    again, heard = batch("train.seed = 0", folder=moved)  # the default, spelled out
    assert (again["rows"], heard.stages) == (first["rows"], set())

    more, heard = batch("compare.methods = ['fast', 'nearest']", folder=moved)
    assert [row["method"] for row in more["rows"]] == ["fast", "nearest"]
    assert "Training" not in heard.stages
    assert (scene / "earlier" / "test" / "scores.json").is_file()

    Image.new("RGBA", Image.open(image := next(moved.glob("toy/train/*0.png"))).size).save(image)
    changed, heard = batch(folder=moved)
    assert changed["rows"][0]["psnr"] != first["rows"][0]["psnr"]
    assert any("dataset changed" in note for note in heard.notes)
    assert (scene / "earlier" / "run" / "model.safetensors").read_bytes() == model

    # A change that cannot be carried out leaves no old figure in the table.
    image.write_bytes(image.read_bytes()[:50])
    failed, _ = batch(folder=moved)
    assert (failed["ok"], failed["rows"][0]["psnr"]) == (False, None)
    assert json.loads((moved / "out" / "results.json").read_text())["rows"] == failed["rows"]


def test_stopped_training_is_finished_and_not_begun_again(batch, tmp_path):
    with pytest.raises(CancelledError, match="1 of 1 scenes unfinished"):
        batch(stop_at="Training")
    out = tmp_path / "project" / "out"
    assert json.loads((out / "results.json").read_text())["rows"][0]["status"] == "unfinished"
    assert 0 < json.loads((out / "toy/run/run.json").read_text())["statistics"]["steps"] < 12
    (row,) = batch()[0]["rows"]
    assert (row["status"], row["steps"]) == ("done", 12)
    assert not (out / "toy" / "earlier").exists()


def test_folders_of_others_are_left_alone(batch, tmp_path):
    out = tmp_path / "project" / "out"
    (out / "toy").mkdir(parents=True)
    (out / "toy" / "notes.txt").write_text("mine")
    with pytest.raises(api.NerfLabError, match="already holds other files"):
        batch()
    with locked(out, LOCK_FILE), pytest.raises(api.NerfLabError, match="Another job"):
        batch()
    assert "already holds other files" in batch()[0]["rows"][0]["error"]
    assert [path.name for path in (out / "toy").iterdir()] == ["notes.txt"]


def textured_blend(folder):
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    bpy.data.images.load(str(folder / "wood [1].png")).use_fake_user = True
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "scene.blend"), copy=True)
    return folder / "scene.blend"


def textured_gltf(folder):
    (folder / "scene.gltf").write_text(json.dumps({"images": [{"uri": "wood%20[1].png"}]}))
    return folder / "scene.gltf"


@pytest.mark.parametrize("make_scene", [textured_blend, textured_gltf])
def test_a_changed_texture_or_setting_outdates_the_export(tmp_path, make_scene):
    Image.new("RGB", (2, 2), "red").save(tmp_path / "wood [1].png")
    scene, folder = make_scene(tmp_path), tmp_path / "out"

    def is_current(**options):
        prepared = steps.prepare_export(str(scene), str(folder), options, api.Monitor())
        shutil.copytree(DATASET, folder / "dataset", dirs_exist_ok=True)  # in place of an export
        return prepared["complete"]

    assert [is_current(), is_current(), is_current(seed=1)] == [False, True, False]
    Image.new("RGB", (2, 2), "blue").save(tmp_path / "wood [1].png")
    assert [is_current(seed=1), is_current(seed=1)] == [False, True]
    assert sorted(path.name for path in (folder / "earlier").iterdir()) == ["dataset", "dataset-2"]


def test_another_render_device_keeps_the_dataset(tmp_path):
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "cube.blend"))

    def prepare(device):
        arguments = str(tmp_path / "cube.blend"), str(tmp_path / "out"), {"device": device}
        return steps.prepare_export(*arguments, Listener())

    assert prepare("gpu") == {"complete": False, "gpu": True}
    (tmp_path / "out/dataset").mkdir()
    (tmp_path / "out/dataset/transforms_train.json").touch()
    assert prepare("cpu") == {"complete": True, "gpu": False}
