"""Workers and the command line as real processes, with pipes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.core.jobs.job import LAUNCHER, Job

pytestmark = pytest.mark.windows

NAME = "Юля 李 é"
# Serves a job with the tasks that follow it.
WORKER = f"""
import os, runpy, subprocess, sys, time, types

def start_a_child(monitor):
    time.sleep(0.2)  # until the thread that waits for "stop" is reading
    script = "import numpy, sys; print(repr(sys.stdin.read()))"
    return subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, timeout=60).stdout.decode()

def crash(name, monitor):
    raise KeyError(name)

sys.modules["nerflab.tasks"] = types.SimpleNamespace(**globals())
runpy.run_path({str(LAUNCHER)!r}, run_name="__main__")
"""  # noqa: E501


def test_a_task_and_its_children_do_not_share_the_parents_pipe():
    assert Job([sys.executable, "-c", WORKER], "tasks:start_a_child", {}).wait().strip() == "''"


def test_a_crashed_workers_log_keeps_its_letters(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    with pytest.raises(NerfLabError, match=f"KeyError: '{NAME}'"):
        Job([sys.executable, "-c", WORKER], "tasks:crash", {"name": NAME}).wait()


def test_piped_output_spells_paths_in_utf8(tmp_path):
    def nerflab(*arguments):
        command = [sys.executable, "-P", "-m", "nerflab", "inspect", "--no-verify", *arguments]
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}  # as on Windows
        return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")

    dataset = Path(__file__).parents[2] / "fixtures/format-1/dataset"
    assert f"{NAME}.png" in nerflab(dataset, "--plot", tmp_path / f"{NAME}.png").stdout
    assert NAME in nerflab(tmp_path / NAME).stderr
