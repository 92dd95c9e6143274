"""What can be checked of the light field's CUDA path without a GPU."""

import os
import re
import subprocess
import sys
from types import SimpleNamespace

import numba
import torch
from nerflab.backend.ibr.lightfield.layers import Layers
from nerflab.backend.ibr.lightfield.rendering import LightField
from nerflab.backend.kernels import launch

SIMULATION = """
import sys
from pathlib import Path
import numpy as np
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.kernels.cuda import SIMULATED, CudaDevice
from nerflab.backend.kernels.launch import Device
from nerflab.backend.ibr.lightfield.layers import Layers
from nerflab.backend.ibr.lightfield.rendering import LightField

assert SIMULATED
splits = read_dataset(Path(sys.argv[1])).splits
for kind in (LightField, Layers):
    methods = (kind(splits["train"], device) for device in (CudaDevice(), Device(1)))
    simulated, compiled = (method.render(splits["test"][0].camera) for method in methods)
    assert compiled.opacity.max() > 0.9
    np.testing.assert_allclose(simulated.rgba, compiled.rgba, atol=0.01)
"""


def test_the_simulator_renders_as_the_cpu_does(studio):
    studio.size, studio.focal, studio.cards = (8, 6), 10.0, [studio.wall, studio.card]
    studio.capture(studio.grid(2, 2))
    studio.capture([studio.camera(0.4, 0.7)], split="test")
    command = [sys.executable, "-P", "-c", SIMULATION, studio.folder]
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_kernels_compile_to_ptx_in_single_precision(studio, monkeypatch):
    from nerflab.backend.kernels.cuda import thread_per_item
    from numba import cuda

    signatures = {}

    class Recorder(launch.Device):
        def bind(self, kernel, *arguments):
            signatures[kernel] = numba.typeof(launch.map_tensors(torch.Tensor.numpy, arguments))
            return super().bind(kernel, *arguments)

    views = studio.capture(studio.grid(2, 2))
    for kind in (LightField, Layers):
        kind(views, Recorder()).render(views[0].camera)
    assert len(signatures) == 3
    gpu = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: gpu)
    for kernel, arguments in signatures.items():
        signature = numba.int64, numba.int64, arguments
        code, _ = cuda.compile_ptx(thread_per_item(kernel), signature, cc=(9, 0), fastmath=True)
        assert not re.search(r"\.f64\b", code), kernel.__name__
