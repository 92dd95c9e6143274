import numpy as np
import pytest
import torch
from nerflab.backend.compute.jit import BRICK
from nerflab.backend.compute.launch import Device
from nerflab.backend.methods.fast.device_check import random_grid
from nerflab.backend.methods.fast.grid import SparseGrid
from nerflab.backend.methods.fast.kernels import layout as at
from nerflab.backend.training.hull.grid_placement import Placement
from scipy.ndimage import distance_transform_cdt

CPU = Device(threads=2)


def vertices(grid, table, side):
    """The row and the position in the scene of each entry that has a row."""
    steps = torch.ones(side, side, side).nonzero().flip(1) / (side - 1)
    positions = (grid.places[:, None] + steps) * BRICK * grid.placement.cell_size
    return table[table > 0].long(), positions[table > 0]


@pytest.mark.parametrize("seed", range(4))
def test_each_vertex_has_one_row_and_empty_bricks_know_their_clearance(seed):
    grid = random_grid(CPU, seed)
    for table, side in ((grid.arrays.fine_rows, at.BRICK_SIDE), (grid.arrays.coarse_rows, 2)):
        rows, positions = vertices(grid, table, side)
        pairs = torch.cat([rows[:, None], positions], dim=1).unique(dim=0)
        assert len(pairs) == len(rows.unique()) == len(positions.unique(dim=0)) == rows.max()
    empty = grid.arrays.bricks.numpy() < 0
    clearance = distance_transform_cdt(empty, metric="chessboard")
    np.testing.assert_array_equal(-grid.arrays.bricks.numpy()[empty], clearance[empty])


@pytest.mark.parametrize("zoom", [1.0, 1.25, 1.7, 2.0])
def test_resampling_keeps_a_linear_field_and_the_volume(zoom):
    placement = Placement(np.zeros(3), 1.0, (5, 5, 5))
    old = SparseGrid.from_dense(CPU, placement, torch.ones(20, 20, 20, dtype=torch.bool))
    grad = torch.tensor([0.1, -0.2, 0.3])

    def levels(grid):
        yield grid.arrays.fine, *vertices(grid, grid.arrays.fine_rows, at.BRICK_SIDE)
        yield grid.arrays.coarse, *vertices(grid, grid.arrays.coarse_rows, 2)

    for values, rows, positions in levels(old):
        values[rows] = (positions @ grad)[:, None]
    inner = ((old.places > 0) & (old.places < 4)).all(dim=1)
    new = old.resampled(old.active & inner[:, None, None, None], zoom)
    assert new.active.sum() / zoom**3 == pytest.approx(12**3, rel=0.15)
    new.arrays.fine[:, 0] += np.log(zoom)
    for values, rows, positions in levels(new):
        expected = (positions @ grad)[:, None].expand(-1, values.shape[1])
        torch.testing.assert_close(values[rows], expected, atol=1e-4, rtol=0)


def test_refining_does_not_thin_a_faint_density_out_of_reach():
    old = random_grid(CPU, seed=0)
    for before, after in ((-3.2, -3.2), (-2.5, -2.8), (1.0, 1 - np.log(2))):
        old.arrays.fine[:, 0] = before
        new = old.resampled(old.active, zoom=2, faint=-2.8)
        assert new.arrays.fine[:, 0].median().item() == pytest.approx(after, abs=1e-5)
