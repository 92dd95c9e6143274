import numpy as np
import pytest
import trimesh
from nerflab import api
from nerflab.__main__ import main
from nerflab.backend.serving.renders import score_pair


def test_train_compare_and_extract(dataset, ball, tmp_path, capfd):
    run = tmp_path / "run"
    assert main(["train", str(dataset), str(run), "--steps", "150", "--no-depth"]) == 0
    out = capfd.readouterr().out
    for expected in ("without depth", "startup", "loading", "compilation", "training"):
        assert expected in out

    compared = api.compare(run)
    assert not compared["protocol"]["trained_with_depth"]
    view = compared["methods"]["fast"]["views"][0]
    assert view["psnr"] > 20
    pair = score_pair(run, view["camera"], dataset / "test/r_0.png", tmp_path / "pair")
    for score in ("psnr", "ssim", "depth_error"):
        assert pair[score] == pytest.approx(view[score])

    files = api.extract(run, tmp_path / "geometry", resolution=32, volume=False)["files"]
    radii = np.linalg.norm(trimesh.load(files["mesh"]).vertices - ball.centre, axis=1)
    assert np.median(radii) == pytest.approx(ball.radius, rel=0.1)
