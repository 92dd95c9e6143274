"""A method that is only a module and an entry in the table works everywhere."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    """A copy of the product, to which the architecture page's example has been added."""
    package = tmp_path_factory.mktemp("product") / "nerflab"
    for name in ("backend", "batch", "blender_nerf", "commands", "synthetic"):
        shutil.copytree(ROOT / name, package / name)
    for path in ROOT.glob("*.py"):
        shutil.copy(path, package)
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    code, entry = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (package / "backend/methods/flat").mkdir()
    (package / "backend/methods/flat/__init__.py").write_text(code)
    table, opening = package / "backend/core/method_table.py", "TRAINED_METHODS = {\n"
    table.write_text(table.read_text().replace(opening, opening + entry))
    shutil.copytree(ROOT / "tests/fixtures/format-1/dataset", package.parent / "dataset")

    def python(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=package.parent, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return package.parent, python


def test_the_command_line_trains_it_and_the_report_explains_it(product):
    folder, python = product
    assert "flat: One colour" in " ".join(python("-m", "nerflab", "train", "--help").split())
    python("-m", "nerflab", "train", "dataset", "run", "--method", "flat", "--steps", "3")
    assert "flat, 1 test views: PSNR" in python("-m", "nerflab", "compare", "run")
    assert "One colour" in (folder / "run/compare/test/report.html").read_text("utf-8")


def test_a_batch_takes_it(product):
    folder, python = product
    (folder / "b.toml").write_text("[train]\nmethod='flat'\nsteps=3\n[[scene]]\ndataset='dataset'")
    (row,) = json.loads(python("-m", "nerflab", "batch", "b.toml", "out", "--json"))["rows"]
    assert (row["method"], row["status"]) == ("flat", "done")


def test_the_panel_offers_it_with_only_the_settings_that_it_takes(product):
    script = """
import bpy, nerflab
from nerflab.blender_nerf.properties.setting_groups import TrainSettings, relevant_options
nerflab.register()
bpy.context.scene.nerflab.train.method = "flat"
print(*relevant_options(TrainSettings, bpy.context.scene.nerflab.train))
nerflab.unregister()
"""
    shown = set(product[1]("-c", script).split())
    assert {"seconds", "seed"} <= shown and not shown & {"depth", "network", "refine_poses"}
