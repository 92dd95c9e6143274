"""Everything that is particular to NVIDIA GPUs and to numba-cuda."""

from __future__ import annotations

import functools
import gc
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import cuda

from .lanes import FLOAT, INT32
from .launch import Device, Kernel, Launch, Task, as_jitable, cache_folder, map_tensors, named_after

# numba-cuda 0.30 looks up this alias when it first compiles, and numpy 2.5 no longer has it.
vars(np).setdefault("row_stack", np.vstack)

BLOCK_THREADS = 64
SIMULATED = bool(numba.config.ENABLE_CUDASIM)


def add_atomically(builder: Any, pointer: Any, vector: Any) -> None:
    """Emits reductions into global memory, four floats at a time where the GPU can."""
    width = 4 if cuda.dispatcher.get_current_device().compute_capability >= (9, 0) else 1
    reduction = "v4.f32 [target], {$1, $2, $3, $4}" if width == 4 else "f32 [target], $1"
    code = f"{{ .reg .u64 target; cvta.to.global.u64 target, $0; red.global.add.{reduction}; }}"
    kind = ir.FunctionType(ir.VoidType(), [pointer.type] + [FLOAT] * width)
    for first in range(0, vector.type.count, width):
        lanes = [builder.extract_element(vector, INT32(first + i)) for i in range(width)]
        builder.asm(
            kind, code, "l" + ",f" * width, [builder.gep(pointer, [INT32(first)]), *lanes], True
        )


def thread_per_item(kernel: Kernel) -> Kernel:
    body = as_jitable(kernel)

    def thread(start: int, stop: int, arguments: Any) -> None:
        index = max(start, 0) + cuda.grid(1)
        if index < stop:
            body(index, *arguments)

    return named_after(kernel, thread)


@functools.cache
def _dispatcher(kernel: Kernel) -> Any:
    if SIMULATED:
        return cuda.jit(thread_per_item(kernel))
    numba.config.CACHE_DIR = cuda.config.CACHE_DIR = str(cache_folder(kernel))
    cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False
    return cuda.jit(thread_per_item(kernel), fastmath=True, cache=True)


@functools.cache
def _numba_stream(handle: int) -> Any:
    return cuda.external_stream(handle) if handle else 0


def _as_device_array(tensor: torch.Tensor) -> Any:
    return tensor.numpy() if SIMULATED else cuda.as_cuda_array(tensor, sync=False)


class CudaDevice(Device):
    """Launches on PyTorch's current stream, so kernels and tensor operations stay in order."""

    name = "cuda"
    place = torch.device("cpu" if SIMULATED else "cuda")
    decoder_dtype = torch.float32 if SIMULATED else torch.float16
    typical_rays_per_second = 2e7
    busy_batch = 65536
    render_tiles, training_rays = 12288, 2**20

    def __init__(self) -> None:
        super().__init__(threads=1)

    def zeros(self, *shape: int, dtype: Any = np.float32) -> Any:
        return torch.zeros(shape, dtype=getattr(torch, np.dtype(dtype).name), device=self.place)

    def to_host(self, tensor: Any) -> Any:
        pinned = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=not SIMULATED)
        return pinned.copy_(tensor).numpy()

    def bind(self, kernel: Kernel, *arguments: Any) -> Launch:
        arrays, dispatcher = map_tensors(_as_device_array, arguments), _dispatcher(kernel)

        def launch(start: int, stop: int) -> None:
            if stop > start:
                stream = 0 if SIMULATED else _numba_stream(torch.cuda.current_stream().cuda_stream)
                blocks = -((start - stop) // BLOCK_THREADS)
                dispatcher[blocks, BLOCK_THREADS, stream](start, stop, arrays)

        return launch

    def spread(self, launch: Launch, count: int) -> None:
        launch(0, count)

    def together(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            task()

    def repeatable(self, task: Task) -> Task:
        """Runs as it is the first time, and from then on as a CUDA graph."""
        if SIMULATED:
            return task
        graph, captured = torch.cuda.CUDAGraph(), False

        def replay() -> None:
            nonlocal captured
            if captured:
                return graph.replay()
            task()
            collecting = gc.isenabled()
            gc.disable()  # freeing an old graph in the middle of a capture would spoil it
            try:
                with torch.cuda.stream(self._capture_stream):
                    graph.capture_begin()
                    task()
                    graph.capture_end()
            finally:
                if collecting:
                    gc.enable()
            captured = True

        return replay

    @functools.cached_property
    def _capture_stream(self) -> Any:
        return torch.cuda.Stream()

    def wait(self) -> None:
        if not SIMULATED:
            torch.cuda.synchronize()
