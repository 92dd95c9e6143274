"""Builds and validates the extension zip with Blender's own builder, taken from the bpy module.

python tools/build_extension.py [FOLDER]      # FOLDER is dist/ unless given
"""

import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def build(folder: Path) -> Path:
    bpy = find_spec("bpy")
    if not bpy:
        sys.exit("Install nerflab[blender], or run: blender --command extension build")
    builder = next(Path(bpy.origin).parent.glob("*/scripts/addons_core/bl_pkg/cli/blender_ext.py"))
    manifest = tomllib.loads((ROOT / "blender_manifest.toml").read_text("utf-8"))
    archive = folder.resolve() / "{id}-{version}.zip".format(**manifest)
    folder.mkdir(parents=True, exist_ok=True)
    for arguments in (
        ["build", "--source-dir", ROOT, "--output-filepath", archive],
        ["validate", archive],
    ):
        subprocess.run([sys.executable, builder, *arguments], check=True, stdout=sys.stderr)
    return archive


if __name__ == "__main__":
    print(build(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "dist"))
