"""Every method fits the memory that is free. The card is scaled down, and so is the work."""

import gc
import json
import weakref
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from nerflab import api
from nerflab.backend.compute import gpu_memory
from nerflab.backend.compute.devices import NetworkDevice
from nerflab.backend.compute.launch import Device
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.core.dataset import View
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.core.run import Run
from nerflab.backend.core.settings.train import TrainSettings
from nerflab.backend.imaging.images import read_rgba8, write_depth, write_png
from nerflab.backend.imaging.metrics import on_white, psnr
from nerflab.backend.methods import device_choice
from nerflab.backend.methods.classic.classic_trainer import prepare_classic
from nerflab.backend.methods.device_choice import _checked_gpu, choose_device
from nerflab.backend.methods.fast.config import Config, MemoryBudget
from nerflab.backend.methods.fast.warmup import compile_kernels
from nerflab.backend.methods.lightfield.refocusing import fourier_slices, shift_and_add
from nerflab.backend.methods.registry import open_image_based, open_method
from nerflab.backend.training.hull.grid_placement import Placement
from nerflab.backend.training.hull.visual_hull import Hull
from nerflab.backend.training.interface import Budget, TrainingInputs
from nerflab.backend.training.training_images import TrainingImages, affordable_pixels
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves


class Ledger(TorchDispatchMode):
    """Adds up the live tensors, temporary ones too. Those made for the host count as well."""

    def __init__(self):
        super().__init__()
        self.sizes, self.live, self.peak = {}, 0, 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **(keywords or {}))
        for storage in (t.untyped_storage() for t in tree_leaves(result) if torch.is_tensor(t)):
            self._note(storage, storage.nbytes())
        self.peak = max(self.peak, self.live)
        return result

    def copy_to_host(self, tensor):
        with _disable_current_modes():
            copy = tensor.clone()
        self._note(copy.untyped_storage(), 0)
        return copy

    def _note(self, storage, size):
        if id(storage) not in self.sizes:
            self.sizes[id(storage)] = size
            self.live += size
            weakref.finalize(storage, self._free, id(storage))

    def _free(self, key):
        self.live -= self.sizes.pop(key)


@contextmanager
def card_with(free_bytes):
    """The CPU in a GPU's place: one stream of work, as much at a time, and limited memory."""
    device, ledger = Device(threads=1), Ledger()
    device.render_tiles, device.training_rays = 12288, 2**20
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device_choice, "_cpu", lambda: device)
        patch.setattr(gpu_memory, "free_bytes", lambda place: max(free_bytes - ledger.live, 0))
        patch.setattr(torch.Tensor, "cpu", lambda tensor: ledger.copy_to_host(tensor))
        gc.disable()  # a GPU's allocator cannot wait for the collector either
        try:
            with ledger:
                yield ledger
        finally:
            gc.enable()
    assert 0.3 * free_bytes < ledger.peak <= free_bytes


def enlarged(dataset, factor):
    for path in dataset.glob("*/*.png"):
        write_png(path, read_rgba8(path).repeat(factor, 0).repeat(factor, 1) / 255)
    for path in dataset.glob("*.json"):
        record = json.loads(path.read_text())
        path.write_text(json.dumps({**record, "fl_x": record["fl_x"] * factor}))
    return dataset


def score(method, scene, camera):
    return psnr(on_white(method.render(camera).rgba), on_white(scene.see(camera)[0]))


def test_the_fast_method_trains_and_renders(ball_scene, tmp_path):
    """Uncut, the pixels alone would take 66 MB, the batch 49 MB and a frame's rays 230 MB."""
    scene = ball_scene(sky=True)
    dataset = enlarged(scene.write(tmp_path / "dataset"), 8)
    with Ledger():  # compiling and importing leave cycles that hold their callers' variables
        compile_kernels(Device())
    with card_with(50e6) as ledger:
        found = api.train(dataset, tmp_path / "run", steps=150, device="cpu")["statistics"]
        assert ledger.live < 1e6  # or whatever follows in this process would get less
    assert found["grid_vertices"] > 50_000
    with card_with(50e6):
        field = open_method(Run.open(tmp_path / "run"), "cpu")
        field.render(scene.camera(0, 7, size=600))
        assert score(field, scene, scene.camera(3, 7, size=90)) > 22


def test_the_classic_method_splits_its_batch_and_its_frames(trained_ball, tmp_path):
    """Uncut, the batch of the small networks takes 60 MB."""
    scene, dataset, _ = trained_ball
    with card_with(25e6):
        api.train(dataset, tmp_path / "run", method="classic", steps=3, device="cpu")
    field, camera = open_method(Run.open(tmp_path / "run"), "cpu"), scene.camera(0, 7, size=20)
    expected = field.render(camera).rgba
    with card_with(4e6):
        np.testing.assert_allclose(field.render(camera).rgba, expected, atol=1e-5)


