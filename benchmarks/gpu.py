"""Checks every kernel and method on an NVIDIA GPU against the CPU, then measures it.

    python benchmarks/gpu.py MIC                # NeRF-synthetic's mic; at most 7.5 minutes
    python benchmarks/gpu.py MIC --rehearse     # with no GPU: Numba's simulator and the CPU

Each step is a process of its own, so a failure ends only that step. The checkout need not be
installed, and Blender is not needed. The exit status is 0 if every step passed.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent
SCALAR = {"NERFLAB_ATOMIC_WIDTH": "1"}
SMALL_CARD = {"NERFLAB_GPU_MEMORY_GB": "3"}  # what Windows leaves of 4 GB


@dataclass(frozen=True)
class Step:
    name: str
    function: str  # in gpu_steps.py
    seconds: float  # after which it is stopped
    environment: dict[str, str] = field(default_factory=dict)
    simulated: bool = False  # in a rehearsal; otherwise the CPU stands in


# The steps of a stage run side by side. Whatever is timed has a stage to itself.
STAGES = [
    [
        Step("machine", "describe_machine", 60),
        Step("scenes", "make_scenes", 130),
        Step("gradients", "check_gradients", 130, simulated=True),
        Step("gradients-scalar", "check_gradients", 130, SCALAR, simulated=True),
    ],
    [
        Step("kernels", "check_kernels", 150, simulated=True),
        Step("fast", "check_fast", 150),
        Step("fast-scalar", "check_fast", 150, SCALAR),
        Step("classic", "check_classic", 150),
        Step("image-based", "check_image_based", 150),
    ],
    [Step("benchmark", "run_benchmark", 120)],
    [Step("small-card", "measure_memory", 90, SMALL_CARD)],
    [Step("launches", "measure_launches", 60, SCALAR)],
    [Step("benchmark-scalar", "run_short_benchmark", 60, SCALAR)],
    [Step("cpu-threads", "measure_threads", 60)],
]


def package_path(scratch: Path) -> dict[str, str]:
    """Lets the steps import a checkout that is not installed, whatever its folder is called."""
    if find_spec("nerflab"):
        return {}
    (scratch / "nerflab").symlink_to(HERE.parent, target_is_directory=True)
    paths = [str(scratch), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(paths)}


def run(step: Step, command: list[str], environment: dict[str, str], seconds: float) -> dict:
    if seconds <= 0:
        return {"outcome": "NOT RUN", "seconds": 0, "output": "No time was left."}
    began = time.monotonic()
    process = subprocess.Popen(
        [*command, step.function], env=environment, start_new_session=True,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace",
    )  # fmt: skip
    try:
        output = process.communicate(timeout=seconds)[0]
        outcome = "FAILED" if process.returncode else "passed"
    except subprocess.TimeoutExpired:
        if hasattr(os, "killpg"):  # with its children, which would disturb the next timing
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        output, outcome = process.communicate()[0], "TIMED OUT"
    return {"outcome": outcome, "seconds": round(time.monotonic() - began), "output": output}


def main() -> int:
    names = [step.name for stage in STAGES for step in stage]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("dataset", type=Path, help="an object with alpha, and a test split")
    parser.add_argument("--rehearse", action="store_true", help="small, and with no GPU")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="STEP",
                        help=f"of: {', '.join(names)}\nmost need `scenes`")  # fmt: skip
    parser.add_argument("--out", type=Path, default=Path("out/gpu.json"), help="all the output")
    options = parser.parse_args()
    # A rehearsal may have two cores to compile on, and no lease to keep.
    patience, cores = (5 if options.rehearse else 1), os.cpu_count() or 1
    deadline, results = time.monotonic() + 450 * patience, {}
    options.out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(max(cores // 2, 1)) as pool:
        shared = {**os.environ, **package_path(Path(scratch)), "PYTHONUNBUFFERED": "1"}
        command = [sys.executable, "-P", str(HERE / "gpu_steps.py"), str(options.dataset), scratch]
        command.append("cpu" if options.rehearse else "cuda")

        def attempt(step: Step, crowd: int) -> dict:
            environment = {**shared, **step.environment}
            if options.rehearse and step.simulated:
                environment["NUMBA_ENABLE_CUDASIM"] = "1"
            if crowd > 1:
                environment["OMP_NUM_THREADS"] = str(max(cores // crowd, 2))
            seconds = min(step.seconds * patience, deadline - time.monotonic())
            return run(step, command, environment, seconds)

        for stage in STAGES:
            steps = [step for step in stage if step.name in options.only]
            for step, found in zip(
                steps, pool.map(attempt, steps, [len(steps)] * len(steps)), strict=True
            ):
                results[step.name] = found
                options.out.write_text(json.dumps(results, indent=1), encoding="utf-8")
                tail = "\n".join(found["output"].splitlines()[-32:])
                print(f"## {step.name}: {found['outcome']}\n{tail}\n", flush=True)
    for name, found in results.items():
        print(f"{name:18}{found['outcome']:10}{found['seconds']:4} s")
    return int(any(found["outcome"] != "passed" for found in results.values()))


if __name__ == "__main__":
    sys.exit(main())
