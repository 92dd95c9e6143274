import json
import shutil

import pytest
from nerflab import api
from nerflab.__main__ import main
from nerflab.backend.core.checksums import view_checksums
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.core.run import Run
from nerflab.backend.imaging.images import read_rgba8, write_png
from nerflab.backend.training.resume import record_held_out_views
from nerflab.batch import steps
from nerflab.batch.scene_folder import SceneFolder
from nerflab.batch.table import describe_table, scene_rows


def record(folder):
    run = Run.open(folder)
    run.checksums = view_checksums(run.read_listed().splits["train"])
    record_held_out_views(run)
    return folder


@pytest.fixture
def recorded(run):
    return record(run)


def edit_frames(path, edit):
    document = json.loads(path.read_text())
    edit(document["frames"])
    path.write_text(json.dumps(document))


def invert(path):
    write_png(path, 255 - read_rgba8(path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: invert(d / "train/r_7.png"), "1 of its 20 train views, such as r_7.png"),
        (lambda d: invert(d / "test/r_3.png"), "1 of its 5 test views, such as r_3.png"),
        (lambda d: (d / "test/r_0.png").unlink(), "had 5 test views and has 4"),
        (
            lambda d: edit_frames(
                d / "transforms_test.json", lambda f: f[1]["transform_matrix"][0].__setitem__(3, 9)
            ),
            "such as r_1.png",
        ),
    ],
)
def test_a_replaced_dataset_is_refused(recorded, dataset, change, message):
    change(dataset)
    with pytest.raises(NerfLabError, match=message):
        api.compare(recorded)
    assert not (recorded / "compare").exists()


def test_a_dataset_may_gain_training_views(recorded, dataset):
    shutil.copy(dataset / "train/r_0.png", dataset / "train/new.png")
    edit_frames(
        dataset / "transforms_train.json", lambda f: f.append({**f[0], "file_path": "train/new"})
    )
    assert len(Run.open(recorded).read_dataset().splits["train"]) == 21


def test_a_renamed_dataset_is_followed_only_if_that_is_certain(recorded, dataset, tmp_path):
    renamed = dataset.rename(tmp_path / "renamed")
    twin = shutil.copytree(renamed, tmp_path / "twin")
    with pytest.raises(NerfLabError, match="nerflab relink"):
        api.compare(recorded)
    invert(twin / "test/r_0.png")
    assert api.compare(recorded)["protocol"]["dataset"] == "renamed"
    assert Run.open(recorded).dataset == renamed


def test_relink_takes_only_the_same_contents(recorded, dataset, tmp_path, capfd):
    moved = shutil.copytree(dataset, tmp_path / "far/away")
    invert(dataset / "train/r_0.png")
    assert main(["relink", str(recorded), str(moved)]) == 0
    assert main(["relink", str(recorded), str(dataset)]) == 1
    assert "such as r_0.png" in capfd.readouterr().err
    assert Run.open(recorded).read_dataset().path == moved


def test_moved_photos_are_relinked_through_their_estimated_poses(dataset, tmp_path):
    poses = tmp_path / "posed/poses/transforms.json"
    poses.parent.mkdir(parents=True)
    shutil.copy(dataset / "transforms_train.json", poses)
    photos = shutil.copytree(
        dataset / "train", tmp_path / "photos", ignore=shutil.ignore_patterns("*.exr")
    )
    edit_frames(
        poses, lambda f: [e.update(file_path=f"{photos}/r_{i}.png") for i, e in enumerate(f)]
    )
    Run(tmp_path / "posed", poses.parent, {"method": "fast"}, (32, 32)).save()
    run = record(tmp_path / "posed")
    moved = photos.rename(tmp_path / "moved")
    api.relink(run, moved)
    assert Run.open(run).read_dataset().splits["test"][0].image_path == moved / "r_0.png"
    before = poses.read_bytes()
    invert(shutil.copytree(moved, photos) / "r_1.png")
    with pytest.raises(NerfLabError, match=r"r_1\.png"):
        api.relink(run, photos)
    assert poses.read_bytes() == before


def test_without_test_views_compare_explains_and_a_batch_labels_its_scores(
    dataset, ball, tmp_path, monkeypatch
):
    monkeypatch.setattr(api, "_open_method", lambda *_: ball)
    (dataset / "transforms_test.json").unlink()
    place = SceneFolder(tmp_path / "ball")
    place.remember("train", {"dataset": ""})
    Run(place.run, dataset, {"method": "fast", "holdout": 0}, (32, 32)).save()
    with pytest.raises(NerfLabError, match=r"holdout of 0\. Set split to train"):
        api.compare(place.run)
    rows = scene_rows("ball", "done", **steps.compare(str(place.path), {}, "cpu", api.Monitor()))
    assert rows[0]["split"] == "train"
    assert "say nothing about new views" in list(describe_table(rows))[-1]


@pytest.mark.parametrize(
    ("noise", "downscale", "floor", "is_near"),
    [
        ('{"psnr": {"test": 32.5}}', 1, 32.5, True),
        ('{"psnr": {"test": 38.2}}', 1, 38.2, False),
        ('{"psnr": {"test": 32.5}}', 2, None, False),
        ('{"psnr": {"val": 32.5}}', 1, None, False),
        ('{"psnr": [', 1, None, False),
    ],
)
def test_the_noise_floor_stands_beside_the_score(run, dataset, noise, downscale, floor, is_near):
    (dataset / "nerflab").mkdir()
    (dataset / "nerflab/noise.json").write_text(noise)
    Run(run, dataset, {"method": "fast", "downscale": downscale}, (32, 32)).save()
    result = api.compare(run)
    assert result["methods"]["fast"]["noise_floor"] == floor
    for text in ("\n".join(result["lines"]), (run / "compare/test/report.html").read_text("utf-8")):
        assert (f"{floor or 32.5:.2f} dB" in text) == bool(floor)
        assert ("within 3 dB of the noise floor" in text) == is_near
