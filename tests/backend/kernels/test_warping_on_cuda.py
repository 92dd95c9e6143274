"""What can be checked of the warping kernels' CUDA path without a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from nerflab.backend.compute import launch
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.core.dataset import View
from nerflab.backend.imaging.images import write_depth, write_png
from nerflab.backend.methods.warping.lumigraph import Lumigraph


def render_a_step(folder, device):
    """Two tiny views of a step in depth, from a third place."""
    cameras = [Camera(10, 8, 30, 30, 5, 4, look_at([x, -4, 0], np.zeros(3))) for x in (-1, 1, 0.3)]
    write_png(folder / "image.png", np.random.default_rng(0).random((8, 10, 3)))
    write_depth(folder / "depth.exr", np.tile([2.0] * 4 + [5.0] * 6, (8, 1)))
    views = [View("", camera, folder / "image.png", folder / "depth.exr") for camera in cameras[:2]]
    return Lumigraph(views, device).render(cameras[2]).rgba


def test_the_simulator_warps_as_the_cpu_does(tmp_path):
    pytest.importorskip("numba_cuda")
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    command = [sys.executable, "-P", __file__, tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    compiled = render_a_step(tmp_path, launch.Device())
    assert compiled[..., 3].min() > 0.9
    np.testing.assert_allclose(np.load(tmp_path / "simulated.npy"), compiled, atol=0.01)


if __name__ == "__main__":
    from nerflab.backend.compute.cuda import CudaDevice

    np.save(Path(sys.argv[1], "simulated.npy"), render_a_step(Path(sys.argv[1]), CudaDevice()))
