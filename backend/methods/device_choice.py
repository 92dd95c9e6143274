"""Chooses where a method computes."""

from __future__ import annotations

import functools
import hashlib
from importlib.metadata import PackageNotFoundError, version

import torch

from ..compute import gpu_memory
from ..compute.devices import NetworkDevice, torch_device
from ..compute.launch import Device
from ..core.errors import NerfLabError
from ..core.method_table import TRAINED_METHODS
from ..core.monitor import SILENT, Monitor

_LEAST_FREE_BYTES = 500e6  # in less, a model would be worse than the CPU's


def device_for(method: str, name: str, monitor: Monitor = SILENT) -> Device:
    if method in TRAINED_METHODS and not TRAINED_METHODS[method].has_kernels:
        return NetworkDevice(torch_device(name))
    return choose_device(name, monitor)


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


@functools.cache
def _cpu() -> Device:
    return Device()


@functools.cache
def _checked_gpu() -> Device:
    """Compares the GPU with the CPU, once for each GPU, atomic width, libraries and kernels."""
    if not torch.cuda.is_available():
        raise NerfLabError("PyTorch finds no NVIDIA GPU, or is a build without CUDA.")
    if gpu_memory.free_bytes(torch.device("cuda")) < _LEAST_FREE_BYTES:
        raise NerfLabError(
            "Less than 0.9 GB of its memory is free. Close other programs that use it."
        )
    try:
        libraries = [version(name) for name in ("numba-cuda", "numba", "torch")]
    except PackageNotFoundError as error:
        raise NerfLabError("numba-cuda is missing; install NeRF Lab's [cuda] extra.") from error
    from ..compute.cuda import CudaDevice, target_cache_folder
    from .fast.device_check import require_agreement

    device = CudaDevice()
    set_up = hashlib.sha256(f"{torch.cuda.get_device_name()}{libraries}".encode()).hexdigest()
    stamp = target_cache_folder() / f"checked-{set_up[:16]}"
    if not stamp.exists():
        require_agreement(device, _cpu())
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.touch()
    return device
