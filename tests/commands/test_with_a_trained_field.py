import shutil

import numpy as np
import pytest
import trimesh
from nerflab import api
from nerflab.__main__ import main
from nerflab.backend.core.camera import Camera
from nerflab.backend.core.run import Run
from nerflab.backend.imaging.images import read_rgba8, write_png
from nerflab.backend.methods.registry import open_method
from nerflab.backend.serving.renders import score_pair


def test_train_compare_and_extract(dataset, ball, tmp_path, capfd):
    run = tmp_path / "run"
    assert main(["train", str(dataset), str(run), "--steps", "150", "--no-depth"]) == 0
    out = capfd.readouterr().out
    for expected in ("without depth", "startup", "loading", "compilation", "training"):
        assert expected in out
    assert "quick check on test views" in out and "warning" not in out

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

    field, camera = open_method(Run.open(run)), Camera.from_json(view["camera"])
    ends = camera.unproject(camera.pixel_centres().reshape(-1, 2), np.full(32 * 32, 15.0))
    along = np.linspace(camera.position, ends, 600)
    density = field.density_at(along.reshape(-1, 3), 0).reshape(600, -1)
    opacity = 1 - np.exp(-density.sum(0) * np.linalg.norm(along[1] - along[0], axis=1))
    assert np.abs(opacity - field.render(camera, antialias=False).opacity.ravel()).mean() < 0.01


def test_test_views_are_shown_but_never_steer_and_a_failure_is_told(dataset, tmp_path, capfd):
    run, other = tmp_path / "run", shutil.copytree(dataset, tmp_path / "other")
    api.train(dataset, run, steps=40)
    for path in (other / "test").glob("*.png"):
        write_png(path, read_rgba8(path) ^ np.uint8([128, 128, 128, 0]))
    assert main(["train", str(other), str(tmp_path / "misled"), "--steps", "40"]) == 0
    out, err = capfd.readouterr()
    assert "Warning: held-out views score" in err and "see the warning" in out
    models = [(each / "model.safetensors").read_bytes() for each in (run, tmp_path / "misled")]
    assert models[0] == models[1]
    result = api.compare(tmp_path / "misled")
    page = (tmp_path / "misled/compare/test/report.html").read_text("utf-8")
    assert "far below the training views" in result["warnings"][-1]
    assert "far below the training views" in page and "fast, on test views" in page
    moved = other.rename(tmp_path / "moved")
    assert api.train(moved, tmp_path / "misled", steps=1, resume=True)["statistics"]["warnings"]
    shutil.copy(dataset / "test/r_0.png", moved / "test")
    with pytest.raises(api.NerfLabError, match="1 of its 5 test views"):
        api.compare(tmp_path / "misled")
