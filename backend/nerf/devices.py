"""Chooses where to compute."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version

import torch

from ..core.errors import NerfLabError
from ..core.monitor import SILENT, Monitor
from ..kernels import memory
from ..kernels.launch import Device

_LEAST_FREE_BYTES = 500e6  # in less, a model would be worse than the CPU's


def choose_device(name: str, monitor: Monitor = SILENT) -> Device:
    """Where to run kernels; `name` is a key of `DEVICES`."""
    if name == "mps":
        raise NerfLabError("Only the classic method runs on an Apple GPU. Use --device cpu.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return _cpu()
    try:
        return _checked_gpu()
    except Exception as error:  # drivers and compilers fail in ways of their own
        if name == "cuda":
            raise NerfLabError(f"Cannot use the GPU: {error} Use --device cpu.") from error
        monitor.note(f"Using the CPU, because the GPU cannot be used: {error}")
        return _cpu()


def torch_device(name: str) -> torch.device:
    """Where to run plain PyTorch."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name == "auto":
        return torch.device("cuda" if present["cuda"] else "cpu")
    if not present.get(name, True):
        raise NerfLabError(f"PyTorch finds no {name} device here. Use --device cpu.")
    return torch.device(name)


@contextmanager
def explaining_memory_errors() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise NerfLabError(
            "The GPU ran out of memory. Close other programs that use it, or use --device cpu."
        ) from error
    except MemoryError as error:
        raise NerfLabError("There is not enough memory. Use fewer or smaller images.") from error


@functools.cache
def _cpu() -> Device:
    return Device()


@functools.cache
def _checked_gpu() -> Device:
    """Compares the GPU with the CPU, once for each GPU, atomic width, libraries and kernels."""
    if not torch.cuda.is_available():
        raise NerfLabError("PyTorch finds no NVIDIA GPU, or is a build without CUDA.")
    if memory.free_bytes(torch.device("cuda")) < _LEAST_FREE_BYTES:
        raise NerfLabError(
            "Less than 0.9 GB of its memory is free. Close other programs that use it."
        )
    try:
        libraries = [version(name) for name in ("numba-cuda", "numba", "torch")]
    except PackageNotFoundError as error:
        raise NerfLabError("numba-cuda is missing; install NeRF Lab's [cuda] extra.") from error
    from ..kernels.cuda import CudaDevice, target_cache_folder
    from .agreement import require_agreement

    device = CudaDevice()
    set_up = hashlib.sha256(f"{torch.cuda.get_device_name()}{libraries}".encode()).hexdigest()
    stamp = target_cache_folder() / f"checked-{set_up[:16]}"
    if not stamp.exists():
        require_agreement(device, _cpu())
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.touch()
    return device
