"""Planned views against evenly spread ones, with the same number of views and of training steps.

python benchmarks/planning.py FOLDER [--scene cabinet] [--seeds 0 1 2]
"""

import argparse
import statistics
from pathlib import Path

from nerflab import api
from nerflab.backend.core.jobs import Job
from nerflab.synthetic.launch import bpy_command


def psnr(run):
    return api.compare(run)["methods"]["fast"]["psnr"]


def trial(scene, folder, seed, options):
    """The PSNR of the first views, of twice as many spread evenly, and of as many with planned."""
    export = {"resolution": (options.side,) * 2, "samples": 16, "val_views": 0, "test_views": 24}
    for name, factor in (("even", 2), ("planned", 1)):
        api.export(scene, folder / name, train_views=factor * options.views, seed=seed, **export)
        api.train(folder / name, folder / f"{name}-run", steps=factor * options.steps, seed=seed)
    # An export places its test views between its training views, so both runs take one set.
    tests = folder / "even/test"
    for name in ("transforms_test.json", *(f"test/{path.name}" for path in tests.iterdir())):
        (folder / "planned" / name).write_bytes((folder / "even" / name).read_bytes())
    before = psnr(folder / "planned-run")
    api.improve(folder / "planned-run", scene, options.views)
    return before, psnr(folder / "even-run"), psnr(folder / "planned-run")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scene", default="cabinet", help="a built-in scene's name, or a file")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--views", type=int, default=20)
    parser.add_argument("--side", type=int, default=200)
    parser.add_argument("--steps", type=int, default=300, help="before and again after planning")
    options = parser.parse_args()
    scene = Path(options.scene)
    if not scene.suffix:
        scene = options.folder / f"{options.scene}.blend"
        arguments = {"name": options.scene, "path": scene}
        Job(bpy_command(), "synthetic.blender.scenes:save_scene", arguments).wait()
    count, rows = options.views, []
    print(f"| Seed | {count} even | {2 * count} even | {count} even and {count} planned |")
    print("|---|---|---|---|")
    for seed in options.seeds:
        rows.append(trial(scene, options.folder / f"seed-{seed}", seed, options))
        print(f"| {seed} |", " | ".join(f"{score:.2f}" for score in rows[-1]), "|", flush=True)
    means = map(statistics.fmean, zip(*rows, strict=True))
    print("| Mean |", " | ".join(f"{score:.2f}" for score in means), "|")


if __name__ == "__main__":
    main()
