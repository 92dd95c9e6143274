"""Nothing that a .blend says, or that lies beside it, is run."""

import shlex
import sys
import time
from pathlib import Path

import bpy
import pytest
from nerflab.blender_nerf.common import preferences
from nerflab.blender_nerf.operators import reports
from nerflab.blender_nerf.ui.backend_panel import Preferences

ops = bpy.ops.nerflab


def test_a_blend_cannot_choose_the_interpreter(scene, tmp_path):
    command = preferences.backend_command()
    for name in Preferences.__annotations__:
        assert name not in scene.nerflab.bl_rna.properties
        scene[name] = scene.nerflab[name] = str(tmp_path / "program")
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "stranger.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "stranger.blend"))
    assert preferences.backend_command() == command


def test_only_a_report_written_since_blender_started_is_opened(trained, tmp_path, monkeypatch):
    browser, opened = tmp_path / "browser.py", tmp_path / "opened"
    browser.write_text(
        "import pathlib, sys; part = pathlib.Path(sys.argv[0]).with_name('part');"
        "part.write_text(sys.argv[1]); part.rename(part.with_name('opened'))"
    )
    monkeypatch.setenv("BROWSER", f"{shlex.join([sys.executable, str(browser)])} %s")
    report = Path(trained.run_path, "compare/test/report.html")
    ops.compare()
    ops.open_report()
    deadline = time.monotonic() + 60
    while not opened.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert opened.read_text().strip() == report.resolve().as_uri()

    with monkeypatch.context() as restarted:
        restarted.setattr(reports, "_written", {})
        assert trained.scores and not ops.open_report.poll()
    report.write_text("<p>Someone else's page</p>")
    with pytest.raises(RuntimeError, match="written since Blender started"):
        ops.open_report()
