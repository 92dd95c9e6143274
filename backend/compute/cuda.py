"""Everything that is particular to NVIDIA GPUs and to numba-cuda."""

from __future__ import annotations

import functools
import gc
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import cuda

from ..core.errors import NerfLabError
from .gpu_memory import release_cache_if_short
from .jit import FLOAT, INT32
from .launch import Device, Kernel, Launch, Task, as_jitable, cache_folder, map_tensors, named_after
from .workload import SLOW_CARD_MULTIPROCESSORS, items_per_launch, ranges_of_at_most

# numba-cuda 0.30 looks up this alias when it first compiles, and numpy 2.5 no longer has it.
vars(np).setdefault("row_stack", np.vstack)

BLOCK_THREADS = 64
JIT_OPTIONS = {"fastmath": True}
SIMULATED = bool(numba.config.ENABLE_CUDASIM)
WIDTH_VARIABLE = "NERFLAB_ATOMIC_WIDTH"
_VECTOR_ATOMICS_FROM = (9, 0)
_BUSY_RAYS, _RAYS_PER_SECOND = 512, 2e5  # for each multiprocessor
_simulated_atomic = threading.Lock()


def _capability() -> tuple[int, int]:
    """The simulator stands for a card that has both widths."""
    if SIMULATED:
        return _VECTOR_ATOMICS_FROM
    major, minor = cuda.dispatcher.get_current_device().compute_capability
    return major, minor


@functools.cache
def atomic_width() -> int:
    """Floats in one atomic add. It holds for a process, because Numba keeps what it has lowered."""
    widths = ["1", "4"] if _capability() >= _VECTOR_ATOMICS_FROM else ["1"]
    width = os.environ.get(WIDTH_VARIABLE) or widths[-1]
    if width not in widths:
        raise NerfLabError(
            f"{WIDTH_VARIABLE} is {width!r}, but must be {' or '.join(widths)} here."
        )
    return int(width)


def target_name() -> str:
    """What the machine code depends on, apart from the sources and the libraries."""
    major, minor = _capability()
    return f"sm{major}{minor}x{atomic_width()}"


def target_cache_folder(kernel: Kernel | None = None) -> Path:
    return cache_folder(kernel) / target_name()


def _atomic_adds(count: int) -> list[range]:
    """The lanes of each instruction that adds a vector of `count` to memory."""
    width = atomic_width()
    return [range(first, first + width) for first in range(0, count, width)]


def add_atomically(builder: Any, pointer: Any, vector: Any) -> None:
    """Emits reductions into global memory."""
    width = atomic_width()
    reduction = "v4.f32 [target], {$1, $2, $3, $4}" if width == 4 else "f32 [target], $1"
    code = f"{{ .reg .u64 target; cvta.to.global.u64 target, $0; red.global.add.{reduction}; }}"
    kind = ir.FunctionType(ir.VoidType(), [pointer.type] + [FLOAT] * width)
    for lanes in _atomic_adds(vector.type.count):
        target = builder.gep(pointer, [INT32(lanes.start)])
        values = [builder.extract_element(vector, INT32(lane)) for lane in lanes]
        builder.asm(kind, code, "l" + ",f" * width, [target, *values], True)


def simulate_atomic_adds(floats: Any, offset: int, vector: Any) -> None:
    """The same reductions, one at a time, with the faults that a GPU would raise."""
    for lanes in _atomic_adds(len(vector)):
        first = int(offset) + lanes.start
        target = floats[first : first + len(lanes)]
        if first < 0 or len(target) < len(lanes) or target.ctypes.data % target.nbytes:
            raise IndexError(f"an atomic add at {first} is misaligned or out of bounds")
        with _simulated_atomic:
            target += vector[lanes.start : lanes.stop]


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
    numba.config.CACHE_DIR = cuda.config.CACHE_DIR = str(target_cache_folder(kernel))
    cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False
    return cuda.jit(thread_per_item(kernel), cache=True, **JIT_OPTIONS)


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
    render_tiles, training_rays = 12288, 2**20
    run_length, pixels_per_item = 1, 2**17

    def __init__(self) -> None:
        super().__init__(threads=1)
        self.multiprocessors = SLOW_CARD_MULTIPROCESSORS
        if not SIMULATED:
            card = torch.cuda.get_device_properties(torch.cuda.current_device())
            self.multiprocessors = card.multi_processor_count
        self.busy_batch = _BUSY_RAYS * self.multiprocessors
        self.typical_rays_per_second = _RAYS_PER_SECOND * self.multiprocessors

    def zeros(self, *shape: int, dtype: Any = np.float32) -> Any:
        return torch.zeros(shape, dtype=getattr(torch, np.dtype(dtype).name), device=self.place)

    def to_host(self, tensor: Any) -> Any:
        pinned = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=not SIMULATED)
        return pinned.copy_(tensor).numpy()

    def bind(self, kernel: Kernel, *arguments: Any) -> Launch:
        """Long work becomes several launches, each too short to wake the system's watchdog."""
        arrays = map_tensors(_as_device_array, arguments)
        most = items_per_launch(kernel, arguments, self.multiprocessors)

        def launch(start: int, stop: int) -> None:
            for first, end in ranges_of_at_most(most, start, stop):
                self.launch_once(kernel, first, end, arrays)

        return launch

    def launch_once(self, kernel: Kernel, start: int, stop: int, arrays: Any) -> None:
        stream = 0 if SIMULATED else _numba_stream(torch.cuda.current_stream().cuda_stream)
        blocks = -((start - stop) // BLOCK_THREADS)
        _dispatcher(kernel)[blocks, BLOCK_THREADS, stream](start, stop, arrays)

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
            release_cache_if_short()  # a graph has its own pool, and a capture cannot make room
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
