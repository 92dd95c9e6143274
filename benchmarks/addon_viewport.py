"""The time from a viewport's request until its image is back, without Blender's own drawing.

python benchmarks/addon_viewport.py RUN
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from nerflab.backend.core.jobs import view_protocol
from nerflab.backend.core.jobs.job import Job, python_command
from nerflab.backend.core.jobs.tasks import Task
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.core.run import Run

SIDE_PX = 1200


def wait_for_frame(job, folder, serial, sharp):
    while True:
        job.poll()
        frame = view_protocol.take_frame(folder, 0)
        if frame and frame.serial == serial and (frame.sharp or not sharp):
            return time.perf_counter()
        time.sleep(0.002)


def main():
    run = Run.open(Path(sys.argv[1]))
    first, sharp = [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        arguments = {"run": run.folder, "folder": folder}
        job = Job(python_command(sys.executable), Task.SERVE_VIEWS, arguments)
        for serial, view in enumerate(read_dataset(run.dataset).splits["train"][:21], start=1):
            camera = view.camera.resized(SIDE_PX, SIDE_PX).to_json()
            request = {"camera": camera, "crop": None, "kind": "colour"}
            asked = time.perf_counter()
            view_protocol.send_request(folder, 0, serial, request)
            first.append(wait_for_frame(job, folder, serial, sharp=False) - asked)
            if serial % 2:
                sharp.append(wait_for_frame(job, folder, serial, sharp=True) - asked)
            else:
                time.sleep(0.25)  # the next move comes while the sharp image is being drawn
        job.kill()
    for name, times in (("first", first[1:]), ("sharp", sharp[1:])):  # the first loads the model
        median, worst = 1e3 * statistics.median(times), 1e3 * max(times)
        print(f"{name} image: median {median:.0f} ms, worst {worst:.0f} ms")


if __name__ == "__main__":
    main()
