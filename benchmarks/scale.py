"""Time and memory against the amount of data: many views, and large ones.

    python benchmarks/scale.py DATASET FOLDER [--seconds 30]

The inputs are made in FOLDER from DATASET, an export with depth, by enlarging and repeating views.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from nerflab.backend.compute.launch import Device
from nerflab.backend.core.files.atomic import write_json
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.core.run import Run
from nerflab.backend.imaging.images import load_depth, load_rgba8, write_depth, write_png
from nerflab.backend.methods.fast.warmup import compile_kernels
from PIL import Image
from training import train

COUNTS_BY_SIZE = {(800, 800): (100, 300, 1000), (3840, 2160): (25, 100)}


def enlarge(view, size, folder):
    write_png(folder / f"{view.name}.png", np.array(Image.fromarray(load_rgba8(view)).resize(size)))
    depth = Image.fromarray(load_depth(view)).resize(size, Image.Resampling.NEAREST)
    write_depth(folder / f"{view.name}.depth.exr", np.array(depth))


def repeat(views, count, size, images, folder):
    frames = []
    for index in range(count):
        view = views[index * len(views) // count]
        for suffix in (".png", ".depth.exr"):
            (folder / f"{index}{suffix}").hardlink_to(images / f"{view.name}{suffix}")
        camera = view.camera.resized(*size)
        lens = {"fl_x": camera.fx, "fl_y": camera.fy, "cx": camera.cx, "cy": camera.cy}
        pose = camera.camera_to_world.tolist()
        frames.append({"file_path": f"{index}.png", "transform_matrix": pose, **lens})
    write_json(folder / "transforms_train.json", {"frames": frames[1:]})
    write_json(folder / "transforms_test.json", {"frames": frames[:1]})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    views = read_dataset(options.dataset).splits["train"]
    compile_kernels(Device())
    print("| Views | Size | Start-up (s) | Million rays/s | Peak memory (GB) | PSNR (dB) |")
    print("|---" * 6 + "|")
    for size, counts in COUNTS_BY_SIZE.items():
        label = "{}x{}".format(*size)
        images = options.folder / label
        if not images.exists():
            with ThreadPoolExecutor() as pool:
                list(pool.map(enlarge, views, [size] * len(views), [images] * len(views)))
        for count in counts:
            dataset, run = (options.folder / f"{label}-{count}{end}" for end in ("", "-run"))
            dataset.mkdir()
            repeat(views, count + 1, size, images, dataset)
            row = train(dataset, run, options.seconds, SimpleNamespace(device="cpu", depth=True))
            print(
                f"| {count} | {label} | {row['start_up']:.1f} | {row['rays_per_second']:.2f} | "
                f"{row['memory']:.2f} | {Run.open(run).statistics['psnr']:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
