"""Times every command in a new process, and its API function in one that has run before.

    python benchmarks/timings.py SCENE FOLDER [--views 16] [--side 64] [--samples 1]

SCENE is a built-in scene's name or a file. Training gets 5 seconds, so the rest is overhead.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from nerflab import api
from nerflab.backend.core.jobs.job import Job
from nerflab.backend.core.jobs.tasks import Task
from nerflab.synthetic.launch import bpy_command


def calls(scene, grid, out, export):
    """Each row's label, function name, paths and settings."""
    dataset, run = out / "dataset", out / "run"
    tests = {"cameras": dataset / "transforms_test.json"}
    batch = out / "batch.toml"
    batch.write_text(f"[[scene]]\ndataset = {json.dumps(str(dataset))}\ntrain.seconds = 5\n")
    return [
        ("doctor", "doctor", [], {}),
        ("estimate", "estimate", [scene], export),
        ("export", "export", [scene, dataset], export),
        ("inspect", "inspect", [dataset], {"plot": out / "plot.png"}),
        ("train", "train", [dataset, run], {"seconds": 5}),
        ("render", "render", [run, out / "views"], tests),
        ("render, warp", "render", [run, out / "warped"], {**tests, "method": "warp"}),
        ("compare", "compare", [run], {}),
        ("extract", "extract", [run, out / "geometry"], {}),
        ("batch, of the dataset", "batch", [batch, out / "batch"], {}),
        ("improve, 4 views", "improve", [run, scene], {"views": 4}),
        ("lightfield, 5x5 views", "lightfield", [grid, out / "light"], {}),
    ]


def run_command(name, paths, settings):
    words = [name, *paths]
    for key, value in settings.items():
        words += [f"--{key.replace('_', '-')}", *(value if isinstance(value, tuple) else [value])]
    command = [sys.executable, "-P", "-m", "nerflab", *map(str, words)]
    subprocess.run(command, check=True, capture_output=True)


def run_function(name, paths, settings):
    getattr(api, name)(*paths, **settings)


def seconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--views", type=int, default=16)
    parser.add_argument("--side", type=int, default=64)
    parser.add_argument("--samples", type=int, default=1)
    options = parser.parse_args()
    scene, folder = options.scene.absolute(), options.folder.absolute()
    if not scene.suffix:
        name, scene = scene.name, folder / f"{scene.name}.blend"
        Job(bpy_command(), Task.SAVE_SCENE, {"name": name, "path": scene}).wait()
    export = {"resolution": (options.side,) * 2, "samples": options.samples, "val_views": 2}
    api.export(scene, folder / "grid", rig="grid", train_views=25, test_views=2, **export)
    api.doctor()  # loads PyTorch and the kernels
    export["train_views"], both = options.views, []
    for way in ("command", "function"):
        (folder / way).mkdir()
        both.append(calls(scene, folder / "grid", folder / way, export))
    print("| Call | Command (s) | Function (s) |\n|---|---|---|")
    print(f"| `--help` | {seconds(run_command, '--help', [], {}):.2f} | |")
    for (label, *command), (_, *function) in zip(*both, strict=True):
        times = seconds(run_command, *command), seconds(run_function, *function)
        print("| {} | {:.1f} | {:.1f} |".format(label, *times), flush=True)


if __name__ == "__main__":
    main()
