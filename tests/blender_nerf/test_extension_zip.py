import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.windows

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, ROOT / "tools/build_extension.py", folder], check=True)
    return next(folder.glob("*.zip"))


def test_the_zip_holds_the_product_and_nothing_else(archive):
    sources = [*ROOT.glob("*.py")]
    for package in ("backend", "batch", "blender_nerf", "commands", "synthetic"):
        files = (path for path in (ROOT / package).rglob("*") if path.is_file())
        sources += (path for path in files if path.parent.name != "__pycache__")
    assert any(path.parent.name == "page" for path in sources), "the report's templates"
    names = {name for name in zipfile.ZipFile(archive).namelist() if not name.endswith("/")}
    others = {"LICENSE", "README.md", "blender_manifest.toml", "constraints.txt", "pyproject.toml"}
    assert names == {path.relative_to(ROOT).as_posix() for path in sources} | others


def test_the_manifest_has_the_packages_version():
    manifest, project = (
        tomllib.loads((ROOT / name).read_text())
        for name in ("blender_manifest.toml", "pyproject.toml")
    )
    assert manifest["version"] == project["project"]["version"]


def test_the_installed_zip_runs_the_loop(archive, tmp_path, short_folder):
    """Every folder has a space and other scripts in its name."""
    settings, scratch, project = (tmp_path / f"{name} Юля 李" for name in ("a", "b", "c"))
    folders = {"BLENDER_USER_RESOURCES": settings, "XDG_DATA_HOME": short_folder}
    folders |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), scratch)
    for folder in (settings, scratch, project):
        folder.mkdir()
    ran = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("loop_from_zip.py"), archive, project],
        env=os.environ | {name: str(folder) for name, folder in folders.items()},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert "The loop ran." in ran.stdout, ran.stderr
