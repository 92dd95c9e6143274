"""Paints frames of a grid: casts rays tile by tile, marches them and decodes them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from ...compute.cameras import CAMERA_COLUMNS
from ...compute.gpu_memory import fitting
from ...compute.jit import TILE, TILE_PIXELS
from ...compute.launch import Device
from ...core.camera import Camera, Floats
from ...training.training_images import tile_places
from .decoder import Decoder
from .grid import SparseGrid
from .kernels import layout as at
from .kernels.layout import Tiles, Traces
from .kernels.marching import march
from .kernels.rays import cast_pixel, probe_tile
from .kernels.shading import encode, write_pixel
from .surroundings import Surroundings

_Painter = Callable[[Iterator[Tensor]], None]
_RAY_BYTES, _MEMORY_SHARE = 2200, 0.4  # of the rays that are in flight at once
_FEWEST_TILES, _GROUP_SIDE = 64, 4 * TILE


def blank_traces(device: Device, rays: int, capacity: int = 0) -> Traces:
    return Traces(
        features=device.zeros(rays, at.FEATURES),
        surface=device.zeros(rays),
        spread=device.zeros(rays),
        samples=device.zeros(rays, capacity, at.SAMPLE_COLUMNS),
        counts=device.zeros(rays, dtype=np.int32),
        spans=device.zeros(rays, 4, dtype=np.int32),
    )


class FrameRenderer:
    """The buffers and bound kernels for frames of one size."""

    def __init__(
        self,
        grid: SparseGrid,
        surroundings: Surroundings,
        weights: Tensor,
        hidden: int,
        uniforms: Tensor,
        backdrop: Tensor,
        camera: Camera,
    ) -> None:
        device = grid.device
        self.size = camera.width, camera.height
        self._device, self._placement = device, grid.placement
        places = torch.from_numpy(tile_places(camera)).to(device.place)
        self._tiles = Tiles(places, device.zeros(len(places)))
        self._box, self._cameras = device.zeros(2, 3), device.zeros(1, CAMERA_COLUMNS)
        self._images = [device.zeros(camera.height, camera.width, *n) for n in ((4,), (), ())]
        self._weights = weights.to(device.decoder_dtype)
        self._least_opacity, self._backdrop = device.zeros(1), backdrop.to(device.place)
        # Most of the way to the subject is found for many tiles at once.
        corners = places[(places % _GROUP_SIDE == 0).all(dim=1)]
        _, column, row = (places // _GROUP_SIDE).unbind(dim=1)
        parents = row * math.ceil(camera.width / _GROUP_SIDE) + column
        groups, keys = Tiles(corners, device.zeros(len(corners))), torch.zeros_like(parents)
        probe_groups, probe = (
            device.bind(
                probe_tile, grid.arrays, self._box, self._cameras, each, keys, np.float32(side)
            )
            for each, side in ((groups, _GROUP_SIDE), (self._tiles, TILE))
        )
        clears = [buffer.zero_ for buffer in (*self._images, groups.starts)]
        starts = self._tiles.starts  # through `self`, it would keep a frame's memory alive

        def begin() -> None:
            device.together(clears)
            if not grid.placement.is_open:  # where every ray meets something
                device.spread(probe_groups, len(corners))
                torch.index_select(groups.starts, 0, parents, out=starts)
                device.spread(probe, len(places))

        self._begin = device.repeatable(begin)
        most = min(device.render_tiles, len(places))
        self._batch_tiles = fitting(
            device.place, _MEMORY_SHARE, _RAY_BYTES * TILE_PIXELS, most, _FEWEST_TILES
        )
        self._painters = [
            self._painter(grid, surroundings, hidden, uniforms) for _ in range(device.threads)
        ]

    def _painter(
        self, grid: SparseGrid, surroundings: Surroundings, hidden: int, uniforms: Tensor
    ) -> _Painter:
        device = self._device
        chosen = device.zeros(self._batch_tiles, dtype=np.int32)
        count = len(chosen) * TILE_PIXELS
        rays, traces = device.zeros(count, at.RAY_COLUMNS), blank_traces(device, count)
        inputs, outputs = (device.zeros(count, n) for n in (at.DECODER_INPUTS, at.DECODER_OUTPUTS))
        cell_size = np.float32(self._placement.cell_size)
        before = [
            device.bind(
                cast_pixel,
                self._box,
                grid.frustum,
                self._cameras,
                self._tiles,
                uniforms,
                chosen,
                rays,
            ),
            device.bind(march, grid.arrays, rays, uniforms, traces),
            device.bind(encode, rays, traces, inputs),
            *surroundings.launches(device, grid.placement, rays, inputs),
        ]
        after = device.bind(
            write_pixel,
            self._tiles,
            chosen,
            rays,
            uniforms,
            traces,
            outputs,
            cell_size,
            self._least_opacity,
            self._backdrop,
            *self._images,
        )

        decoder = Decoder(device, self._weights, hidden, count)

        def paint_chosen() -> None:
            for launch in before:
                launch(0, count)
            decoder.forward(inputs, outputs)
            after(0, count)

        repeat = device.repeatable(paint_chosen)

        def paint(batches: Iterator[Tensor]) -> None:
            for batch in batches:
                chosen.fill_(at.NO_TILE)[: len(batch)] = batch
                repeat()

        return paint

    def paint(self, camera: Camera, bounds: Floats, weights: Tensor, solid: bool) -> list[Tensor]:
        """RGBA, depth and uncertainty, which the next call overwrites."""
        device, starts = self._device, self._tiles.starts
        self._box.copy_(torch.from_numpy(self._placement.to_cells(bounds)))
        self._weights.copy_(weights)
        self._least_opacity.fill_(solid)
        self._cameras.copy_(self._placement.camera_table([camera]))
        self._begin()
        if (bounds[1] > bounds[0]).all():
            batches = iter((starts >= 0).nonzero()[:, 0].split(self._batch_tiles))
            device.together([functools.partial(paint, batches) for paint in self._painters])
        return self._images
