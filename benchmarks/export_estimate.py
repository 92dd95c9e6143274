"""What `nerflab estimate` predicts, against the export that follows.

python benchmarks/export_estimate.py                     # built-in scenes
python benchmarks/export_estimate.py chair.blend --views 40 --side 800
"""

import argparse
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from nerflab import api
from nerflab.backend.core.jobs.job import Job
from nerflab.backend.core.jobs.tasks import Task
from nerflab.synthetic.launch import bpy_command
from nerflab.synthetic.scene_exports import SCENE_EXPORTS


def timed(function, *arguments, **options):
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started


def compare(name, options, folder):
    scene = Path(name)
    if name in SCENE_EXPORTS:
        scene, options = folder / "scene.blend", asdict(SCENE_EXPORTS[name]) | options
        task = Task.SAVE_SCENE
        Job(bpy_command(), task, {"name": name, "path": scene}).wait()
    estimate, estimating = timed(api.estimate, scene, **options)
    _, seconds = timed(api.export, scene, folder / "dataset", **options)
    size = sum(path.stat().st_size for path in (folder / "dataset").rglob("*") if path.is_file())
    chosen = estimate["chosen"]
    print(
        f"{scene.name if scene == Path(name) else name:14} estimated in {estimating:4.1f} s   "
        f"{chosen['bytes'] / 1e6:6.1f} MB for {size / 1e6:6.1f}   "
        f"{chosen['seconds']:6.1f} s for {seconds:6.1f}   {chosen['disparity_px']:6.1f} px"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "scenes", nargs="*", default=["demo", "thin", "room"], help="names or files"
    )
    parser.add_argument("--views", type=int, default=12)
    parser.add_argument("--side", type=int, default=400, help="of the image, in pixels")
    parser.add_argument("--samples", type=int)
    given = parser.parse_args()
    options = {"train_views": given.views, "val_views": 0, "test_views": 0}
    options |= {"resolution": (given.side, given.side), "samples": given.samples}
    for name in given.scenes:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, options, Path(folder))


if __name__ == "__main__":
    main()
