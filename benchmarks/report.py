"""Peak memory, time and page size of `nerflab compare` on many views.

python benchmarks/report.py RUN [--views 200] [--methods fast,nearest,warp,lumigraph]

RUN was trained on an export; the target is stated for one of 800x800 pixels. Its test views are
repeated until there are enough. The run and its dataset are only read.
"""

import argparse
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil
from nerflab.backend.core.run import Run


def with_repeated_views(run: Run, count: int, scratch: Path) -> Run:
    dataset = scratch / "dataset"
    shutil.copytree(run.dataset / "train", dataset / "train")
    shutil.copy(run.dataset / "transforms_train.json", dataset)
    (dataset / "test").mkdir()
    document = json.loads((run.dataset / "transforms_test.json").read_text("utf-8"))
    frames = []
    for index, frame in zip(range(count), itertools.cycle(document["frames"]), strict=False):
        name = f"test/view_{index:04}"
        for suffix in (".png", ".depth.exr"):
            shutil.copy(run.dataset / (frame["file_path"] + suffix), dataset / (name + suffix))
        camera = {key: value for key, value in frame.items() if not key.endswith("_path")}
        frames.append({**camera, "file_path": name})
    (dataset / "transforms_test.json").write_text(json.dumps({**document, "frames": frames}))
    copy = replace(run, folder=scratch / "run", dataset=dataset)
    copy.save()
    shutil.copy(run.model_path, copy.model_path)
    return copy


def peak_bytes(command: list[str]) -> int:
    """Runs the command, and samples its resident memory 50 times a second."""
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        sys.exit(process.returncode)
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("--views", type=int, default=200)
    parser.add_argument("--methods", default="fast,nearest,warp,lumigraph")
    parser.add_argument("--keep", type=Path, help="Where to leave a copy of the page")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = with_repeated_views(Run.open(arguments.run), arguments.views, Path(scratch))
        began = time.perf_counter()
        compare = ["-m", "nerflab", "compare", str(run.folder), "--methods", arguments.methods]
        peak = peak_bytes([sys.executable, *compare])
        seconds = time.perf_counter() - began
        page = run.folder / "compare/test/report.html"
        frames = arguments.views * len(arguments.methods.split(","))
        print(
            f"{arguments.views} views of {run.image_size[0]}x{run.image_size[1]}, "
            f"{arguments.methods}: {seconds:.1f} s ({seconds / frames:.2f} s a view and method), "
            f"peak memory {peak / 1e9:.2f} GB, page {page.stat().st_size / 1e6:.1f} MB"
        )
        if arguments.keep:
            shutil.copy(page, arguments.keep)


if __name__ == "__main__":
    main()
