"""Installing and updating by URL, in a Blender of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]

AS_A_USER = """
import subprocess, sys, tomllib
from pathlib import Path
import bpy

url, *publish = sys.argv[1:]
ops, name = bpy.ops.extensions, "bl_ext.published.nerflab"
repositories = bpy.context.preferences.extensions.repos
for each in repositories:
    each.enabled = False  # so that nothing but the folder is asked
repository = repositories.new(name="Published", module="published", remote_url=url)

def report():
    assert name in bpy.context.preferences.addons and bpy.ops.nerflab.export.poll()
    manifest = Path(sys.modules[name].__file__).with_name("blender_manifest.toml")
    print("Running", tomllib.loads(manifest.read_text("utf-8"))["version"], flush=True)

bpy.context.preferences.system.use_online_access = True  # Blender asks it even for file URLs
ops.repo_sync_all()
ops.package_install(repo_directory=repository.directory, pkg_id="nerflab", enable_on_install=True)
report()
kept = Path(bpy.utils.extension_path_user(name, create=True), "environment")
kept.touch()
subprocess.run(publish, check=True)
ops.repo_sync_all()
ops.package_upgrade_all()
report()
assert kept.exists(), "an update must not cost the user the backend"
bpy.ops.preferences.addon_disable(module=name)
"""


def test_blender_installs_from_the_folder_and_updates_to_a_later_build(tmp_path):
    published, later = tmp_path / "published here", tmp_path / "later"
    subprocess.run([sys.executable, ROOT / "tools/build_extension.py", published], check=True)
    (first,) = published.glob("*.zip")
    with zipfile.ZipFile(first) as archive:
        archive.extractall(later)
    shutil.copytree(ROOT / "tools", later / "tools")
    manifest = later / "blender_manifest.toml"
    text = manifest.read_text("utf-8")
    manifest.write_text(re.sub(r"(?m)^version = .*", 'version = "99.0.0"', text), "utf-8")

    (tmp_path / "settings").mkdir()
    publish = [sys.executable, later / "tools/build_extension.py", published]
    ran = subprocess.run(
        [sys.executable, "-P", "-c", AS_A_USER, (published / "index.json").as_uri(), *publish],
        env=os.environ | {"BLENDER_USER_RESOURCES": str(tmp_path / "settings")},
        capture_output=True,
        text=True,
        errors="replace",
    )
    versions = re.findall(r"Running (\d\S+)", ran.stdout)
    assert versions == [tomllib.loads(text)["version"], "99.0.0"], ran.stdout + ran.stderr
    assert ran.returncode == 0, ran.stderr
    (listed,) = json.loads((published / "index.json").read_text("utf-8"))["data"]
    assert {"windows-x64", "macos-arm64", "linux-x64"} <= set(listed["platforms"])
    assert "clipboard" in listed["permissions"] and first.exists()
