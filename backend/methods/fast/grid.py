"""The sparse two-level grid: which cells exist, and where their rows are."""

from __future__ import annotations

import itertools
import math

import numpy as np
import torch
from torch import Tensor

from ...compute.contraction import HORIZON
from ...compute.jit import BRICK, f32
from ...compute.launch import Device
from ...core.camera import Floats
from ...training.hull.grid_placement import Placement
from .kernels import layout
from .kernels.layout import BRICK_SIDE, COARSE_WIDTH, FINE_WIDTH, LINE, Grid
from .kernels.resampling import inherit_cells, inherit_values

_MAX_CLEARANCE_BRICKS = 10
_BOX_INSET_CELLS = 0.01  # keeps rounding from carrying a sample out of the grid
_KEYS_AT_ONCE = 2**20  # indexing widens them to 64 bits, which would set the peak memory
_CORNERS = list(itertools.product((0, 1), repeat=3))  # z, y, x


class SparseGrid:
    def __init__(
        self, device: Device, placement: Placement, places: Tensor, active: Tensor
    ) -> None:
        """`places` (N, 3) lists bricks as x, y, z; `active` (N, BRICK, BRICK, BRICK) their cells.

        All values start at zero.
        """
        self.device, self.placement = device, placement
        used = active.flatten(1).any(dim=1).nonzero()[:, 0]
        order = _memory_keys(places[used], placement.bricks)[0].argsort()
        self.places, active = places[used[order]].int(), active[used[order]]

        bricks = device.zeros(*placement.bricks, dtype=np.int32)
        occupied = torch.zeros_like(bricks, dtype=torch.uint8)
        where = self.places.flip(1).unbind(dim=1)
        occupied[where] = 1
        bricks -= clearance(occupied)
        bricks[where] = torch.arange(len(used), dtype=torch.int32, device=device.place)
        coarse_rows = _number_coarse_vertices(self.places, placement.bricks)
        fine_rows = _number_fine_vertices(coarse_rows, active)
        self.arrays = Grid(
            bricks=bricks,
            cells=device.copy(active.flatten(1), np.uint8),
            fine_rows=device.copy(fine_rows, np.int32),
            coarse_rows=device.copy(coarse_rows, np.int32),
            fine=self._blank_rows(fine_rows, FINE_WIDTH),
            coarse=self._blank_rows(coarse_rows, COARSE_WIDTH),
            core=placement.kernel_core(),
        )
        extent = self.places if len(used) else torch.zeros(1, 3, device=device.place)
        low, high = extent.amin(dim=0) * BRICK, (extent.amax(dim=0) + 1) * BRICK
        self.box = torch.stack([low + _BOX_INSET_CELLS, high - _BOX_INSET_CELLS]).float()
        self.frustum = placement.kernel_frustum(self.box)
        if placement.is_open:
            near = placement.to_cells(self.bounds)
            self.box.copy_(
                torch.from_numpy(near.mean(axis=0) + (near - near.mean(axis=0)) * HORIZON)
            )

    @classmethod
    def from_dense(cls, device: Device, placement: Placement, active: Tensor) -> SparseGrid:
        """`active` has one entry per cell, indexed by z, y and x."""
        places = torch.ones(placement.bricks, device=device.place).nonzero().flip(1)
        return cls(device, placement, places, _by_brick(active, places))

    def set_density(self, dense: Tensor, log_density: float) -> None:
        """At the corners of the cells marked in `dense`, which is indexed by z, y and x."""
        corners = _corners_of(_by_brick(dense, self.places))
        self.arrays.fine[self.arrays.fine_rows[corners], 0] = log_density

    @property
    def reach(self) -> Floats:
        """The box in the scene where rays are sampled."""
        return self.placement.to_scene(self.box.cpu().numpy().astype(float))

    @property
    def bounds(self) -> Floats:
        """The box in the scene that has full resolution."""
        placement = self.placement
        if placement.frustum:
            return placement.frustum.bounds
        return placement.to_scene(placement.cores(1)) if placement.contracted else self.reach

    @property
    def active(self) -> Tensor:
        return self.arrays.cells.view(-1, BRICK, BRICK, BRICK) != layout.EMPTY

    def most_at_corners(self, per_row: Tensor) -> Tensor:
        """For each cell, the largest of a fine row's quantity at its eight corners."""
        most = per_row.index_select(0, self.arrays.fine_rows.view(-1))
        most = most.view(-1, BRICK_SIDE, BRICK_SIDE, BRICK_SIDE)
        for axis in (1, 2, 3):
            most = torch.maximum(most.narrow(axis, 0, BRICK), most.narrow(axis, 1, BRICK))
        return most

    def dilated(self, cells: Tensor) -> Tensor:
        """`cells` and every cell that shares a corner with one of them."""
        marked = _marks(self.arrays.fine_rows * _corners_of(cells), len(self.arrays.fine))
        return self.most_at_corners(marked).bool()

    def resampled(self, keep: Tensor, zoom: float = 1.0, faint: float = -math.inf) -> SparseGrid:
        """The same field on the cells in `keep`, with cells that are `zoom` times smaller.

        Density is per cell edge, so it falls, but not past `faint`: a wire that was only a haze
        in large cells would drop below what is sampled, and never come back.
        """
        device, placement = self.device, self.placement.zoomed(zoom)
        shrink = np.float32(1 / zoom)
        if zoom == 1:
            places, active = self.places, keep & self.active
        else:
            near = self.arrays.bricks >= -1
            for axis, count in enumerate(placement.bricks):
                centres = (torch.arange(count, device=device.place) + 0.5) / zoom
                near = near.index_select(axis, centres.long().clamp(max=near.shape[axis] - 1))
            places = near.nonzero().flip(1).int().contiguous()
            kept = self.arrays._replace(cells=(keep & self.active).flatten(1).byte())
            cells = device.zeros(len(places), BRICK**3, dtype=np.uint8)
            device.run(inherit_cells, len(places), kept, places, shrink, cells)
            active = cells.view(torch.bool).view(-1, BRICK, BRICK, BRICK)
        new = SparseGrid(device, placement, places, active)
        device.run(inherit_values, len(new.places), self.arrays, new.places, shrink, new.arrays)
        density = new.arrays.fine[:, 0]
        density -= (density - faint).clamp_(0, math.log(zoom))
        return new

    def grown(self, cells: Tensor, log_density: float) -> SparseGrid:
        """The same field, with any of `cells` (N, 3: x, y, z) that it lacks and those around."""
        device, shape = self.device, self.places.new_tensor(self.placement.bricks[::-1]) * BRICK
        cells = cells[((cells >= 1) & (cells < shape - 1)).all(dim=1)]
        bricks = self.arrays.bricks[(cells // BRICK).flip(1).unbind(dim=1)]
        present = self.active[(bricks.clamp(min=0), *(cells % BRICK).flip(1).unbind(dim=1))]
        around = torch.ones(3, 3, 3, device=device.place).nonzero() - 1
        cells = (cells[(bricks < 0) | ~present, None] + around).reshape(-1, 3)
        places = torch.cat([self.places, cells // BRICK])
        keys, slots = _memory_keys(places, self.placement.bricks)[0].unique(return_inverse=True)
        distinct = places.new_zeros(len(keys), 3).index_copy_(0, slots, places)
        active = self.active.new_zeros(len(keys), BRICK, BRICK, BRICK)
        active[slots[: len(self.places)]] = self.active
        active[(slots[len(self.places) :], *(cells % BRICK).flip(1).unbind(dim=1))] = True
        new = SparseGrid(device, self.placement, distinct, active)
        new.arrays.fine[:, 0] = log_density
        device.run(inherit_values, len(new.places), self.arrays, new.places, f32(1), new.arrays)
        return new

    def _blank_rows(self, rows: Tensor, width: int) -> Tensor:
        count, per_line = int(rows.max()) + 1 if len(rows) else 1, LINE // width
        return self.device.zeros(math.ceil(count / per_line) * per_line, width)


def _by_brick(dense: Tensor, places: Tensor) -> Tensor:
    z, y, x = (size // BRICK for size in dense.shape)
    blocks = dense.view(z, BRICK, y, BRICK, x, BRICK).permute(0, 2, 4, 1, 3, 5)
    return blocks[places[:, 2], places[:, 1], places[:, 0]]


def clearance(occupied: Tensor) -> Tensor:
    """Each place's chessboard distance to an occupied one, up to a limit."""
    distance, near = torch.full_like(occupied, _MAX_CLEARANCE_BRICKS), occupied
    for _ in range(_MAX_CLEARANCE_BRICKS):
        distance -= near
        for axis, size in enumerate(near.shape):
            near, before = near.clone(), near
            near.narrow(axis, 0, size - 1).bitwise_or_(before.narrow(axis, 1, size - 1))
            near.narrow(axis, 1, size - 1).bitwise_or_(before.narrow(axis, 0, size - 1))
    return distance


def _corners_of(cells: Tensor) -> Tensor:
    """(N, BRICK_SIDE^3): which of each brick's vertices belong to one of `cells`."""
    corners = cells.new_zeros(len(cells), BRICK_SIDE, BRICK_SIDE, BRICK_SIDE)
    for z, y, x in _CORNERS:
        corners[:, z : z + BRICK, y : y + BRICK, x : x + BRICK] |= cells
    return corners.flatten(1)


def _marks(keys: Tensor, key_count: int) -> Tensor:
    """1 for each key that occurs, apart from key 0."""
    marks = torch.zeros(key_count, dtype=torch.uint8, device=keys.device)
    for some in keys.view(-1).split(_KEYS_AT_ONCE):
        marks.index_fill_(0, some.long(), 1)
    marks[0] = 0
    return marks


def _ranks(keys: Tensor, key_count: int) -> Tensor:
    """Numbers the distinct keys from 1 in rising order. Key 0 stays 0."""
    return _marks(keys, key_count).int().cumsum_(0).index_select(0, keys.view(-1)).view_as(keys)


def _memory_keys(places: Tensor, bricks: tuple[int, int, int]) -> tuple[Tensor, int]:
    """Sort keys from 1, and a bound on them.

    They rise along every axis, so a cell's first corner has its lowest row and its last the
    highest, and a range of rows is a slab of space that few rays leave.
    """
    layers, rows, columns = (count + 1 for count in bricks)
    x, y, z = places.unbind(dim=-1)
    return (z * rows + y) * columns + x + 1, layers * rows * columns + 1


def _number_coarse_vertices(places: Tensor, bricks: tuple[int, int, int]) -> Tensor:
    return _ranks(*_memory_keys(places[:, None] + places.new_tensor(_CORNERS).flip(1), bricks))


def _number_fine_vertices(coarse_rows: Tensor, active: Tensor) -> Tensor:
    """They are grouped under the coarse vertex at or below them, to stay close in memory."""
    z, y, x = torch.ones((BRICK_SIDE,) * 3, device=active.device).nonzero().unbind(dim=1)
    owner = z // BRICK * 4 + y // BRICK * 2 + x // BRICK
    place = ((z % BRICK * BRICK + y % BRICK) * BRICK + x % BRICK).int()
    keys = (coarse_rows * BRICK**3)[:, owner].add_(place).mul_(_corners_of(active)).contiguous()
    return _ranks(keys, (int(coarse_rows.max()) + 1 if len(keys) else 1) * BRICK**3)
