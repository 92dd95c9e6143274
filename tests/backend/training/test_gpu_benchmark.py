"""A visit to a GPU is rare, so the command for it must work at the first try."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[3] / "benchmarks" / "gpu.py"


def test_a_rehearsal_goes_on_after_a_failure_and_reports_every_step(tmp_path):
    pytest.importorskip("numba_cuda")
    steps, out = ["scenes", "gradients-scalar"], tmp_path / "out.json"
    command = [sys.executable, SCRIPT, tmp_path / "no dataset", "--rehearse", "--out", out]
    done = subprocess.run([*command, "--only", *steps], capture_output=True, text=True)
    results = json.loads(out.read_text())
    assert [results[step]["outcome"] for step in steps] == ["FAILED", "passed"]
    assert all(text in done.stdout for text in ("no dataset", "sm90x1", "fine gradient"))
    assert done.returncode == 1
