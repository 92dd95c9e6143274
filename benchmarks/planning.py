"""Planned views against evenly spread ones, with the same number of views and of training steps.

python benchmarks/planning.py FOLDER [--scene room] [--seeds 0 1 2]
"""

import argparse
import statistics
from dataclasses import asdict
from pathlib import Path

from nerflab import api
from nerflab.backend.core.jobs.job import Job
from nerflab.backend.core.jobs.tasks import Task
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.core.run import Run
from nerflab.backend.imaging import metrics
from nerflab.backend.imaging.images import load_rgba8
from nerflab.backend.methods.registry import open_method
from nerflab.synthetic.export_settings import ExportSettings
from nerflab.synthetic.launch import bpy_command
from nerflab.synthetic.scene_exports import SCENE_EXPORTS


def export(scene, folder, views, seed, options):
    settings = {"resolution": (options.side,) * 2, "samples": 8, "val_views": 0, "test_views": 1}
    suited = asdict(SCENE_EXPORTS.get(options.scene, ExportSettings()))
    api.export(scene, folder, **{**suited, **settings, "train_views": views, "seed": seed})
    return folder


def psnr(run, tests):
    method = open_method(Run.open(run))
    return statistics.fmean(
        metrics.psnr(*map(metrics.on_white, (method.render(view.camera).rgba, load_rgba8(view))))
        for view in tests
    )


def trial(scene, folder, seed, tests, options):
    """The PSNR of the first views, of twice as many spread evenly, and of as many with planned."""
    for name, factor in (("even", 2), ("planned", 1)):
        dataset = export(scene, folder / name, factor * options.views, seed, options)
        api.train(dataset, folder / f"{name}-run", steps=factor * options.steps, seed=seed)
    before = psnr(folder / "planned-run", tests)
    api.improve(folder / "planned-run", scene, options.views)
    return before, psnr(folder / "even-run", tests), psnr(folder / "planned-run", tests)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scene", default="room", help="a built-in scene's name, or a file")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--views", type=int, default=20)
    parser.add_argument("--side", type=int, default=200)
    parser.add_argument("--steps", type=int, default=300, help="before and again after planning")
    options = parser.parse_args()
    scene = Path(options.scene)
    if not scene.suffix:
        scene = options.folder / f"{options.scene}.blend"
        arguments = {"name": options.scene, "path": scene}
        Job(bpy_command(), Task.SAVE_SCENE, arguments).wait()
    # An export keeps its test views away from its own training views, which would be unfair here.
    tests = read_dataset(export(scene, options.folder / "tests", 32, 1000, options)).splits["train"]
    count, rows = options.views, []
    print(f"| Seed | {count} even | {2 * count} even | {count} even and {count} planned |")
    print("|---|---|---|---|")
    for seed in options.seeds:
        rows.append(trial(scene, options.folder / f"seed-{seed}", seed, tests, options))
        print(f"| {seed} |", " | ".join(f"{score:.2f}" for score in rows[-1]), "|", flush=True)
    means = map(statistics.fmean, zip(*rows, strict=True))
    print("| Mean |", " | ".join(f"{score:.2f}" for score in means), "|")


if __name__ == "__main__":
    main()