def test_a_split_batch_has_the_whole_batchs_gradient(trained_ball, monkeypatch):
    images = TrainingImages.load(Device(), read_dataset(trained_ball[1]).splits["train"], False)
    # With no random numbers inside a step, the parts see what the whole does.
    monkeypatch.setattr(torch, "rand", lambda *shape, generator: torch.full(shape, 0.5))
    gradients = []
    for free_bytes in (np.inf, 20e6):
        monkeypatch.setattr(gpu_memory, "free_bytes", lambda place, free=free_bytes: free)
        device = NetworkDevice(torch.device("cpu"))
        start = prepare_classic(TrainingInputs(device, images, TrainSettings(device="cpu")))
        trainer = start(Budget(0, steps=1), 0)
        list(trainer.steps())
        gradients.append([each.grad for each in trainer.field.networks.parameters()])
    assert trainer.field.rays_at_once(256, training=True) < 128
    torch.testing.assert_close(*gradients, atol=1e-7, rtol=1e-4)


def test_the_hull_is_the_same_from_groups_of_cameras(trained_ball, monkeypatch):
    images = TrainingImages.load(Device(), read_dataset(trained_ball[1]).splits["train"], True)
    whole = Hull(Device(), images)
    monkeypatch.setattr(gpu_memory, "free_bytes", lambda place: 25e3)  # seven cameras' tables
    grouped = Hull(Device(), images)
    placement = Placement.around(whole.bounds, np.ptp(whole.bounds, axis=0).max() / 30)
    assert len(grouped._groups) == 5 and 0.2 < whole.cells(placement)[0].float().mean() < 0.9
    assert all(map(torch.equal, grouped.cells(placement), whole.cells(placement)))


@pytest.mark.parametrize(
    ("free_gb", "limit_gb", "pixels", "rows", "batch"),
    [(3, "", 70e6, 3e6, 32768), (80, "3", 70e6, 3e6, 32768), (11, "", 200e6, 8.5e6, 131072)],
)
def test_what_real_cards_are_given(monkeypatch, free_gb, limit_gb, pixels, rows, batch):
    """A 4 GB card gets a good part of the most that training ever asks for; a 12 GB one, all."""
    card, taken = SimpleNamespace(place=torch.device("cuda")), 0
    monkeypatch.setenv(gpu_memory.LIMIT_VARIABLE, limit_gb)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free_gb * 1e9 - taken, 0))
    for name in ("memory_allocated", "memory_reserved"):
        monkeypatch.setattr(torch.cuda, name, lambda: taken)
    kept = min(affordable_pixels(card, with_depth=True), 200e6)
    taken = kept / 16 * 141
    allowance = MemoryBudget.beside(card, kept / 16, Config())
    for given, least in ((kept, pixels), (allowance.rows, rows), (allowance.batch, batch)):
        assert least <= given < (np.inf if free_gb == 11 else 2 * least)


def test_a_full_card_is_passed_over(monkeypatch):
    notes, monitor = [], api.Monitor()
    monitor.note = notes.append
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (0.85e9, 4e9))
    for name in ("memory_allocated", "memory_reserved"):
        monkeypatch.setattr(torch.cuda, name, lambda: 0)
    monkeypatch.setattr(device_choice, "_checked_gpu", _checked_gpu.__wrapped__)
    assert choose_device("auto", monitor).name == "cpu" and "0.9 GB" in notes[0]


@pytest.mark.parametrize("text", ["0", "-1", "nan", "3 GB"])
def test_a_limit_that_is_no_size_is_refused(monkeypatch, text):
    monkeypatch.setenv(gpu_memory.LIMIT_VARIABLE, text)
    with pytest.raises(api.NerfLabError, match=gpu_memory.LIMIT_VARIABLE):
        gpu_memory.limit_bytes()


@pytest.fixture(scope="module")
def rig(ball_scene, tmp_path_factory):
    """25 views in a plane. Their files are enlarged as they are read."""
    scene, folder, views = ball_scene(sky=True), tmp_path_factory.mktemp("rig"), []

    def camera(x, z, size):
        pose = look_at(np.array([x, -4, z]), np.array([x, 0, z]))
        return Camera(size, size, 1.4 * size, 1.4 * size, size / 2, size / 2, pose)

    for index, (z, x) in enumerate(np.mgrid[0.1:-0.1:5j, -0.1:0.1:5j].reshape(2, -1).T):
        rgba, depth = scene.see(camera(x, z, 64))
        paths = folder / f"{index}.png", folder / f"{index}.depth.exr"
        write_png(paths[0], rgba)
        write_depth(paths[1], depth)
        views.append(View(str(index), camera(x, z, 384), *paths))
    return scene, views, camera(0.02, 0.03, 64)


@pytest.mark.parametrize("name", ["warp", "lumigraph", "lightfield", "layers"])
def test_image_based_methods_keep_fewer_or_smaller_views(rig, name):
    """Uncut, they would keep 15 to 30 MB of views."""
    scene, views, target = rig
    with card_with(12e6):
        method = open_image_based(name, views, "cpu")
        for view in views[::6]:
            method.render(view.camera.resized(200, 200))
        assert score(method, scene, target) > 25


@pytest.mark.parametrize("refocus", [shift_and_add, fourier_slices])
def test_a_focal_stack_is_made_in_passes(rig, refocus):
    views = [replace(view, camera=view.camera.resized(96, 96)) for view in rig[1]]
    stack = [6, 7, 12], np.linspace(3, 4, 24).tolist()
    expected = refocus(open_image_based("lightfield", views, "cpu"), *stack)
    with card_with(4e6):
        found = refocus(open_image_based("lightfield", views, "cpu"), *stack)
    np.testing.assert_allclose(found, expected, atol=1e-5)
