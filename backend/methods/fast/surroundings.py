"""What a field with reflections has besides its grid: an environment map, and maybe a proxy."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...compute.launch import Device, Launch
from ...training.hull.grid_placement import Placement
from .kernels import layout as at
from .kernels.layout import IS_STRAIGHT, LEVELS, LINE, SIDE, TEXEL_WIDTH, Environment
from .kernels.reflection import mirror, reflect
from .proxy import Proxy

COARSEST_SIDE, MAX_SIDE = 8, 512
_REFRACTED_LIKE = [1, 3]  # the levels whose sizes the refracted ones have


@dataclass(frozen=True)
class Surroundings:
    environment: Environment
    proxy: Proxy | None = None

    @classmethod
    def blank(
        cls,
        device: Device,
        finest_side: int = 0,
        straight_levels: Collection[int] = (),
        proxy: Proxy | None = None,
    ) -> Surroundings:
        """Octahedral maps of zeros. Without a side there are none, and so no reflections."""
        even = np.clip(finest_side // 2 * 2, COARSEST_SIDE, MAX_SIDE)  # so `shape` finds it again
        sides = np.geomspace(COARSEST_SIDE, even, LEVELS)
        sides = 2 * np.rint(sides / 2).astype(int) * (finest_side > 0)
        sides = np.append(sides, sides[_REFRACTED_LIKE]) if proxy else sides
        per_line = LINE // TEXEL_WIDTH  # threads that own different levels never share a cache line
        counts = -((sides + 1) ** 2 // -per_line) * per_line * (finest_side > 0)
        are_straight = [level in straight_levels or level >= LEVELS for level in range(len(sides))]
        levels = torch.from_numpy(np.stack([sides, counts.cumsum() - counts, are_straight], axis=1))
        rows = device.zeros(int(counts.sum()), TEXEL_WIDTH)
        return cls(Environment(rows, device.copy(levels, np.int32)), proxy)

    @property
    def shape(self) -> dict:
        """The arguments from which `blank` makes maps like these."""
        levels = self.environment.levels[:LEVELS].tolist()
        straight = [number for number, level in enumerate(levels) if level[IS_STRAIGHT]]
        return {"finest_side": levels[-1][SIDE], "straight_levels": straight}

    @property
    def are_reflected(self) -> bool:
        return len(self.environment.rows) > 0

    @property
    def decoder_inputs(self) -> int:
        if not self.are_reflected:
            return at.PLAIN_INPUTS
        return at.DECODER_INPUTS if self.proxy else at.REFLECTING_INPUTS

    def launches(
        self, device: Device, placement: Placement, rays: Tensor, inputs: Tensor
    ) -> list[Launch]:
        """What adds them to `encode`'s inputs."""
        if not self.are_reflected:
            return []
        traced = [self.proxy.tracer(device, placement, rays, inputs)] if self.proxy else []
        looked_up = device.bind(reflect, rays, self.environment, inputs)
        return [device.bind(mirror, rays, inputs), *traced, looked_up]
