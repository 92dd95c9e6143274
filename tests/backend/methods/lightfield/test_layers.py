import numpy as np
import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.methods.lightfield import layers
from nerflab.backend.methods.lightfield.layers import Layers
from nerflab.backend.methods.lightfield.light_field import LightField


@pytest.mark.parametrize("wall", [(9.0, 99.0), (9.0, 2.4)])
def test_occlusion_is_right_where_one_focal_plane_shows_double(studio, wall):
    studio.cards, studio.spacing = [wall, studio.card], 0.4
    views = studio.capture()
    layered, flat = Layers(views, studio.device), LightField(views, studio.device)
    for camera in (studio.camera(1.5, 2.4), studio.camera(2.7, 0.6, forward=0.2)):
        frame, truth = layered.render(camera), studio.render(camera)
        score = studio.score(frame.rgba, camera)
        assert score > studio.score(flat.render(camera).rgba, camera) + 6
        assert (
            score
            > studio.score(
                studio.render(views[flat.rig.closest(camera.position)].camera).rgba, camera
            )
            + 10
        )
        assert np.isclose(frame.depth, truth.depth, rtol=0.02).mean() > 0.96
        assert frame.opacity.min() == pytest.approx(truth.opacity.min(), abs=1e-3)


def test_an_edge_pixel_is_the_front_layer_over_the_back_one(studio):
    studio.cards = [(4.0, 99.0), (2.0, 0.4)]  # 4 and 8 pixels a view, so edges lie between pixels
    cameras = studio.grid()
    near = [studio.render(camera).depth < 3 for camera in cameras]
    images = [np.where(each[..., None], [1.0, 0, 0, 1], [0, 0, 1.0, 1]) for each in near]
    method = Layers(studio.capture(cameras, images), studio.device)
    row = method.render(studio.camera(2 + 1 / 32, 2)).rgba[24]  # the card moves a quarter pixel
    np.testing.assert_allclose(row[[14, 15, 16, 47], 0], [0, 0.25, 1, 0.75], atol=0.01)
    np.testing.assert_allclose(row[:, 0] + row[:, 2], 1, atol=1e-4)


def test_skipping_empty_layers_changes_nothing(studio, monkeypatch):
    studio.cards, studio.spacing = [(9.0, 2.4), (1.5, 0.1), studio.card], 0.5
    views, camera = studio.capture(), studio.camera(1.7, 2.2, forward=0.1)
    quick = Layers(views, studio.device).render(camera)
    fronts = layers._fronts
    monkeypatch.setattr(layers, "_fronts", lambda numbers: 0 * fronts(numbers))
    np.testing.assert_allclose(
        quick.rgba, Layers(views, studio.device).render(camera).rgba, atol=1e-5
    )


def test_a_field_stands_in_for_missing_depth(studio):
    class ThreadedField:
        bounds = studio.bounds

        def render(self, camera, crop=None, antialias=True):
            studio.device.together([lambda: None] * 2)  # as a real one; inside a task it would hang
            return studio.render(camera)

    studio.cards, camera = [studio.wall, studio.card], studio.camera(1.5, 2.4)
    exported = Layers(studio.capture(), studio.device).render(camera)
    bare = studio.capture(depth=False)
    np.testing.assert_array_equal(
        Layers(bare, studio.device, ThreadedField).render(camera).rgba, exported.rgba
    )
    with pytest.raises(NerfLabError, match="layers needs depth"):
        Layers(bare, studio.device)
