import numpy as np
import OpenEXR
import pytest
from nerflab import api
from nerflab.backend.imaging import frames
from nerflab.backend.imaging.images import read_rgba8
from nerflab.backend.serving.view_server import ViewServer


@pytest.fixture
def shrink_limits(monkeypatch, ball):
    def shrink():
        for name, pixels in {
            "_BAND_PIXELS": 230,
            "_LARGE_PIXELS": 500,
            "_MOST_WHOLE_PIXELS": 576,
        }.items():
            monkeypatch.setattr(frames, name, pixels)
        sizes, render = [], ball.render
        ball.render = lambda c, *_, **__: sizes.append((c.width, c.height)) or render(c)
        return sizes

    return shrink


def saved(folder):
    depth = OpenEXR.File(str(folder / "r_1.depth.exr")).channels()["Z"].pixels
    return read_rgba8(folder / "r_1.png").astype(int), depth


def test_bands_join_into_the_same_frame(run, dataset, tmp_path, shrink_limits):
    api.render(run, tmp_path / "whole", dataset / "transforms_test.json")
    sizes = shrink_limits()
    api.render(run, tmp_path / "bands", dataset / "transforms_test.json")
    assert set(sizes) == {(32, 7), (32, 4)}
    np.testing.assert_equal(saved(tmp_path / "bands"), saved(tmp_path / "whole"))


def test_a_final_render_in_bands_is_the_same(run, ball, tmp_path, shrink_limits):
    camera = api.Run.open(run).read_dataset().splits["test"][1].camera
    whole = ViewServer(ball, tmp_path)._final(camera, None)
    sizes = shrink_limits()
    np.testing.assert_equal(ViewServer(ball, tmp_path)._final(camera, None), whole)
    assert len(sizes) == 5


def test_an_image_based_frame_is_rendered_whole_and_enlarged(run, dataset, tmp_path, shrink_limits):
    api.render(run, tmp_path / "whole", dataset / "transforms_test.json")
    sizes = shrink_limits()
    api.render(run, tmp_path / "enlarged", dataset / "transforms_test.json", method="warp")
    assert set(sizes) == {(24, 24)}
    for ours, whole in zip(saved(tmp_path / "enlarged"), saved(tmp_path / "whole"), strict=True):
        assert ours.shape == whole.shape
        np.testing.assert_allclose(
            ours[12:20, 12:20], whole[12:20, 12:20], rtol=0.03, atol=0.1 + (ours.ndim == 3)
        )
