"""PSNR and frame time of the image-based methods, on datasets with depth and test views.

    python benchmarks/image_based.py DATASET ... [--methods A,B] [--views N] [--train-views N]

The targets for `warp` and `lumigraph` are 5 dB over `nearest`, and 0.3 s for an 800x800 frame.
`first_s` is the median frame time over the test views, which lie far apart, so it includes decoding
their sources. `again_s` is the same frame once more. Compiling is left out of all times.
"""

import argparse
import itertools
import json
import resource
import time
from pathlib import Path

import numpy as np
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.core.spacing import PoseIndex
from nerflab.backend.imaging.images import load_rgba8
from nerflab.backend.imaging.metrics import on_white, psnr
from nerflab.backend.methods.registry import open_image_based


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def measure(name, train, test, device):
    open_image_based(name, train[:1], device).render(test[0].camera)
    method, setup = timed(open_image_based, name, train, device)
    scores, first, again = [], [], []
    for view in test:
        frame, seconds = timed(method.render, view.camera)
        scores.append(psnr(on_white(frame.rgba), on_white(load_rgba8(view))))
        first.append(seconds)
        again.append(timed(method.render, view.camera)[1])
    return {
        "psnr": np.mean(scores),
        "setup_s": setup,
        "first_s": np.median(first),
        "slowest_s": max(first),
        "again_s": np.median(again),
        "peak_mb_so_far": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--methods", default="nearest,warp,lumigraph")
    parser.add_argument("--views", type=int, default=8, help="test views to render")
    parser.add_argument("--train-views", type=int, help="use only this many, spread evenly")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    for path in options.datasets:
        splits = read_dataset(path).splits
        order = PoseIndex([view.camera for view in splits["train"]]).most_varied_first()
        train = [splits["train"][index] for index in itertools.islice(order, options.train_views)]
        for name in options.methods.split(","):
            figures = measure(name, train, splits["test"][: options.views], options.device)
            rounded = {key: round(float(value), 3) for key, value in figures.items()}
            print(json.dumps({"dataset": path.name, "method": name, **rounded}), flush=True)


if __name__ == "__main__":
    main()
