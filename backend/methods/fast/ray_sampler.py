"""Chooses training rays, more of them where the error is high."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ...compute.jit import TILE_PIXELS
from ...compute.launch import Device, Launch
from ...core.errors import NerfLabError
from ...training.training_images import TrainingImages
from .config import Config
from .grid import SparseGrid
from .kernels.layout import RAY_COLUMNS, TARGET_COLUMNS, Tiles
from .kernels.rays import draw_ray, probe_tile

_PIXEL_STRIDE = 7  # visits all of a tile's pixels in turn, each far from the last
_FIRST_ERROR_COVERED, _FIRST_ERROR_CLEAR = 3e-2, 3e-4
_CLEARING_ROUNDS = 3
_JUDGED_ROUNDS = range(2, 9)  # late enough for a likeness, and before a wrong view is painted in


class RaySampler:
    """Plans a round of steps at a time, so that a step needs nothing from the host.

    A tile is drawn in proportion to its root mean square error, and its rays count for less by
    the same factor. The loss stays the plain squared error, with the least variance.
    """

    def __init__(self, device: Device, images: TrainingImages, seed: int, config: Config) -> None:
        self._device, self._images, self._config = device, images, config
        self.round_steps = config.round_steps
        self._random = np.random.default_rng(seed)
        self._tiles = Tiles(images.places, device.zeros(len(images.places)))
        self._live = torch.arange(len(images.places), dtype=torch.int32, device=device.place)
        self._errors = torch.where(images.covered, _FIRST_ERROR_COVERED, _FIRST_ERROR_CLEAR)
        self._turns = self._live * 40503 >> 7
        self._cell_size, self._rounds = 1.0, 0
        self._backgrounds = images.backgrounds().to(device.place)
        self._alpha_trust = images.alpha_trust().to(device.place)
        self._order: Tensor
        self._visits: Tensor
        self._cursor = device.zeros(2, dtype=np.int32)
        self._cursor[1] = int(self._random.integers(2**30))

    def aim_at(self, grid: SparseGrid, cameras: Tensor, uniforms: Tensor, batch: int) -> Launch:
        """Drops the tiles that miss `grid`. Returns the launch that fills `rays` and `targets`."""
        device, images = self._device, self._images
        starts = self._tiles.starts[self._live] * (self._cell_size / grid.placement.cell_size)
        probed = Tiles(images.places.index_select(0, self._live), starts)
        keys = torch.zeros_like(self._live)
        device.run(probe_tile, len(starts), grid.arrays, grid.box, cameras, probed, keys)
        self._tiles.starts[self._live] = starts
        hit = (starts >= 0).nonzero()[:, 0]
        if not len(hit):
            raise NerfLabError("No training image shows the model. Check that this is its dataset.")
        # In this order, a step's rays sweep through space, and find each other's rows in the cache.
        hit = hit[keys[hit].argsort(stable=True)]
        self._live, self._errors, self._turns = self._live[hit], self._errors[hit], self._turns[hit]
        self._cell_size = grid.placement.cell_size

        self._queue = device.zeros(self.round_steps, batch, dtype=np.int32)
        self._importance_weights = device.zeros(self.round_steps, batch)
        self._history = device.zeros(self.round_steps, batch)
        self._drawn: Tensor | None = None
        self.rays = device.zeros(batch, RAY_COLUMNS)
        self.targets = device.zeros(batch, TARGET_COLUMNS)
        self.losses, self.cameras = device.zeros(batch), device.zeros(batch, dtype=np.int32)
        return device.bind(
            draw_ray, grid.box, cameras, self._tiles, uniforms, images.colours, images.depths,
            images.ignored.view(torch.uint8), self._backgrounds, self._alpha_trust,
            np.float32(1 / self._cell_size), self._queue, self._importance_weights, self._cursor,
            self.rays, self.targets, self.cameras,
        )  # fmt: skip

    def advance(self) -> None:
        """Ends a step whose `losses` have been filled."""
        self._history.index_put_((self._cursor[:1],), self.losses)
        self._cursor += 1

    def plan_round(self) -> None:
        """Systematic sampling: every step gets an even share of the whole scene."""
        (steps, batch), outvoting = self._queue.shape, self._images.outvoting
        if self._rounds == _CLEARING_ROUNDS:
            self._alpha_trust.copy_(self._images.alpha_trust(at_first=False))
        if self._drawn is not None:
            memory = self._config.error_memory
            losses = self._history[self._order].T.reshape(-1)
            self._errors.mul_(memory).index_add_(0, self._drawn, losses).div_(self._visits + memory)
            if self._rounds in _JUDGED_ROUNDS and outvoting.is_open:
                weights = self._importance_weights[self._order].T.reshape(-1)
                outvoting.judge(self._live_cameras()[self._drawn], losses, weights)
        priority = (self._errors + self._config.error_floor).sqrt_()
        if outvoting.outvoted:
            priority *= outvoting.are_heeded(self._live_cameras())
        ends = priority.cumsum(0, dtype=torch.float64)
        ends = ends.mul_(steps * batch / ends[-1]).add_(self._random.uniform(0.001, 0.999)).int()
        self._visits = ends.diff(prepend=ends.new_zeros(1))
        self._drawn = drawn = torch.repeat_interleave(self._visits, output_size=steps * batch)
        self._turns += self._visits
        turn = (self._turns - ends).index_select(0, drawn)
        turn += torch.arange(len(drawn), dtype=turn.dtype, device=turn.device)
        entries = self._live.index_select(0, drawn) * TILE_PIXELS
        entries += turn * _PIXEL_STRIDE & TILE_PIXELS - 1
        importance_weights = priority.index_select(0, drawn).reciprocal_()
        self._order = torch.from_numpy(self._random.permutation(steps)).to(drawn.device)
        self._queue[self._order] = entries.view(batch, steps).T
        self._importance_weights[self._order] = (
            importance_weights.div_(importance_weights.mean()).view(batch, steps).T
        )
        self._cursor[0] = 0
        self._rounds += 1

    def _live_cameras(self) -> Tensor:
        return self._images.places[self._live, 0]
