import numpy as np
import pytest
import torch
from nerflab import api
from nerflab.backend.core.run import Run
from nerflab.backend.imaging.metrics import depth_error, on_white, psnr
from nerflab.backend.methods.classic.classic_field import ClassicField, Space
from nerflab.backend.methods.classic.network import PRESETS, Network, positional_encoding
from nerflab.backend.methods.classic.volume_rendering import inverse_transform, stratified
from nerflab.backend.methods.registry import open_method
from scipy import stats


def test_the_published_network_has_the_papers_size():
    assert sum(p.numel() for p in Network(PRESETS["published"]).parameters()) == 595_844


def test_the_encoding_doubles_its_frequency():
    found = positional_encoding(torch.tensor([0.25]), 3)
    root = 0.5**0.5
    np.testing.assert_allclose(found, [0.25, root, 1, 0, root, 0, -1], atol=1e-6)


def test_stratified_places_fill_each_bin_once_and_evenly():
    places = stratified(2000, 8, torch.Generator().manual_seed(0)) * 8
    assert (places.floor() == torch.arange(8)).all()
    assert stats.kstest(places.frac().flatten(), "uniform").pvalue > 0.01


@pytest.mark.parametrize("seed", range(5))
def test_inverse_transform_sampling_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    edges, weights, quantiles = np.sort(rng.random(13)), rng.random(12) + 0.1, rng.random(50)
    found = inverse_transform(*(torch.tensor(each)[None] for each in (edges, weights, quantiles)))
    expected = stats.rv_histogram((weights, edges), density=False).ppf(quantiles)
    np.testing.assert_allclose(found[0], expected, atol=1e-4)


def test_a_uniform_fog_has_its_closed_form_opacity_depth_and_spread(ball_scene):
    class Fog(torch.nn.Module):
        def forward(self, points, directions):
            return torch.full(points.shape[:2], 0.25), torch.full_like(points, 0.3)

    space = Space(np.array([[-3.0, -3, -3], [3, 3, 3]]), near=0.0)
    field = ClassicField("small", space, False, torch.device("cpu"))
    field.networks = torch.nn.ModuleList([Fog(), Fog()])
    camera = ball_scene(radius=3).camera(0, 1, size=1)  # 12 away, so 6 of fog at 1/3 a unit
    frame, stops = field.render(camera), stats.truncexpon(b=2, scale=3)
    np.testing.assert_allclose(frame.rgba[0, 0], [0.3, 0.3, 0.3, 1 - np.exp(-2)], atol=1e-4)
    assert frame.depth[0, 0] == pytest.approx(9 + 3 * np.log(2), abs=1e-3)
    assert frame.uncertainty[0, 0] == pytest.approx(stops.std(), rel=0.01)


def test_it_learns_a_small_far_ball_and_goes_through_every_command(trained_ball, tmp_path):
    scene, dataset, _ = trained_ball
    run = tmp_path / "run"
    statistics = api.train(dataset, run, method="classic", steps=200)["statistics"]
    assert (statistics["network"], statistics["used_depth"]) == ("small", False)
    camera = scene.camera(3, 7, turn=0.3)
    frame, (rgba, depth) = open_method(Run.open(run)).render(camera), scene.see(camera)
    assert psnr(on_white(frame.rgba), on_white(rgba)) > 20
    assert depth_error(frame.depth, depth) < 0.08  # a third of the ball's radius
    assert api.train(dataset, run, steps=5, resume=True)["statistics"]["total_steps"] == 205
    assert api.compare(run)["methods"]["classic"]["psnr"] > 20
    assert api.extract(run, tmp_path / "mesh", resolution=16, views=4, volume=False)["faces"] > 100
