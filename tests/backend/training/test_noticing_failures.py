import numpy as np
import pytest
from nerflab.backend.training.validation import Fit, diagnose

RNG = np.random.default_rng(0)
PHOTO = np.dstack([RNG.random((40, 40, 3)), np.ones((40, 40))])


def verdict(training, held_out=(), steps=2000, views=100):
    fits = ([Fit.of(*pair) for pair in pairs] for pairs in (training, held_out))
    return diagnose(*fits, steps, views)


def noisy(rgba, psnr):
    return rgba + RNG.normal(0, 10 ** (-psnr / 20), rgba.shape) * [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("background", "wire"),
    [
        ((0, 0, 0, 0), (0.3, 0.2, 0.1, 1)),
        ((0, 0, 0, 0), (1, 1, 1, 1)),
        ((0, 0, 0, 0), (0.5, 0.5, 0.5, 0.3)),
        ((0, 0, 0, 1), (0.2, 0.15, 0.1, 1)),
        ((1, 1, 1, 1), (0.8, 0.8, 0.8, 1)),
        ((0, 0.7, 0.1, 1), (0.6, 0.6, 0.6, 1)),
    ],
)
def test_a_lost_thin_subject_is_noticed_despite_a_high_score(background, wire):
    empty = np.tile(np.array(background, float), (100, 100, 1))
    truth = empty.copy()
    truth[20:80, 50] = wire
    assert Fit.of(empty, truth).psnr > 24
    assert "only 0% of the subject" in verdict([(empty, truth)] * 3)
    assert verdict([(empty + 0.9 * (truth - empty), truth)] * 3) is None


def test_a_flat_model_is_noticed_and_its_cause_follows_the_steps():
    grey = [(np.broadcast_to([0.5, 0.5, 0.5, 1], PHOTO.shape), PHOTO)]
    assert "no better than a flat colour: 10.8 dB" in verdict(grey)
    assert "cameras" in verdict(grey)
    assert "5 steps are too few" in verdict(grey, steps=5)


def test_a_black_silhouette_is_noticed():
    truth = np.pad(PHOTO, ((30, 30), (30, 30), (0, 0)))
    assert "has the subject's outline" in verdict([(truth * [0, 0, 0, 1], truth)])


@pytest.mark.parametrize(
    ("training", "held_out", "fails"),
    [(35.8, 18.2, True), (42, 24, True), (33, 24.8, False), (22, 19, False), (50, 39, False)],
)
def test_only_a_wide_gap_to_poor_held_out_views_is_a_failure(training, held_out, fails):
    found = verdict([(noisy(PHOTO, training), PHOTO)], [(noisy(PHOTO, held_out), PHOTO)], views=6)
    assert (
        ("far below" in found and "6 training views are too few" in found) if fails else not found
    )


def test_odd_views_do_not_decide_unless_all_are_blank():
    good, blank = (noisy(PHOTO, 30), PHOTO), (PHOTO, PHOTO * 0)
    assert verdict([good, good, blank, (PHOTO[::-1], PHOTO)], [good, blank]) is None
    assert "are blank" in verdict([blank, blank])
