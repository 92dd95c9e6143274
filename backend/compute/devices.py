"""Where plain PyTorch runs."""

from __future__ import annotations

import torch

from ..core.errors import NerfLabError
from .launch import Device


class NetworkDevice(Device):
    """For a method without kernels. Its images stay on the CPU, wherever its networks run."""

    def __init__(self, network_place: torch.device) -> None:
        super().__init__()
        self.network_place = network_place

    @property
    def hardware(self) -> str:
        return self.network_place.type


def torch_device(name: str) -> torch.device:
    """Where to run plain PyTorch."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name == "auto":
        return torch.device("cuda" if present["cuda"] else "cpu")
    if not present.get(name, True):
        raise NerfLabError(f"PyTorch finds no {name} device here. Use --device cpu.")
    return torch.device(name)
