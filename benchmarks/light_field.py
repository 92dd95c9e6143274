"""Speed and quality of the planar rig's methods. The targets are 0.1 s for a light-field frame of
800x800, and captured views reproduced exactly.

    nerflab export SCENE DATASET --rig grid
    python benchmarks/light_field.py DATASET [--large]

A first frame also decodes the views that it needs; a later one finds them in memory. `--large`
instead runs `nerflab lightfield` on 17x17 copies of the middle view, for its time and peak memory.
"""

import argparse
import json
import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from nerflab.backend.core.dataset import Dataset
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.core.settings.commands import KERNELS, LightFieldSettings
from nerflab.backend.imaging.images import load_rgba8, to_bytes
from nerflab.backend.imaging.metrics import on_white, psnr
from nerflab.backend.methods.lightfield.study import study_light_field
from nerflab.backend.methods.registry import open_image_based

LARGE_SIDE = 17
VIEWS_TRIED = 12


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def measure(dataset, name, kernel, device):
    training = dataset.splits["train"]
    method, opening = timed(open_image_based, name, training, device)
    method.kernel = kernel
    method.render(training[0].camera)  # compiles
    firsts, laters, scores = [], [], []
    for view in dataset.splits["test"][:VIEWS_TRIED]:
        firsts.append(timed(method.render, view.camera)[1])
        frame, later = timed(method.render, view.camera)
        laters.append(later)
        scores.append(psnr(on_white(to_bytes(frame.rgba)), on_white(load_rgba8(view))))
    captured = training[:: max(len(training) // VIEWS_TRIED, 1)]
    return {
        "method": name,
        "kernel": kernel,
        "psnr": round(float(np.mean(scores)), 2),
        "opening_seconds": round(opening, 2),
        "first_frame_seconds": round(float(np.median(firsts)), 3),
        "frame_seconds": round(float(np.median(laters)), 3),
        "captured_views_exact": all(
            np.array_equal(to_bytes(method.render(view.camera).rgba), load_rgba8(view))
            for view in captured
        ),
    }


def measure_large(dataset, device):
    """The copies are those that a picture on the focal plane would give."""
    field = open_image_based("lightfield", dataset.splits["train"], device)
    middle, steps = field.sources.views[field.rig.middle], field.rig.steps / 4
    camera = middle.camera
    shift_px = field.rig.parallax_px / 4 / field.depths.focus

    def copy(name, column, row):
        pose = camera.camera_to_world.copy()
        pose[:3, 3] += [column, row] @ steps
        centre = {"cx": camera.cx + column * shift_px, "cy": camera.cy + row * shift_px}
        return replace(middle, name=name, camera=replace(camera, camera_to_world=pose, **centre))

    cells = np.indices((LARGE_SIDE, LARGE_SIDE)).reshape(2, -1).T - LARGE_SIDE // 2
    training = [copy(str(index), *cell) for index, cell in enumerate(cells)]
    large = Dataset(dataset.path, {"train": training, "test": [copy("test", 0.5, 0.5)]})
    with tempfile.TemporaryDirectory() as out:
        _, seconds = timed(study_light_field, large, Path(out), LightFieldSettings(), device)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"views": len(training), "seconds": round(seconds, 1), "peak_mb": round(peak_mb)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--large", action="store_true")
    arguments = parser.parse_args()
    dataset = read_dataset(arguments.dataset)
    if arguments.large:
        print(json.dumps(measure_large(dataset, arguments.device)))
        return
    rows = [("nearest", None), *(("lightfield", kernel) for kernel in KERNELS), ("layers", None)]
    for name, kernel in rows:
        print(json.dumps(measure(dataset, name, kernel, arguments.device)), flush=True)


if __name__ == "__main__":
    main()
