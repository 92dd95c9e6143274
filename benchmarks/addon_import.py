"""Times the add-on's import of rendered views and their depth. The target is 100 of 800x800 in 5 s.

python benchmarks/addon_import.py [--views 100] [--side 800]

The views are made beforehand, as Compare leaves them, so this is the work that Blender does.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import bpy
import numpy as np
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.imaging.images import write_depth, write_png
from nerflab.blender_nerf.importers import Target
from nerflab.blender_nerf.importers.views import ListedView, import_views


def write_views(folder, count, side):
    """Noise in every pixel, which gives the largest files."""
    rng = np.random.default_rng(0)
    write_png(folder / "image.png", rng.random((side, side, 4), np.float32))
    write_depth(folder / "depth.exr", 3 + rng.random((side, side), np.float32))
    for number in range(count):
        pose = look_at(rng.normal(size=3) * 4, np.zeros(3))
        yield ListedView(
            str(number),
            Camera(side, side, side, side, side / 2, side / 2, pose),
            shutil.copy(folder / "image.png", folder / f"{number}.png"),
            shutil.copy(folder / "depth.exr", folder / f"{number}.depth.exr"),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--views", type=int, default=100)
    parser.add_argument("--side", type=int, default=800)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        views = list(write_views(Path(folder), given.views, given.side))
        scene, started = bpy.context.scene, time.perf_counter()
        kinds = {"views", "depth_images"}
        list(import_views(Target(scene, "NeRF"), views, np.eye(4), kinds))
        bpy.context.view_layer.update()
        seconds = time.perf_counter() - started
    print(f"{given.views} views of {given.side}x{given.side} with depth: {seconds:.2f} s")


if __name__ == "__main__":
    main()
