import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ("backend", "batch", "blender_nerf", "commands", "synthetic")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name)
    for path in (
        *ROOT.glob("*.py"),
        *(ROOT / n for n in ("pyproject.toml", "README.md", "LICENSE")),
    ):
        shutil.copy(path, source)
    command = [sys.executable, "-P", "-m", "build", "--wheel", "--no-isolation", source]
    subprocess.run(command, check=True, capture_output=True)
    return next((source / "dist").glob("*.whl"))


def test_the_wheel_holds_every_source_file(wheel):
    sources = [*ROOT.glob("*.py"), *(p for name in FOLDERS for p in (ROOT / name).rglob("*.py"))]
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".py")}
    assert packed == {f"nerflab/{path.relative_to(ROOT).as_posix()}" for path in sources}


def test_the_installed_wheel_runs_the_loop_outside_the_checkout(wheel, tmp_path):
    site = tmp_path / "site"
    install = ["pip", "install", "--no-deps", "--no-index", "--target", site, wheel]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True, cwd=tmp_path)
    script = (
        "import json; from nerflab import api; api._DEMO_SECONDS = 3;"
        "api._DEMO_EXPORT |= {'resolution': (48, 48), 'train_views': 12, 'samples': 2};"
        "print(json.dumps({'file': api.__file__, **api.demo('out')}))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(site)}, capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert Path(result["file"]).is_relative_to(site)
    assert Path(result["picture"]).stat().st_size > 0
    assert Path(result["blend"]).stat().st_size > 0
