"""Every kernel, built for each generation of cards as a launch builds it, with no GPU."""

import re
from types import SimpleNamespace

import numba
import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.methods.fast.kernels.backpropagation import backpropagate
from nerflab.backend.methods.fast.kernels.bouncing import bounce_backward
from nerflab.backend.methods.fast.kernels.marching import march
from nerflab.backend.methods.fast.kernels.reflection import reflect_backward
from nerflab.backend.methods.splat.kernels.rasterising import train_tile
from nerflab.backend.methods.splat.kernels.tracing import trace_block
from nerflab.backend.methods.warping.kernels.rasterising import draw_quad

pytest.importorskip("numba_cuda")

from nerflab.backend.compute import cuda
from numba.cuda import dispatcher
from numba.cuda.cudadrv import devices

# GTX 16 and RTX 20, RTX 30, RTX 40, H100, RTX 50; and the floats in their atomic adds.
WIDTHS = {(7, 5): 1, (8, 6): 1, (8, 9): 1, (9, 0): 4, (12, 0): 4}
ADDING = backpropagate, bounce_backward, reflect_backward, train_tile, trace_block


@pytest.fixture
def insert_card(monkeypatch):
    """Returns a function that makes Numba see a card of some compute capability."""

    def insert(capability, width=""):
        card = SimpleNamespace(compute_capability=capability)
        monkeypatch.setattr(dispatcher, "get_current_device", lambda: card)
        monkeypatch.setattr(devices, "get_context", lambda *_: SimpleNamespace(device=card))
        monkeypatch.setenv(cuda.WIDTH_VARIABLE, width)
        cuda.atomic_width.cache_clear()

    yield insert
    cuda.atomic_width.cache_clear()


def lowered(kernel, arguments):
    """Its code library, which compiles for whichever card is in when it is asked."""
    signature = numba.int64, numba.int64, numba.typeof(arguments)
    options = {**cuda.JIT_OPTIONS, "lto": True}  # `cuda.jit` adds it wherever nvJitLink is
    return dispatcher._Kernel(cuda.thread_per_item(kernel), signature, **options).library


@pytest.mark.windows
def test_every_kernel_becomes_machine_code_for_every_card(kernel_calls, insert_card):
    for kernel, calls in kernel_calls.items():
        libraries = {}
        for capability, width in WIDTHS.items():
            insert_card(capability)
            # Lowering is slow, and a card changes nothing in it but the atomic adds.
            variant = width if kernel in ADDING else None
            if variant not in libraries:
                libraries[variant] = lowered(kernel, calls[0][1])
                check_instructions(kernel, libraries[variant].get_asm_str(), variant)
            cubin = bytes(libraries[variant].get_cubin().code)
            assert cubin.startswith(b"\x7fELF") and b".text." in cubin
            assert b"sm_%d%d" % capability in cubin


def check_instructions(kernel, ptx, width):
    assert not re.search(r"\.f64\b", ptx), kernel.__name__
    assert kernel is not march or ".local" not in ptx  # its slots are registers
    adds = set(re.findall(r"red\.global\.add\.(\S+)", ptx))
    assert adds == {None: set(), 1: {"f32"}, 4: {"v4.f32"}}[width], kernel.__name__
    assert bool(re.search(r"(atom|red)\S*\.max", ptx)) == (kernel is draw_quad)


def test_a_card_with_vector_atomics_can_be_given_scalar_ones(kernel_calls, insert_card):
    insert_card((10, 0), width="1")  # no other test lowers for it, so Numba has nothing to reuse
    library = lowered(backpropagate, kernel_calls[backpropagate][0][1])
    check_instructions(backpropagate, library.get_asm_str(), 1)


@pytest.mark.parametrize(("capability", "width"), [((8, 9), "4"), ((9, 0), "2"), ((9, 0), "wide")])
def test_a_width_that_the_card_lacks_is_refused(insert_card, capability, width):
    insert_card(capability, width)
    with pytest.raises(NerfLabError, match=cuda.WIDTH_VARIABLE):
        cuda.atomic_width()


def test_each_card_and_width_has_its_own_cache(insert_card, monkeypatch, tmp_path):
    monkeypatch.setattr(cuda, "cache_folder", lambda kernel: tmp_path)
    for config in (numba.config, numba.cuda.config):
        monkeypatch.setattr(config, "CACHE_DIR", config.CACHE_DIR)  # restores it afterwards
    folders = set()
    for card in [*((capability, "") for capability in WIDTHS), ((9, 0), "1")]:
        insert_card(*card)
        folders.add(cuda._dispatcher.__wrapped__(backpropagate).stats.cache_path)
    assert len(folders) == len(WIDTHS) + 1
