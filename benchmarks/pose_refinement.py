"""Exact poses against poses that are turned by half a degree and then refined.

python benchmarks/pose_refinement.py DATASET... [--seconds 60] [--degrees 0.5] [--no-depth]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from nerflab.backend.core.files.atomic import write_json
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.core.run import Run
from training import score, train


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
    parser.add_argument("--depth", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the runs there")
    options = parser.parse_args()
    print("| Dataset | Depth maps | Poses | PSNR (dB) | Depth error | Matching (s) | Memory (GB) |")
    print("|---" * 7 + "|")
    for dataset in options.datasets:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(options.keep or scratch, dataset.name)
            turned = disturbed(dataset.absolute(), folder / "turned", options.degrees)
            for poses, source, flags in (
                ("Exact", dataset, []),
                ("Refined", turned, ["--refine-poses"]),
            ):
                run = folder / poses.lower()
                row = train(source, run, options.seconds, options, *flags) | score(
                    run, options.device
                )
                found = Run.open(run).statistics
                cells = (
                    dataset.name, "Yes" if found["used_depth"] else "No", poses,
                    f"{row['psnr']:.2f}", f"{row['depth_error']:.2%}" if row["depth_error"] else "",
                    f"{found.get('matching_seconds', 0):.0f}", f"{row['memory']:.2f}",
                )  # fmt: skip
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
