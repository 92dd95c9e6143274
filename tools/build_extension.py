"""Builds the extension zip, and the repository index from which Blender installs and updates it.

python tools/build_extension.py [FOLDER]      # FOLDER is dist/ unless given

Publish the folder, and give Blender the URL of its index.json as a remote repository. The work is
done by Blender's own builder, taken from the bpy module.
"""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def build(folder: Path) -> Path:
    """Returns the zip. Other zips in `folder` stay, but the index lists only this one."""
    manifest = tomllib.loads((ROOT / "blender_manifest.toml").read_text("utf-8"))
    name = "{id}-{version}.zip".format(**manifest)
    # Built apart, because the builder would list older zips too, as conflicting duplicates.
    with tempfile.TemporaryDirectory(prefix="nerflab-") as scratch:
        archive = Path(scratch, name)
        _run_builder("build", "--source-dir", ROOT, "--output-filepath", archive)
        _run_builder("validate", archive)
        _run_builder("server-generate", "--repo-dir", scratch, "--html")
        folder.mkdir(parents=True, exist_ok=True)
        for file in (name, "index.html", "index.json"):  # no index before the zip that it names
            shutil.copyfile(Path(scratch, file), folder / file)
    return folder.resolve() / name


def _run_builder(*arguments: str | Path) -> None:
    bpy = find_spec("bpy")
    if not (bpy and bpy.origin):
        sys.exit("Install nerflab[blender], or run: blender --command extension build")
    builder = next(Path(bpy.origin).parent.glob("*/scripts/addons_core/bl_pkg/cli/blender_ext.py"))
    subprocess.run([sys.executable, builder, *arguments], check=True, stdout=sys.stderr)


if __name__ == "__main__":
    print(build(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "dist"))
