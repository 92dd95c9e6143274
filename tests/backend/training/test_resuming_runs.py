"""Kills, full disks and changed inputs: the last checkpoint stays whole, and nothing is mixed."""

import json
import os
import random
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from nerflab import api
from nerflab.backend.core.files.folders import locked
from nerflab.backend.core.run import Run
from nerflab.backend.imaging.images import write_depth
from nerflab.backend.methods.fast.trainer import FastTrainer
from nerflab.backend.methods.registry import open_method
from PIL import Image

# Saves at every step, so that a kill is likely to land in the middle of a write.
EAGER_SAVER = """
import sys
from nerflab.__main__ import main
from nerflab.backend.training import recorder

recorder._CHECKPOINT_SECONDS = recorder._FIRST_CHECKPOINT_SECONDS = 0
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def copied(trained_ball, tmp_path):
    """The dataset and its run, moved together."""
    shutil.copytree(trained_ball[1].parent / "dataset", tmp_path / "dataset")
    shutil.copytree(trained_ball[2], tmp_path / "run")
    return tmp_path / "dataset", tmp_path / "run"


def contents(run):
    return [(run / name).read_bytes() for name in ("model.safetensors", "run.json")]


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def test_a_run_killed_at_random_moments_finishes_with_its_own_settings(trained_ball, tmp_path):
    dataset, run, rng = trained_ball[1], tmp_path / "run", random.Random(0)
    command = [sys.executable, "-P", "-c", EAGER_SAVER, "train", dataset, run]

    def steps():
        return Run.open(run).statistics.get("total_steps", 0)

    def kill(flags, moment):
        process = subprocess.Popen([*command, *flags], stderr=subprocess.PIPE)
        wait_until(moment, process)
        time.sleep(rng.uniform(0, 0.1))
        process.kill()
        process.communicate()

    kill(["--steps", "150", "--no-depth", "--seed", "7"], (run / "run.json").exists)
    for goal in (rng.randint(5, 30), rng.randint(50, 90)):
        kill(["--resume"], lambda goal=goal: steps() >= goal)
        assert not Run.open(run).statistics["finished"]
        assert open_method(Run.open(run)).render(trained_ball[0].camera(0, 3)).opacity.any()
    statistics = api.train(dataset, run, resume=True)["statistics"]
    assert (statistics["total_steps"], statistics["finished"]) == (150, True)
    assert (statistics["used_depth"], Run.open(run).settings["seed"]) == (False, 7)
    assert not list(run.glob(".partial-*"))
    assert api.compare(run)["methods"]["fast"]["psnr"] > 31


def test_a_full_disk_gets_a_message_and_leaves_the_last_checkpoint(copied):
    resource = pytest.importorskip("resource")
    (dataset, run), limits = copied, resource.getrlimit(resource.RLIMIT_FSIZE)
    before = contents(run)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before[0]) // 2, limits[1]))
    try:
        with pytest.raises(api.NerfLabError, match=r"Cannot write .*model.safetensors"):
            api.train(dataset, run, steps=3, resume=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(run) == before
    assert not list(run.glob(".partial-*"))
    assert api.train(dataset, run, steps=3, resume=True)["statistics"]["total_steps"] == 153


@pytest.mark.skipif(sys.platform != "linux", reason="needs setpriv")
def test_permission_lost_during_training_is_named_and_resumed_from(copied):
    dataset, run = copied
    # Root ignores permissions unless it gives that power up.
    wrapper = ["setpriv", "--bounding-set", "-dac_override", "--inh-caps", "-dac_override"]
    command = [sys.executable, "-P", "-c", EAGER_SAVER, "train", dataset, run, "--resume"]
    command = [*(wrapper if os.geteuid() == 0 else ()), *command, "--steps", "60"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: Run.open(run).statistics["total_steps"] > 152, process)
    run.chmod(0o555)
    message = process.communicate()[1]
    run.chmod(0o755)
    assert (process.returncode, "Traceback" in message) == (1, False)
    assert f"Cannot write {run}" in message
    assert api.compare(run)["methods"]["fast"]["psnr"] > 30
    assert api.train(dataset, run, resume=True)["statistics"]["total_steps"] == 210


def test_two_jobs_cannot_write_one_run(copied):
    with locked(copied[1]), pytest.raises(api.NerfLabError, match="Another job"):
        api.train(*copied, steps=3, resume=True)


@pytest.mark.parametrize("change", [{"depth": False}, {"method": "classic"}, {"downscale": 2}])
def test_changed_settings_are_refused(copied, change):
    before = contents(copied[1])
    with pytest.raises(api.NerfLabError, match=f"{next(iter(change))} was"):
        api.train(*copied, resume=True, **change)
    assert contents(copied[1]) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d, frames: Image.new("RGBA", (48, 48), "red").save(d / "train/4.png"), "4.png"),
        (lambda d, frames: write_depth(d / "train/4.depth.exr", np.ones((48, 48))), "4.png"),
        (lambda d, frames: frames[4]["transform_matrix"][0].__setitem__(3, 40.05), "4.png"),
        (lambda d, frames: frames.pop(), "had 30 training views and has 29"),
        (lambda d, frames: frames.append({**frames[0], "file_path": "test/0"}), "gained 1"),
    ],
)
def test_a_changed_dataset_is_refused(copied, change, message):
    (dataset, run), cameras = copied, copied[0] / "transforms_train.json"
    before, record = contents(run), json.loads(cameras.read_text())
    change(dataset, record["frames"])
    cameras.write_text(json.dumps(record))
    with pytest.raises(api.NerfLabError, match=message):
        api.train(dataset, run, steps=3, resume=True)
    assert contents(run) == before


@pytest.mark.parametrize("ruin", [float("nan"), 50.0])
def test_a_diverged_run_keeps_its_last_checkpoint(copied, monkeypatch, ruin):
    before, healthy_steps = contents(copied[1]), FastTrainer.steps

    def steps(trainer):
        yield from healthy_steps(trainer)
        trainer.field.weights.fill_(ruin)

    monkeypatch.setattr(FastTrainer, "steps", steps)
    with pytest.raises(api.NerfLabError, match="diverged"):
        api.train(*copied, steps=2, resume=True)
    assert contents(copied[1]) == before


def test_one_flipped_bit_in_a_checkpoint_is_noticed(copied):
    path = copied[1] / "model.safetensors"
    damaged = bytearray(path.read_bytes())
    damaged[-1000] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(api.NerfLabError, match=r"model.safetensors is damaged"):
        api.train(*copied, steps=2, resume=True)
