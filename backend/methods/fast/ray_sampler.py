"""Chooses training rays, more of them where the error is high."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...compute.jit import TILE, TILE_PIXELS
from ...compute.launch import Device, Launch
from ...compute.workload import even_ranges
from ...core.errors import NerfLabError
from ...training.training_images import TrainingImages
from .config import Config
from .grid import SparseGrid
from .kernels.layout import RAY_COLUMNS, TARGET_COLUMNS, Tiles
from .kernels.rays import draw_ray, probe_tile

_PIXEL_STRIDE = 7  # visits all of a tile's pixels in turn, each far from the last
_COLUMN_STRIDE = 7  # likewise for the steps of a round
_FIRST_ERROR_COVERED, _FIRST_ERROR_CLEAR = 3e-2, 3e-4
_CLEARING_ROUNDS = 3
_JUDGED_ROUNDS = range(2, 9)  # late enough for a likeness, and before a wrong view is painted in


class _Shard:
    """One thread's part of a round: a range of the live tiles, and the draws that fall on them."""

    draws: slice
    priority: Tensor
    cumulative: Tensor
    heeded: Tensor  # how many tiles may be drawn
    visits: Tensor

    def __init__(self, tiles: slice) -> None:
        self.tiles = tiles
        self.drawn: Any = None  # each draw's tile, counted from the shard's first


