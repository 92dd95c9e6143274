import math

import bpy
import numpy as np
import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.core.monitor import SILENT
from nerflab.synthetic.blender.probes import estimate_open
from nerflab.synthetic.blender.snapshot import start_estimate
from nerflab.synthetic.launch import estimate_file


def estimate(shop, **options):
    return estimate_open(bpy.context, shop.settings(**options), SILENT, "the scene")


@pytest.fixture
def two_walls(shop):
    """From the grid, which is 5 from their middle, they are 4 and 6 away."""
    shop.add("plane", size=1, location=(0, -1, 0), rotation=(math.pi / 2, 0, 0))
    shop.add("plane", size=2, location=(0, 1, 0), rotation=(math.pi / 2, 0, 0))
    shop.save()
    return {"rig": "grid", "train_views": 9, "distance": 5, "fov_deg": 60, "resolution": (60, 40)}


def test_disparity_matches_the_closed_form_and_nothing_stays(shop, two_walls):
    before = shop.files(shop.folder)
    found = estimate_file(shop.folder / "scene.blend", shop.settings(**two_walls))
    assert shop.files(shop.folder) == before
    rate, side = 30 / math.tan(math.radians(30)) * (1 / 4 - 1 / 6), math.sqrt(3)
    assert (found["near"], found["far"]) == pytest.approx((4, 6), rel=1e-4)
    assert found["chosen"]["spacing"] == pytest.approx(side / 2)
    assert found["chosen"]["disparity_px"] == pytest.approx(rate * side / 2, rel=1e-3)
    for bound in found["bounds"]:
        assert bound["spacing"] == pytest.approx(bound["layers"] / rate, rel=1e-3)
        assert bound["train_views"] == math.ceil((side / bound["spacing"] + 1) ** 2)
    assert "pure light field" in found["lines"][2]


def test_a_visible_world_is_infinitely_far(shop, two_walls):
    found = start_estimate(bpy.context, shop.settings(**two_walls, background="world")).wait()
    assert found["far"] is None and "the sky" in found["lines"][1]
    assert found["disparity_px_per_unit"] == pytest.approx(found["focal_px"] / 4, rel=1e-3)


def test_the_size_is_that_of_a_real_export(shop):
    shop.add("monkey")
    shop.save()
    options = {"train_views": 6, "test_views": 2, "resolution": (160, 160)}
    predicted = estimate(shop, **options)["chosen"]
    actual = sum(map(len, shop.files(shop.reopen().export(**options).folder).values()))
    assert predicted["bytes"] == pytest.approx(actual, rel=0.25) and predicted["seconds"] > 0


def test_one_camera_has_a_bound_but_no_view_count(shop):
    shop.add("uv_sphere")
    found = estimate(shop, train_views=1)
    assert found["chosen"]["spacing"] is None and found["bounds"][0]["train_views"] is None
    assert np.isfinite(found["bounds"][0]["spacing"])


def test_cameras_that_see_nothing_are_refused(shop):
    shop.add("cube")
    shop.camera(rotation=(math.pi, 0, 0))
    with pytest.raises(NerfLabError, match="see no surface"):
        estimate(shop, rig="cameras")
