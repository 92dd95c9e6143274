from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nerflab.backend.core.camera import look_at
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.methods.lightfield.rig import find_rig
from nerflab.synthetic import rigs
from scipy.spatial.transform import Rotation

LENS = rigs.pinhole((40, 30), 0.7)


def cameras_at(poses):
    return [replace(LENS, camera_to_world=pose) for pose in poses]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(2, 300), st.integers(0, 999), st.sampled_from([1e-3, 1.0, 1e4]))
def test_the_exported_grid_is_found_at_any_count_pose_scale_and_order(count, seed, radius):
    rng, middle = np.random.default_rng(seed), np.eye(4)
    middle[:3, :3] = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    middle[:3, 3] = 100 * radius * rng.normal(size=3)
    poses, order = rigs.grid({"train": count}, middle, radius, 0)["train"], rng.permutation(count)
    rig = find_rig(cameras_at(np.array(poses)[order]), "lightfield")
    rows, columns = np.divmod(order, np.ceil(np.sqrt(count)))
    np.testing.assert_array_equal(rig.cells, np.stack([columns, rows], axis=1))
    np.testing.assert_allclose(rig.normal, -middle[:3, 2], atol=1e-9)
    np.testing.assert_allclose(
        rig.origin + rig.cells @ rig.steps, rig.positions, atol=1e-9 * radius
    )


@pytest.mark.parametrize(("rows", "columns"), [(17, 17), (4, 9), (1, 8), (6, 1)])
def test_a_gantry_with_converging_cameras_play_and_gaps_is_found(rows, columns):
    rng = np.random.default_rng(rows)
    cells = np.indices((rows, columns)).reshape(2, -1).T[:, ::-1]
    cells = np.delete(cells, np.s_[2::8], axis=0)
    positions = np.insert(cells * [0.1, -0.25], 1, 0, axis=1) + rng.normal(
        0, 0.003, (len(cells), 3)
    )
    target = positions.mean(axis=0) + np.array([0, 9, 0])
    rig = find_rig(cameras_at([look_at(each, target) for each in positions]), "lightfield")
    np.testing.assert_array_equal(rig.cells, cells)
    assert rig.normal[1] > 0.999


@pytest.mark.parametrize("side", [2, 3, 4, 7, 8, 9, 16, 17])
def test_a_square_rig_is_found_with_every_eighth_view_held_out(studio, side):
    kept = np.flatnonzero(np.arange(side * side) % 8)
    cells = np.stack([kept % side, kept // side], axis=1)
    rig = find_rig([studio.camera(*cell) for cell in cells], "lightfield")
    np.testing.assert_array_equal(rig.cells, cells - cells.min(axis=0))


@pytest.mark.parametrize("count", [0, 1, 3, 4, 9, 100])
@pytest.mark.parametrize("ring", [False, True])
def test_rigs_around_the_subject_are_told_which_rig_is_needed(count, ring):
    counts, band = {"train": max(count, 1), "val": 0, "test": 0}, np.radians([5, 80])
    spread = (
        rigs.path_directions(counts, band, 0, True)
        if ring
        else rigs.spread_directions(counts, band, 0)
    )
    cameras = cameras_at(rigs.facing(np.zeros(3), 4.0, spread)["train"])[:count]
    with pytest.raises(NerfLabError, match=r"^layers needs a planar rig.*--rig grid"):
        find_rig(cameras, "layers")


def test_each_other_fault_is_named(studio):
    grid, scattered = studio.grid(), np.random.default_rng(0).uniform(0, 1, (25, 2)) * 0.8
    for cameras, cause in [
        ([*grid, grid[3]], "same place"),
        ([*grid[1:], grid[0].resized(8, 6)], "differ in size"),
        ([replace(camera, orthographic=True) for camera in grid], "orthographic"),
        ([studio.camera(i % 5 + x, i // 5 + y) for i, (x, y) in enumerate(scattered)], "evenly"),
        ([*grid[1:], studio.camera(0, 0, forward=0.3)], "evenly"),
    ]:
        with pytest.raises(NerfLabError, match=cause):
            find_rig(cameras, "lightfield")