class RaySampler:
    """Plans a round of steps at a time, so that a step needs nothing from the host.

    A tile is drawn in proportion to a power of its error. Its rays count for less, though not by
    as much, so the loss leans towards the parts that are hard to learn.
    """

    def __init__(self, device: Device, images: TrainingImages, seed: int, config: Config) -> None:
        self._device, self._images, self.config = device, images, config
        self.round_steps = config.round_steps
        self._random = np.random.default_rng(seed)
        self._tiles = Tiles(images.places, device.zeros(len(images.places)))
        self._live = torch.arange(len(images.places), dtype=torch.int32, device=device.place)
        self._errors = torch.where(images.covered, _FIRST_ERROR_COVERED, _FIRST_ERROR_CLEAR)
        self._turns = self._live * 40503 >> 7
        self._cell_size, self._rounds = 1.0, 0
        self._backgrounds = images.backgrounds().to(device.place)
        self._alpha_trust = images.alpha_trust().to(device.place)
        self.depths = images.depths  # which a prior may stand in for
        self._cursor = device.zeros(2, dtype=np.int32)
        self._cursor[1] = int(self._random.integers(2**30))

    def aim_at(self, grid: SparseGrid, cameras: Tensor, uniforms: Tensor, batch: int) -> Launch:
        """Drops the tiles that miss `grid`. Returns the launch that fills `rays` and `targets`."""
        device, images = self._device, self._images
        if not grid.placement.is_open:  # where every ray meets something
            self._drop_misses(grid, cameras)
        self._cell_size = grid.placement.cell_size
        self._queue = device.zeros(batch, self.round_steps, dtype=np.int32)
        self._importance_weights = device.zeros(batch, self.round_steps)
        self._history = device.zeros(batch, self.round_steps)
        ranges = even_ranges(len(self._live), min(device.threads, len(self._live)))
        self._shards = [_Shard(slice(*each)) for each in ranges]
        self.rays = device.zeros(batch, RAY_COLUMNS)
        self.targets = device.zeros(batch, TARGET_COLUMNS)
        self.losses, self.cameras = device.zeros(batch), device.zeros(batch, dtype=np.int32)
        return device.bind(
            draw_ray, grid.box, grid.frustum, cameras, self._tiles, uniforms, images.colours,
            self.depths, images.normals, images.ignored.view(torch.uint8), self._backgrounds,
            self._alpha_trust, np.float32(1 / self._cell_size), self._queue,
            self._importance_weights, self._cursor, self.rays, self.targets, self.cameras,
        )  # fmt: skip

    def advance(self) -> None:
        """Ends a step whose `losses` have been filled."""
        self._history.T.index_put_((self._cursor[:1],), self.losses)
        self._cursor += 1
        self._cursor[:1].add_(_COLUMN_STRIDE - 1).remainder_(self.round_steps)

    def plan_round(self) -> None:
        """Systematic sampling: every step gets an even share of the whole scene."""
        shards, count = self._shards, self._queue.numel()
        if self._rounds == _CLEARING_ROUNDS:
            self._alpha_trust.copy_(self._images.alpha_trust(at_first=False))
        if self._rounds in _JUDGED_ROUNDS and self._images.outvoting.is_open:
            self._judge_views()
        self._device.together([partial(self._weigh, shard) for shard in shards])
        totals = torch.stack([shard.cumulative[-1] for shard in shards]).cumsum(0)
        scale, jitter = count / totals[-1], self._random.uniform(0.001, 0.999)
        starts = [totals.new_zeros(()), *totals[:-1]]
        edges = [0, *(int(start * scale + jitter) for start in starts[1:]), count]
        mean = totals[-1] / torch.stack([shard.heeded for shard in shards]).sum()
        self._device.together([
            partial(self._draw, shard, slice(*draws), start, scale, jitter, mean)
            for shard, draws, start in zip(shards, pairwise(edges), starts, strict=True)
        ])  # fmt: skip
        self._rounds += 1

    def _drop_misses(self, grid: SparseGrid, cameras: Tensor) -> None:
        starts = self._tiles.starts[self._live] * (self._cell_size / grid.placement.cell_size)
        probed = Tiles(self._images.places.index_select(0, self._live), starts)
        keys = torch.zeros_like(self._live)
        self._device.run(
            probe_tile, len(starts), grid.arrays, grid.box, cameras, probed, keys, np.float32(TILE)
        )
        self._tiles.starts[self._live] = starts
        hit = (starts >= 0).nonzero()[:, 0]
        if not len(hit):
            raise NerfLabError("No training image shows the model. Check that this is its dataset.")
        # In this order, a step's rays sweep through space, and find each other's rows in the cache.
        hit = hit[keys[hit].argsort(stable=True)]
        self._live, self._errors, self._turns = self._live[hit], self._errors[hit], self._turns[hit]

    def _judge_views(self) -> None:
        if self._shards[0].drawn is not None:
            drawn = torch.cat([each.drawn + each.tiles.start for each in self._shards])
            losses, weights = self._history.view(-1), self._importance_weights.view(-1)
            self._images.outvoting.judge(self._cameras_of(drawn), losses, weights)

    def _weigh(self, shard: _Shard) -> None:
        """Takes in the last round's losses."""
        errors, memory = self._errors[shard.tiles], self.config.error_memory
        if shard.drawn is not None:
            errors.mul_(memory).index_add_(0, shard.drawn, self._history.view(-1)[shard.draws])
            errors /= shard.visits + memory
        shard.priority = (errors + self.config.error_floor).pow_(self.config.error_power)
        if self._images.outvoting.outvoted:
            shard.priority *= self._images.outvoting.are_heeded(self._cameras_of(shard.tiles))
        shard.heeded = shard.priority.count_nonzero()
        shard.cumulative = shard.priority.cumsum(0, dtype=torch.float64)

    def _draw(
        self, shard: _Shard, draws: slice, start: Tensor, scale: Tensor, jitter: float, mean: Tensor
    ) -> None:
        ends = shard.cumulative.add_(start).mul_(scale).add_(jitter).int()
        shard.draws, shard.visits = draws, ends.diff(prepend=ends.new_full((1,), draws.start))
        drawn = torch.repeat_interleave(shard.visits, output_size=draws.stop - draws.start)
        turn = (self._turns[shard.tiles].add_(shard.visits) - ends).index_select(0, drawn)
        turn += torch.arange(draws.start, draws.stop, dtype=turn.dtype, device=turn.device)
        entries = self._live[shard.tiles].index_select(0, drawn) * TILE_PIXELS
        self._queue.view(-1)[draws] = entries + (turn * _PIXEL_STRIDE & TILE_PIXELS - 1)
        power = self.config.unbias_power if self._rounds >= _CLEARING_ROUNDS else 1.0
        rarity = mean / shard.priority.index_select(0, drawn)
        self._importance_weights.view(-1)[draws] = rarity.pow_(power)
        shard.drawn = drawn

    def _cameras_of(self, live: Tensor | slice) -> Tensor:
        return self._images.places[self._live[live], 0]
