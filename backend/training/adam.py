"""Adam with every number on the device, so that a step can be replayed as a CUDA graph.

`torch.optim` would add seconds to start-up, because it imports PyTorch's compiler.
"""

from __future__ import annotations

import torch
from torch import Tensor


class Adam:
    """It needs no bias correction: with these two decay rates, the first step is one `rate`."""

    def __init__(self, values: Tensor) -> None:
        self._values = values
        self._mean, self._square = torch.zeros_like(values), torch.zeros_like(values)

    def step(self, gradient: Tensor, rate: Tensor | float) -> None:
        self._mean.lerp_(gradient, 0.1)
        self._square.lerp_(gradient.square(), 0.01)
        change = self._mean * rate
        self._values.addcdiv_(change, self._square.sqrt().add_(1e-12), value=-1)
