"""Exact poses against poses that are turned by half a degree and then refined.

python benchmarks/pose_refinement.py DATASET... [--seconds 60] [--degrees 0.5]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from nerflab import api
from nerflab.backend.core.folders import write_json
from nerflab.backend.core.readers import read_dataset
from training import score


def disturbed(dataset, folder, degrees):
    """Every training camera is turned about an axis of its own. Test cameras stay exact."""
    rng = np.random.default_rng(0)
    for split, views in read_dataset(dataset).splits.items():
        frames = []
        for view in views:
            camera, axis = view.camera, rng.normal(size=3)
            turn = axis / np.linalg.norm(axis) * np.radians(degrees) * (split == "train")
            frames.append(camera.moved(np.r_[turn, 0, 0, 0]).to_frame(str(view.image_path)))
        write_json(folder / f"transforms_{split}.json", {"frames": frames})
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--degrees", type=float, default=0.5)
    options = parser.parse_args()
    print("| Dataset | Depth maps | Exact (dB) | Disturbed and refined (dB) |\n|---|---|---|---|")
    for dataset in options.datasets:
        with tempfile.TemporaryDirectory() as scratch:
            turned = disturbed(dataset.absolute(), Path(scratch, "dataset"), options.degrees)
            scores = []
            for source, refine in ((dataset, False), (turned, True)):
                run = Path(scratch, f"run-{refine}")
                done = api.train(source, run, seconds=options.seconds, refine_poses=refine)
                scores.append(score(run, "auto")["psnr"])
        depth = "Yes" if done["statistics"]["used_depth"] else "No"
        print(f"| {dataset.name} | {depth} | {scores[0]:.2f} | {scores[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
