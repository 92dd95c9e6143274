"""What can be checked of the light field's CUDA path without a GPU."""

import os
import subprocess
import sys

import pytest

SIMULATION = """
import sys
from pathlib import Path
import numpy as np
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.compute.cuda import SIMULATED
from nerflab.backend.compute.cuda import CudaDevice
from nerflab.backend.compute.launch import Device
from nerflab.backend.methods.lightfield.layers import Layers
from nerflab.backend.methods.lightfield.light_field import LightField

assert SIMULATED
splits = read_dataset(Path(sys.argv[1])).splits
for kind in (LightField, Layers):
    methods = (kind(splits["train"], device) for device in (CudaDevice(), Device(1)))
    simulated, compiled = (method.render(splits["test"][0].camera) for method in methods)
    assert compiled.opacity.max() > 0.9
    np.testing.assert_allclose(simulated.rgba, compiled.rgba, atol=0.01)
"""


def test_the_simulator_renders_as_the_cpu_does(studio):
    pytest.importorskip("numba_cuda")
    studio.size, studio.focal, studio.cards = (8, 6), 10.0, [studio.wall, studio.card]
    studio.capture(studio.grid(2, 2))
    studio.capture([studio.camera(0.4, 0.7)], split="test")
    command = [sys.executable, "-P", "-c", SIMULATION, studio.folder]
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
