"""The interpolation kernels, each along one axis. A 4D kernel is the product of four."""

from __future__ import annotations

import numpy as np

from ...core.camera import Floats
from ...kernels.lightfield.texels import PHASES

REACH = {"nearest": 0.5, "quadrilinear": 1.0, "cubic": 2.0}  # in samples, to either side


def kernel_weight(kernel: str, offset: Floats) -> Floats:
    """Of a sample that is `offset` samples from the place."""
    x = np.abs(offset)
    if kernel == "nearest":
        return ((offset > -0.5) & (offset <= 0.5)).astype(float)
    if kernel == "quadrilinear":
        return np.maximum(1 - x, 0)
    # Catmull-Rom: it passes through the samples, so it needs no solve over the whole light field.
    return np.where(x < 1, 1 + x * x * (1.5 * x - 2.5), (x < 2) * 0.5 * (1 - x) * (2 - x) ** 2)


def filter_table(kernel: str) -> Floats:
    """As `kernels.lightfield.texels` describes it."""
    offsets = np.arange(-1, 3) - np.arange(PHASES)[:, None] / PHASES
    return kernel_weight(kernel, offsets).repeat(4, axis=1)
