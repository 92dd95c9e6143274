import numpy as np
import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.methods.lightfield.depths import Depths
from nerflab.backend.methods.lightfield.light_field import LightField
from nerflab.backend.methods.lightfield.refocusing import (
    epipolar_image,
    focal_stack,
    fourier_slices,
    shift_and_add,
    views_within,
)


def focused_at_4(studio, **capture):
    field = LightField(studio.capture(**capture), studio.device)
    field.depths = Depths(2.0, 4.0, 8.0)  # 4 pixels a view
    return field


@pytest.mark.parametrize("form", [shift_and_add, fourier_slices])
def test_a_plane_is_sharp_in_focus_and_otherwise_fades_as_the_aperture_says(studio, form):
    field, middle = focused_at_4(studio), studio.camera(2, 2)
    sharp, blurred = form(field, range(25), [5.0, 3.0])
    assert studio.score(sharp, middle) > 37
    # Red is a sine of (40, 12) radians per unit of slope, and the views are its shifted copies.
    shifts = np.arange(-2, 3) * studio.spacing * (1 / 5 - 1 / 3)
    gain = np.cos(40 * shifts).mean() * np.cos(12 * shifts).mean()
    expected = 0.5 + gain * (studio.render(middle).rgba[..., 0] - 0.5)
    np.testing.assert_allclose(blurred[13:-13, 13:-13, 0], expected[13:-13, 13:-13], atol=0.006)


def test_the_slice_is_the_one_through_numpys_4d_transform(studio):
    """With 5 views and 5 pixels a period, a shear of one pixel meets the DFT's own frequencies."""
    period = np.random.default_rng(0).integers(0, 256, (5, 5, 5, 5))
    tiled = np.tile(period, (1, 1, 20, 20))
    grey = [tiled[t, s, 2 + 4 * t :, 2 + 4 * s :][:48, :64] for t, s in np.ndindex(5, 5)]
    images = [np.dstack([each] * 3 + [0 * each + 255]).astype(np.uint8) for each in grey]
    (photograph,) = fourier_slices(focused_at_4(studio, images=images), range(25), [16 / 5])
    spectrum = np.fft.fftn(np.fft.ifftshift(period, axes=(0, 1)))
    v, u = np.indices((5, 5))
    expected = np.fft.ifft2(spectrum[v, u, v, u]).real / 25 / 255
    np.testing.assert_allclose(photograph[20:25, 30:35, 0], expected, atol=1e-4)


@pytest.mark.parametrize(("depth", "error"), [(2.0, 1e-4), (16 / 3, 1e-4), (2.5, 0.015)])
def test_both_forms_agree_but_for_how_they_shift_by_part_of_a_pixel(studio, depth, error):
    studio.cards = [(5.0, 1.6), studio.card]
    field = focused_at_4(studio, cameras=studio.grid()[:22])
    (added,), (sliced,) = (
        form(field, range(22), [depth]) for form in (shift_and_add, fourier_slices)
    )
    assert np.abs(added[..., 3] - sliced[..., 3]).mean() < error
    assert np.abs((added - sliced)[..., :3] * added[..., 3:]).mean() < error


def test_the_aperture_is_a_disc_from_one_view_to_all(studio):
    field = focused_at_4(studio)
    assert [len(views_within(field.rig, each)) for each in (0, 0.4, 0.5, 0.75, 1)] == [
        1,
        5,
        9,
        13,
        25,
    ]
    (pinhole,) = shift_and_add(field, views_within(field.rig, 0), [0.01])
    assert studio.score(pinhole, studio.camera(2, 2)) > 55


def test_the_stack_is_even_in_inverse_depth_and_an_absurd_focus_is_refused(studio):
    field = focused_at_4(studio)
    np.testing.assert_allclose(focal_stack(field, range(25), None, 4), [2, 8 / 3, 4, 8])
    with pytest.raises(NerfLabError, match=r"focus is 0\.1.*2 to 8 away"):
        focal_stack(field, range(25), 0.1, 5)
    field.depths = Depths(0.1, 4.0, 8.0)
    assert focal_stack(field, range(25), None, 3)[0] == pytest.approx(1)


@pytest.mark.parametrize("vertical", [False, True])
@pytest.mark.parametrize("depth", [2.5, 4.0, 10.0])
def test_the_slope_in_an_epipolar_image_gives_the_depth(studio, depth, vertical):
    studio.cards = [(depth, depth / 10)]
    alpha = epipolar_image(focused_at_4(studio), 28, vertical)[..., 3]
    assert alpha.shape == (5, 48 if vertical else 64)
    slope = np.polyfit(range(5), alpha @ np.arange(alpha.shape[1]) / alpha.sum(axis=1), 1)[0]
    assert slope == pytest.approx(-studio.focal * studio.spacing * (1 / depth - 1 / 4), abs=0.12)
