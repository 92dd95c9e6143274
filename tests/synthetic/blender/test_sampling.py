"""Where an export spends its samples, and what it says of the noise that is left."""

import bpy
import numpy as np
import pytest
from nerflab.backend.core.files.atomic import read_json, write_json
from nerflab.synthetic.blender.shading import node_tree_of
from nerflab.synthetic.record import RECORD_FILE, settings_for


@pytest.fixture
def grainy(shop):
    """A monkey that shades itself from a white sky."""

    shop.add("monkey")
    shop.scene.world = bpy.data.worlds.new("Sky")
    node_tree_of(shop.scene.world).nodes["Background"].inputs[0].default_value = 0.7, 0.7, 0.7, 1
    shop.scene.cycles.use_denoising = False
    shop.save()
    return shop


def psnr(one, other):
    first, second = ((i[..., :3] / 255 - 1) * i[..., 3:] / 255 for i in (one, other))
    return -10 * np.log10(np.mean((first - second) ** 2))


def test_quick_sampling_spares_the_training_views_and_the_noise_floor_is_true(grainy):
    views = {"test_views": 1, "train_views": 1, "resolution": (48, 48)}
    truth = grainy.reopen().export(**views, samples=1024, seed=0)
    clean = grainy.reopen().export(**views, samples=None)
    quick = grainy.reopen().export(**views, samples=None, sampling="quick")
    assert clean.record["settings"]["sampling"] == "clean"
    assert np.array_equal(quick.image(split="test"), clean.image(split="test"))
    assert psnr(quick.image(), truth.image()) < psnr(clean.image(), truth.image()) - 3
    measured = psnr(clean.image(split="test"), truth.image(split="test"))
    assert clean.json("nerflab/noise.json")["psnr"]["test"] == pytest.approx(measured, abs=1.5)


def test_the_scenes_denoise_is_followed_quickly_and_a_given_one_as_the_scene_has_it(grainy):
    noisy = grainy.reopen().export(train_views=1)
    grainy.reopen().scene.cycles.use_denoising = True
    followed = grainy.export(train_views=1, denoise=None)
    assert grainy.scene.cycles.denoising_quality == "FAST"
    assert not np.array_equal(noisy.image(), followed.image())
    grainy.reopen().export(train_views=1, denoise=True)
    assert grainy.scene.cycles.denoising_quality == "HIGH"


def test_an_export_that_the_first_release_began_goes_on_as_it_was_begun(grainy):
    folder = grainy.reopen().export(train_views=1).folder
    record = read_json(folder / RECORD_FILE)
    for name in ("sampling", "denoiser", "holdouts"):
        del record["settings"][name]
    write_json(folder / RECORD_FILE, record)
    resumed = settings_for(folder, {"resume": True, "denoise": None})
    assert (resumed.holdouts, resumed.denoise) == (True, False)
