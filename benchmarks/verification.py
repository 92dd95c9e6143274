"""Whether `inspect` names one pose turned by 1 degree, stays quiet otherwise, and how fast.

    python benchmarks/verification.py DATASET [DATASET ...] [--trials N] [--degrees D] [--no-depth]
    python benchmarks/verification.py --scaling

Trials turn a random view about its roll, pan and tilt axes and a random one, in that order.
`--scaling` times reading and verifying 1,000 and 10,000 tiny views.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from nerflab.backend.core.camera import look_at
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.imaging.images import write_png
from nerflab.backend.poses.verification.verdict import verify_dataset
from scipy.spatial.transform import Rotation


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), round(time.perf_counter() - began, 2)


def turned(view, axis, degrees):
    pose = view.camera.camera_to_world.copy()
    turn = Rotation.from_rotvec(degrees * axis / np.linalg.norm(axis), degrees=True)
    pose[:3, :3] = pose[:3, :3] @ turn.as_matrix()
    return replace(view, camera=replace(view.camera, camera_to_world=pose))


def measure(path, trials, degrees, use_depth):
    dataset, rng = read_dataset(path), np.random.default_rng(0)
    views = [view for each in dataset.splits.values() for view in each]
    if not use_depth:
        views = [replace(view, depth_path=None) for view in views]

    def verify(given):
        return verify_dataset(replace(dataset, splits={"train": given}), None)

    clean, seconds = timed(verify, views)
    named = innocents = 0
    for trial in range(trials):
        culprit = views[rng.integers(len(views))]
        axis = [*np.eye(3)[::-1], rng.normal(size=3)][trial % 4]
        result = verify([turned(v, axis, degrees) if v is culprit else v for v in views])
        images = {suspect["image"] for suspect in result["suspects"]}
        named += str(culprit.image_path) in images
        innocents += len(images - {str(culprit.image_path)})
    return {
        "dataset": path.name,
        "views": len(views),
        "seconds": seconds,
        "false_alarms": len(clean["warnings"]),
        "unchecked": len(clean["unchecked"]),
        "named": f"{named} of {trials}",
        "innocents_named": innocents,
    }


def measure_scaling(count):
    rng, frames = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as scratch:
        for index in range(count):
            write_png(Path(scratch, f"{index}.png"), rng.random((16, 16, 3)))
            pose = look_at(rng.normal(size=3), np.zeros(3))
            frames.append({"file_path": f"{index}.png", "transform_matrix": pose.tolist()})
        Path(scratch, "transforms.json").write_text(json.dumps({"fl_x": 20, "frames": frames}))
        dataset, read_seconds = timed(read_dataset, Path(scratch))
        _, verify_seconds = timed(verify_dataset, dataset, None)
    return {"views": count, "read_seconds": read_seconds, "verify_seconds": verify_seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", type=Path)
    parser.add_argument("--trials", type=int, default=4)
    parser.add_argument("--degrees", type=float, default=1.0)
    parser.add_argument("--no-depth", action="store_true")
    parser.add_argument("--scaling", nargs="*", type=int, metavar="VIEWS")
    options = parser.parse_args()
    for path in options.datasets:
        print(json.dumps(measure(path, options.trials, options.degrees, not options.no_depth)))
    if options.scaling is not None:
        for count in options.scaling or (1_000, 10_000):
            print(json.dumps(measure_scaling(count)))
