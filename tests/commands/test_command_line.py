import json
import signal
import subprocess
import sys

import pytest
from nerflab import api
from nerflab.__main__ import main
from nerflab.commands.parser import build_parser
from PIL import Image


def test_flags_have_their_public_names_and_no_defaults_of_their_own():
    def parsed(line):
        return vars(build_parser().parse_args(line.split()))

    assert parsed("train d r --seconds 2.5 --no-depth --resume") == {
        "command": "train", "dataset": "d", "run": "r",
        "seconds": 2.5, "depth": False, "resume": True,
    }  # fmt: skip
    assert parsed("export s o --resolution 4 3 --train-views 2") == {
        "command": "export", "scene": "s", "out": "o", "resolution": [4, 3], "train_views": 2,
    }  # fmt: skip


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-P", "-X", "importtime", "-m", "nerflab", "export", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "--resolution W H" in done.stdout
    assert not imported & {"torch", "numba", "bpy", "numpy", "PIL"}


def test_json_is_alone_on_standard_output(run, dataset, capfd):
    (dataset / "train/r_3.png").unlink()
    assert main(["compare", str(run), "--json"]) == 0
    out, err = capfd.readouterr()
    assert len(json.loads(out)["methods"]["fast"]["views"]) == 5
    assert "Skipped 1 of 20" in err
    assert main(["inspect", str(dataset), "--json"]) == 0
    first = json.loads(capfd.readouterr().out)["splits"]["train"][0]
    assert first.keys() >= {"image", "width", "height", "fx", "fy", "cx", "cy", "camera_to_world"}


def test_results_as_text(run, dataset, tmp_path, capfd):
    main(["compare", str(run)])
    main(["render", str(run), str(tmp_path / "a"), "--cameras", str(dataset)])
    main(["extract", str(run), str(tmp_path / "b"), "--resolution", "16", "--no-volume"])
    out = capfd.readouterr().out
    for expected in ("depth error 1.96%", "on white", "Rendered 25 views", "mesh.glb"):
        assert expected in out


def test_inspect_plots_outside_the_dataset(dataset, capfd):
    before = set(dataset.rglob("*"))
    for _ in range(2):
        assert main(["inspect", str(dataset)]) == 0
    out = capfd.readouterr().out
    assert "20 train, 5 test" in out
    assert Image.open(out.rpartition("cameras: ")[2].strip()).width > 1000
    assert set(dataset.rglob("*")) == before
    assert main(["inspect", str(dataset), "--plot", str(dataset / "test/r_0.png")]) == 1
    assert Image.open(dataset / "test/r_0.png").size == (32, 32)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("inspect nowhere", "nowhere"),
        ("compare nowhere", "nowhere"),
        ("train a b --seconds -1", "seconds"),
        ("train a b --device tpu", "device"),
        ("export nowhere.blend b", "nowhere.blend"),
    ],
)
def test_a_failure_is_one_line(line, named, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(line.split()) == 1
    out, err = capfd.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert named in err


@pytest.mark.parametrize(("presses", "exit_code"), [(1, 0), (2, 130)])
def test_ctrl_c_asks_and_then_aborts(monkeypatch, presses, exit_code):
    def doctor(monitor):
        for _ in range(presses):
            signal.raise_signal(signal.SIGINT)
        return {"ok": monitor.stop_requested, "lines": []}

    monkeypatch.setattr(api, "doctor", doctor)
    assert main(["doctor"]) == exit_code
