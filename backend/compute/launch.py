"""Runs kernels on CPU threads. `cuda` overrides what differs on a GPU.

A kernel is a plain function of an item's index and some arrays, which does that one item's work.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch

from ..core.files.user_folders import cache_root
from .jit import JIT_OPTIONS, jitable

Kernel = Callable[..., None]
Launch = Callable[[int, int], None]  # runs the items from a start up to a stop
Task = Callable[[], Any]

_CHUNKS_PER_THREAD = 8
_CACHE_LINE_BYTES = 64


@functools.cache
def cache_folder(kernel: Kernel | None = None) -> Path:
    """Named after the sources and their places, because Numba misses changes to what a kernel
    calls, and remembers its types by their modules' names.

    A kernel may call only what is in its own folder, in this one or in `core.camera`.
    """
    here = Path(__file__).parent
    folders = {here, Path(inspect.getfile(kernel)).parent if kernel else here}
    sources = sorted(path for folder in folders for path in folder.glob("*.py"))
    digest = hashlib.sha256((kernel.__module__ if kernel else "").rpartition(".")[0].encode())
    for path in (*sources, here.parent / "core" / "camera.py"):
        digest.update(path.name.encode() + path.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or cache_root()
    return Path(root, f"kernels-{digest.hexdigest()[:16]}")


@functools.cache
def as_jitable(kernel: Kernel) -> Kernel:
    return jitable(kernel)


def named_after(kernel: Kernel, wrapper: Kernel) -> Kernel:
    """Gives each kernel its own cache files, and its own line in a profile."""
    wrapper.__name__ = wrapper.__qualname__ = f"{wrapper.__name__}_{kernel.__name__}"
    return wrapper


@functools.cache
def _loop_over(kernel: Kernel) -> Any:
    body = as_jitable(kernel)

    def loop(start: int, stop: int, arguments: Any) -> None:
        for index in range(max(start, 0), stop):
            body(index, *arguments)

    numba.config.CACHE_DIR = str(cache_folder(kernel))
    return numba.njit(named_after(kernel, loop), nogil=True, cache=True, **JIT_OPTIONS)


def map_tensors(convert: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """Converts every tensor in a nest of tuples."""
    if isinstance(value, tuple):
        items = [map_tensors(convert, item) for item in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    if isinstance(value, torch.Tensor):
        assert value.is_contiguous()
        return convert(value)
    return value


class Device:
    name = "cpu"
    place = torch.device("cpu")
    decoder_dtype = torch.float32
    typical_rays_per_second = 1e5  # for each thread; a first guess, until it is measured
    busy_batch = 0  # a step of fewer rays than this takes just as long
    # How much a thread takes at a time, which keeps the decoder's work in its cache.
    render_tiles, training_rays = 64, 1024
    run_length = 2048  # of neighbours in memory that are best left to one item
    pixels_per_item = math.inf  # that one item may draw; see `workload`

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or torch.get_num_threads()
        self._pool = ThreadPoolExecutor(max(self.threads - 1, 1))

    @property
    def hardware(self) -> str:
        """What does the work, as PyTorch names it."""
        return self.name

    def zeros(self, *shape: int, dtype: Any = np.float32) -> Any:
        """Starts on a cache line. Unlike PyTorch, numpy asks for huge pages, which rays need."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        memory = np.zeros(size + _CACHE_LINE_BYTES, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE_BYTES
        return torch.from_numpy(memory[start : start + size].view(dtype).reshape(shape))

    def copy(self, tensor: Any, dtype: Any) -> Any:
        return self.zeros(*tensor.shape, dtype=dtype).copy_(tensor)

    def to_host(self, tensor: Any) -> Any:
        """A numpy copy."""
        return tensor.numpy().copy()

    def bind(self, kernel: Kernel, *arguments: Any) -> Launch:
        """Compiles if need be, and converts the arguments once for any number of launches."""
        arrays = map_tensors(torch.Tensor.numpy, arguments)
        compiled = _loop_over(kernel).compile((numba.int64, numba.int64, numba.typeof(arrays)))
        return lambda start, stop: compiled(start, stop, arrays)

    def run(self, kernel: Kernel, count: int, *arguments: Any) -> None:
        """Runs `count` items, on all threads."""
        self.spread(self.bind(kernel, *arguments), count)

    def spread(self, launch: Launch, count: int) -> None:
        chunks = self.threads * _CHUNKS_PER_THREAD
        edges = [count * chunk // chunks for chunk in range(chunks + 1)]
        self.together([functools.partial(launch, *edges[i : i + 2]) for i in range(chunks)])

    def together(self, tasks: Sequence[Task]) -> None:
        """Runs independent tasks. Idle threads sleep, so a busy machine only slows things down."""
        waiting = iter(tasks)

        def work() -> None:
            for task in waiting:
                task()

        helpers = [self._pool.submit(work) for _ in range(min(self.threads, len(tasks)) - 1)]
        try:
            work()
        finally:
            for helper in helpers:
                helper.result()

    @contextmanager
    def own_threads(self) -> Iterator[None]:
        """Keeps PyTorch's thread pool from competing with tasks that call PyTorch."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)

    def repeatable(self, task: Task) -> Task:
        """A task for calling many times. It must always use the same tensors, and never wait."""
        return task

    def wait(self) -> None:
        """Returns when all launched work is done."""
