import csv
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nerflab import api
from nerflab.batch.batch_file import MAX_FILE_BYTES, read_batch_file
from nerflab.batch.table import describe_table, scene_rows, write_table

LISTING = r"""
[export]
rig = "file"
poses = "poses.json"
resolution = [64, 48]
[train]
seconds = 30
seed = 3
[compare]
methods = ["fast", "warp"]

[[scene]]
file = 'scènes\chair.v2.blend'

[[scene]]
name = "Chair from above"
file = "scènes/chair.v2.blend"
export.rig = "orbit"
train = { steps = 100, seed = 0 }
ray.shards = 4

[[scene]]
dataset = "../fox.zip"
train.quality = "draft"
"""


def read(folder, text, encoding="utf-8"):
    (folder / "batch.toml").write_bytes(text.encode(encoding))
    return read_batch_file(folder / "batch.toml")


def test_scenes_override_shared_settings_and_paths_start_at_the_file(tmp_path):
    chair, above, fox = read(tmp_path, LISTING)
    assert [chair.name, above.name, fox.name] == ["chair.v2", "Chair from above", "fox"]
    assert chair.source == above.source == tmp_path / "scènes" / "chair.v2.blend"
    assert chair.export["poses"] == str(tmp_path / "poses.json")
    assert chair.train == {"seconds": 30, "seed": 3}
    assert above.export == {"rig": "orbit", "resolution": [64, 48]}
    assert (above.train, above.ray) == ({"steps": 100}, {"shards": 4})
    assert (fox.export, fox.train) == (None, {"quality": "draft", "seed": 3})
    assert fox.compare == {"methods": "fast,warp"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_windows_editors_give_the_same_batch(tmp_path, encoding):
    assert read(tmp_path, LISTING.replace("\n", "\r\n"), encoding) == read(tmp_path, LISTING)


def test_a_legacy_code_page_is_not_guessed(tmp_path):
    with pytest.raises(api.NerfLabError, match="Save it as UTF-8"):
        read(tmp_path, LISTING, "cp1252")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("[trian]", "Unknown key `trian`"),
        ("[export]\nveiws = 3", "Unknown key `veiws` in [export]"),
        ("train.step = 3", "scene 2: Unknown key `step` in [train]"),
        ("train.resume = true", "Unknown key `resume`"),
        ("train = 3", "`train` must hold settings"),
        ("train.steps = 0", "[train]: steps is 0"),
        ("train = { steps = 1, seconds = 1 }", "seconds or steps, not both"),
        ("compare.methods = ['classic']", "methods has 'classic'"),
        ("dataset = 'b'", "Give either"),
        ("name = 'A'", "'A' is taken"),
        ("name = 'Results.csv'", "is taken"),
        ("name = 7", "cannot name a folder"),
        *((f"name = '{name}'", "cannot name") for name in ("", "..", "a/b", "C:x", "nul", "b.")),
        ('[[scene]]\nfile = "scenes\\table.blend"', "single quotes"),
        ('[[scene]]\nfile = "C:\\Users\\a.blend"', "backslashes"),
        ("[[scene]]\ndataset = 'd'\nexport.seed = 1", "not exported"),
        pytest.param("x = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("#" * MAX_FILE_BYTES, "Split the batch", id="long"),
    ],
)
def test_a_mistake_anywhere_is_named_before_any_work(tmp_path, mistake, message):
    file = tmp_path / "batch.toml"
    file.write_text(f"[[scene]]\nfile = 'a.blend'\n[[scene]]\nfile = 'b.blend'\n{mistake}")
    with pytest.raises(api.NerfLabError, match=re.escape(message)) as raised:
        api.batch(file, tmp_path / "out")
    assert str(file) in str(raised.value)
    assert not (tmp_path / "out").exists()


KEYS = "name file dataset train train.steps export.rig export.poses export.resolution ray.cpus"
VALUES = st.recursive(
    st.booleans() | st.integers(-2, 9) | st.text("a./\\~:\t é", max_size=4),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from([*KEYS.split(), "compare.methods"]), VALUES, max_size=2))
def test_any_scene_is_refused_or_stays_in_the_output_folder(tmp_path_factory, scene):
    folder = tmp_path_factory.getbasetemp()
    lines = (f"{key} = {json.dumps(value)}" for key, value in ({"file": "a"} | scene).items())
    try:
        (entry,) = read(folder, "\n".join(["[[scene]]", *lines]))
    except api.NerfLabError as error:
        assert "batch.toml" in str(error)
    else:
        assert (folder / entry.name).resolve().parent == folder.resolve()


def test_text_stays_text_in_the_table(tmp_path):
    rows = [
        *scene_rows("=1+1", "failed", error='@A1, "é"\nmore'),
        *scene_rows("007", "done", {"fast": {"psnr": -1.5}}, report="report.html"),
    ]
    write_table(tmp_path, rows)
    with (tmp_path / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        failed, done = csv.DictReader(file)
    assert (failed["scene"], failed["error"]) == ("'=1+1", '\'@A1, "é"\nmore')
    assert (done["scene"], done["psnr"], done["error"]) == ("'007", "-1.5", "")
    assert json.loads((tmp_path / "results.json").read_text())["rows"] == rows
    assert list(describe_table(rows))[3].split() == ["007", "done", "fast", "-1.50"]
