import numpy as np
import pytest
from nerflab.synthetic import rigs
from nerflab.synthetic.sampling_bound import Layout


def positions(shape, count):
    counts, band = {"train": count, "val": 0, "test": 0}, np.radians([5, 90])
    if shape == "hemisphere":
        return 4 * rigs.spread_directions(counts, band, 0)["train"]
    if shape == "grid":
        return np.array(rigs.grid(counts, np.eye(4), 1, 0)["train"])[:, :3, 3]
    return 4 * rigs.path_directions(counts, band, 0, closed=shape == "orbit")["train"]


@pytest.mark.parametrize(
    ("shape", "rig"),
    [
        *((name, name) for name in ("hemisphere", "grid", "orbit", "spiral")),
        ("orbit", "cameras"),
        ("hemisphere", "file"),
    ],
)
def test_the_advised_number_of_views_has_the_spacing_asked_for(shape, rig):
    layout = Layout.measure(positions(shape, 100), rig)
    wanted = layout.spacing / 5
    denser = Layout.measure(positions(shape, layout.views_for(wanted)), rig)
    assert denser.spacing == pytest.approx(wanted, rel=0.05)
    assert layout.views_for(layout.spacing) == 100
