"""No launch may come near the two seconds after which Windows resets a GPU."""

import numpy as np
import pytest
import torch
from nerflab.backend.compute import workload
from nerflab.backend.compute.jit import BRICK
from nerflab.backend.compute.launch import Device
from nerflab.backend.core.camera import Camera
from nerflab.backend.methods.fast.config import Config
from nerflab.backend.methods.fast.device_check import random_rays, trace
from nerflab.backend.methods.fast.field import Marching
from nerflab.backend.methods.fast.grid import SparseGrid
from nerflab.backend.methods.fast.kernels import backpropagation
from nerflab.backend.methods.fast.kernels import layout as at
from nerflab.backend.methods.fast.kernels.marching import march
from nerflab.backend.methods.fast.kernels.pose_gradients import pose_backward
from nerflab.backend.methods.splat.kernels import rasterising as splatting
from nerflab.backend.methods.warping.kernels import rasterising
from nerflab.backend.methods.warping.kernels.rasterising import draw_quad
from nerflab.backend.methods.warping.surfaces import Target
from nerflab.backend.training.hull.grid_placement import Placement
from nerflab.backend.training.hull.kernels import count_visible_views

SLOW_CARD_ACCESSES = workload.SLOW_CARD_MULTIPROCESSORS * workload.ACCESSES_PER_MULTIPROCESSOR


class Counted(np.ndarray):
    """Counts every read and write of a number or of a vector."""

    count = 0

    def __getitem__(self, key):
        Counted.count += 1
        found = self.view(np.ndarray)[key]
        # `lanes` slices out vectors, which live in registers. A row is still in memory.
        is_row = isinstance(found, np.ndarray) and not isinstance(key, slice)
        return found.view(Counted) if is_row else found

    def __setitem__(self, key, value):
        Counted.count += 1
        self.view(np.ndarray)[key] = value


def counted(value):
    if isinstance(value, tuple):
        items = [counted(item) for item in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return value.copy().view(Counted) if isinstance(value, np.ndarray) else value


@pytest.fixture
def accesses(monkeypatch, kernel_calls):
    """A function that runs items of a kernel as Python, and counts each one's accesses.

    `kernel_calls` compiles them first, which the patches would prevent.
    """

    def add_scalars(array, offset, vector):
        Counted.count += len(vector)

    for module in (backpropagation, splatting):
        monkeypatch.setattr(module, "accumulate", add_scalars)
    monkeypatch.setattr(
        rasterising, "raise_to", lambda array, offset, _: add_scalars(array, offset, [0])
    )

    def count(kernel, items, arguments):
        arguments, counts = counted(arguments), []
        for item in items:
            Counted.count = 0
            with np.errstate(all="ignore"):
                kernel(item, *arguments)
            counts.append(Counted.count)
        return counts

    return count


def declared(kernel, arguments):
    return workload.ITEM_ACCESSES[kernel](*arguments)


def test_no_item_does_more_than_its_kernel_declares(kernel_calls, accesses):
    for kernel, calls in kernel_calls.items():
        most = 0
        for items, arguments in calls[-2:]:
            counts = accesses(kernel, items[:: len(items) // 40 + 1], arguments)
            most = max([most, *(count / declared(kernel, arguments) for count in counts)])
        assert 0 < most <= 1, kernel.__name__


@pytest.mark.parametrize("contracted", [False, True])
@pytest.mark.parametrize("above_faintest", [-1, 0.01])
def test_the_longest_rays_stay_within_what_is_declared(
    recording_device, accesses, contracted, above_faintest
):
    """A full grid, of a fog that is just too thin to be sampled, or just thick enough."""
    device, config = recording_device(), Config().for_whole_scenes()
    placement = Placement.around(np.array([[0, 0, 0], [400, 8, 8.0]]), 1.0, contracted)
    full = torch.ones([BRICK * count for count in placement.bricks], dtype=torch.bool)
    grid = SparseGrid.from_dense(device, placement, full)
    grid.arrays.fine[:, 0] = config.faintest + above_faintest
    rays = random_rays(grid, 1, seed=0)
    low, high = grid.box[:, 0]
    middle = grid.box.mean(dim=0)
    rays[0, : at.LENGTH + 1] = torch.tensor([low, middle[1], middle[2], 1, 0, 0, high - low])
    uniforms = Marching(config.step, config.faintest, config.opaque).uniforms(device)
    uniforms[at.REGULARISER_REACH] = config.regulariser_reach
    trace(grid, rays, uniforms, torch.ones(1, at.FEATURES))
    calls = {kernel: arguments for kernel, [(_, arguments)] in device.calls.items()}
    arrays, rays, _, traces, grads, *_ = calls[backpropagation.backpropagate]
    calls[pose_backward] = arrays, rays, traces, grads, np.zeros((1, at.CORRECTIONS), np.float32)
    shares = {k: accesses(k, [0], each)[0] / declared(k, each) for k, each in calls.items()}
    assert 0.4 < max(shares.values()) <= 1


def test_a_quad_that_fills_the_frame_is_drawn_in_bands(recording_device, accesses):
    camera = Camera(40, 30, 30.0, 30.0, 20.0, 15.0, np.eye(4))
    quad = torch.tensor([[[-9.0, -9, -2], [9, -9, -3], [-9, 9, -2], [9, 9, -3]]])
    banded = recording_device()
    banded.pixels_per_item = 170
    targets = [Target(device, camera, np.zeros(3)) for device in (banded, Device())]
    for target in targets:
        target.draw(quad)
    assert targets[0].surface.min() > 0 and torch.equal(targets[0].surface, targets[1].surface)
    counts = [accesses(draw_quad, *call)[0] for call in banded.calls[draw_quad]]
    assert len(counts) == 8 and max(counts) < 5 * banded.pixels_per_item


def test_a_slow_card_gets_every_item_once_in_short_launches(kernel_calls, monkeypatch):
    pytest.importorskip("numba_cuda")
    from nerflab.backend.compute import cuda

    monkeypatch.setattr(cuda, "SIMULATED", True)
    device, launches = cuda.CudaDevice(), []
    device.launch_once = lambda kernel, start, stop, arrays: launches.append((start, stop))
    cases = [(kernel, calls[0][1]) for kernel, calls in kernel_calls.items()]
    grid, *rest = kernel_calls[march][0][1]
    cases.append((march, (grid._replace(bricks=np.broadcast_to(0, (320,) * 3)), *rest)))
    *before, _, coverage, view_counts = kernel_calls[count_visible_views][0][1]
    cases.append((count_visible_views, (*before, np.zeros((1024, 24)), coverage, view_counts)))
    for kernel, arguments in cases:
        launches.clear()
        device.bind(kernel, *arguments)(5, 128_000_000)  # the largest image that is read
        starts, stops = zip(*launches, strict=True)
        assert starts == (5, *stops[:-1]) and stops[-1] == 128_000_000
        longest = max(stop - start for start, stop in launches)
        assert longest * declared(kernel, arguments) <= SLOW_CARD_ACCESSES
    # At 32 bytes an access and a GTX 1650's 128 GB/s.
    assert SLOW_CARD_ACCESSES * 32 / 128e9 < 2 / 10
