import shutil
from concurrent.futures import ThreadPoolExecutor

import bpy
import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.core.monitor import SILENT
from nerflab.synthetic.dataset_folder import claimed
from nerflab.synthetic.export_settings import Shard
from nerflab.synthetic.launch import export_file

VIEWS = {"train_views": 4, "val_views": 1, "test_views": 2}


@pytest.fixture
def whole(shop):
    """The files that one process gives."""
    shop.add("monkey")
    shop.save()
    return shop.files(shop.export(**VIEWS).folder)


def test_processes_at_once_give_the_files_of_one(shop, whole):
    def run(index):
        options = shop.options(**VIEWS, shard=f"{index}/3")
        return export_file(shop.folder / "scene.blend", shop.folder / "out", options)

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(run, range(3)))
    assert [each["rendered"] for each in results] == [3, 2, 2]
    assert any(each["complete"] for each in results)
    assert shop.files(shop.folder / "out") == whole


def test_counting_from_one_works_and_the_last_shard_completes_the_dataset(shop, whole):
    out = shop.folder / "out"
    first = shop.reopen().export(out, **VIEWS, shard="2/2").result
    assert (first["complete"], first["missing"]) == (False, 3) and not list(out.glob("*.json"))
    assert shop.reopen().export(out, **VIEWS, shard="2/2").result["rendered"] == 0
    assert shop.resume(out, shard="1/2").result["complete"]
    assert shop.files(out) == whole


def test_a_shard_of_another_scene_or_with_other_settings_is_refused(shop, whole):
    out = shop.reopen().export(**VIEWS, shard="0/2").folder
    before = shop.files(out)
    with pytest.raises(NerfLabError, match="seed was 0 and is now 1"):
        shop.reopen().export(out, **VIEWS, shard="1/2", seed=1)
    shop.reopen()
    bpy.data.objects["Suzanne"].data.vertices[3].co *= 0.9
    with pytest.raises(NerfLabError, match="have changed"):
        shop.export(out, **VIEWS, shard="1/2")
    assert shop.files(out) == before


def test_separate_folders_merge_by_copying_and_resuming_unless_they_differ(shop, whole):
    merged, mixed = shop.folder / "merged", shop.folder / "mixed"
    first, second, foreign = (
        shop.reopen().export(**VIEWS, shard=shard, seed=seed).folder
        for shard, seed in (("0/2", 0), ("1/2", 0), ("1/2", 1))
    )
    for source, target in ((first, merged), (second, merged), (foreign, mixed), (first, mixed)):
        shutil.copytree(source, target, dirs_exist_ok=True)
    assert shop.resume(merged).result["rendered"] == 0
    assert shop.files(merged) == whole
    with pytest.raises(NerfLabError, match="mixes views"):
        shop.resume(mixed)


@pytest.mark.parametrize(
    ("running", "starting"),
    [("1/3", "1/3"), ("0/3", "3/3"), ("1/3", "0/2"), ("1/3", "0/1"), ("0/1", "2/3")],
)
def test_jobs_that_would_share_views_exclude_each_other(tmp_path, running, starting):
    with claimed(tmp_path, Shard.parse(running), SILENT):
        for _ in range(2):  # a refusal must not remove the other's lock
            second = claimed(tmp_path, Shard.parse(starting), SILENT)
            with pytest.raises(NerfLabError, match="Another job"), second:
                pass
    with claimed(tmp_path, Shard.parse(starting), SILENT):
        pass
