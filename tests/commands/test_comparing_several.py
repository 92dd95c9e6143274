import csv
import json
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import flip_evaluator
import numpy as np
import pytest
from nerflab import api
from nerflab.backend.core.errors import CancelledError, NerfLabError
from nerflab.backend.core.files.folders import locked
from nerflab.backend.evaluation import scoring
from nerflab.backend.imaging.images import read_rgba8, write_png
from nerflab.backend.imaging.metrics import on_white


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*")}


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_runs_and_methods_side_by_side(run, add_run, tmp_path):
    others = [add_run(tmp_path / "a/best"), add_run(tmp_path / "b/best", method="classic")]
    result = api.compare(run, methods="warp,warp", with_runs=others)
    methods, folder = result["methods"], run / "compare/test"
    assert list(methods) == ["fast", "fast (a/best)", "classic (b/best)", "warp"]
    assert not any((other / "compare").exists() for other in others)
    assert methods["fast"]["views"][0]["image"] == "r_0.png"
    assert len({view["image"] for each in methods.values() for view in each["views"]}) == 20

    faded = methods["fast (a/best)"]
    assert (methods["fast"]["coverage"], faded["coverage"]) == pytest.approx((1, 0.5), abs=0.03)
    assert (faded["training_seconds"], faded["size_bytes"]) == (6, 1234)
    for view in faded["views"]:
        truth, image = (on_white(read_rgba8(folder / view[key])) for key in ("truth", "image"))
        errors, mean, _ = flip_evaluator.evaluate(truth, image, "LDR", applyMagma=False)
        assert view["flip"] == pytest.approx(mean, abs=1e-5)
        maps = {kind: read_rgba8(folder / name)[..., :1] for kind, name in view["maps"].items()}
        np.testing.assert_allclose(maps["flip"], errors * 255, atol=0.51)
        assert (maps["depth_error"].max(), maps["uncertainty"].max()) == (100, 51)  # of 5%
    assert "uncertainty" not in methods["warp"]["views"][0]["maps"]

    rows = rows_of(folder / result["csv"])
    assert [row["method"] for row in rows] == ["fast (run)", *list(methods)[1:]]
    assert [float(row["psnr"]) for row in rows] == [each["psnr"] for each in methods.values()]
    assert len(rows_of(folder / result["views_csv"])) == 20


def test_an_image_based_method_costs_what_it_needs(add_run, dataset, tmp_path):
    run = add_run(tmp_path / "trained")
    images, depths = (list(dataset.glob(f"train/*.{suffix}")) for suffix in ("png", "exr"))
    image_bytes, depth_bytes = (sum(p.stat().st_size for p in each) for each in (images, depths))

    def costs():
        methods = api.compare(run, methods="nearest,warp")["methods"]
        keys = "size_bytes", "training_seconds", "used_depth"
        return {name: tuple(each[key] for key in keys) for name, each in methods.items()}

    nearest = image_bytes, None, False
    assert costs() == {"nearest": nearest, "warp": (image_bytes + depth_bytes, None, True)}
    for path in depths:
        path.unlink()
    assert costs() == {"nearest": nearest, "warp": (image_bytes + 1234, 6, False)}


def test_frame_time_leaves_out_loading_and_scoring(run, ball, monkeypatch):
    """On a clock that only the method and the scoring advance."""
    now, seen, render, score = [0.0], set(), ball.render, scoring.Scorer.score

    def slow_at_first(camera):
        now[0] += 0.25 if camera in seen else 10.25
        seen.add(camera)
        return render(camera)

    def slow_score(self, view, frame):
        assert now[0] >= 5 * 10.5  # five views have had both of their timed renders
        now[0] += 100
        return score(self, view, frame)

    monkeypatch.setattr(ball, "render", slow_at_first)
    monkeypatch.setattr(scoring.Scorer, "score", slow_score)
    monkeypatch.setattr(scoring.time, "perf_counter", lambda: now[0])
    fast = api.compare(run)["methods"]["fast"]
    assert (fast["frame_seconds"], fast["setup_seconds"]) == (0.25, 50)


def test_progress_counts_every_view_and_their_order_is_kept(run):
    class Recording(api.Monitor):
        def progress(self, stage, done, total, **details):
            if stage == "Comparing fast":
                reports.append((done, total))

    reports = []
    views = api.compare(run, "train", monitor=Recording())["methods"]["fast"]["views"]
    assert [view["name"] for view in views] == [f"r_{index}" for index in range(20)]
    assert sorted(reports) == reports
    assert set(reports) == {(done, 20) for done in range(21)}


@pytest.mark.parametrize("change", ["count", "size", "camera", "image"])
def test_runs_with_other_test_views_are_refused(run, add_run, dataset, tmp_path, change):
    copy = shutil.copytree(dataset, tmp_path / "copy")
    document = json.loads((copy / "transforms_test.json").read_text())
    if change == "count":
        document["frames"].pop()
    if change == "camera":
        document["frames"][2]["transform_matrix"][0][3] += 0.1
    if change == "image":
        write_png(copy / "test/r_2.png", 255 - read_rgba8(copy / "test/r_2.png"))
    (copy / "transforms_test.json").write_text(json.dumps(document))
    other = add_run(tmp_path / "other", copy, downscale=2 if change == "size" else 1)
    message = {"count": "5 against 4", "size": "32x32 against 16x16"}.get(
        change, f"{change} of r_2"
    )
    with pytest.raises(NerfLabError, match=message):
        api.compare(run, with_runs=[other])
    assert not (run / "compare").exists()


def test_runs_may_differ_in_their_training_views(run, add_run, dataset, tmp_path):
    copy = shutil.copytree(dataset, tmp_path / "copy")
    (copy / "train/r_0.png").unlink()
    methods = api.compare(run, with_runs=[add_run(tmp_path / "other", copy)])["methods"]
    assert [each["training_views"] for each in methods.values()] == [20, 19]
    with pytest.raises(NerfLabError, match="twice"):
        api.compare(run, with_runs=[run / "../run"])


def test_an_unsuitable_method_costs_no_render_and_no_report(run, ball, monkeypatch):
    from nerflab.backend.methods.registry import open_method

    api.compare(run)
    before = (run / "compare/test/report.html").read_bytes()
    monkeypatch.setattr(ball, "render", lambda camera: pytest.fail("rendered"))
    monkeypatch.setattr(
        api, "_open_method", lambda r, device, name: open_method(r, device, name) if name else ball
    )
    with pytest.raises(NerfLabError, match="grid"):
        api.compare(run, methods="fast,lightfield")
    assert (run / "compare/test/report.html").read_bytes() == before


def test_a_rerun_leaves_nothing_stale(run, add_run, tmp_path):
    folder = run / "compare/test"
    api.compare(run)
    alone = files_in(folder)
    api.compare(run, methods="nearest", with_runs=[add_run(tmp_path / "other")])
    (folder / "truth/.partial-1-r_0.png").touch()  # as a kill leaves them
    shutil.copytree(folder / "truth", folder / ".partial-new/truth")
    api.compare(run)
    assert files_in(folder) == alone
    assert list(api.compare(run, methods="nearest")["methods"]) == ["nearest"]
    assert "r_0.png" not in files_in(folder)


@pytest.mark.parametrize("last_stage", ["Comparing fast", "Making sharp pictures"])
def test_a_stopped_comparison_leaves_the_last_one_whole(run, ball, last_stage):
    class Stopping(api.Monitor):
        def progress(self, stage, done, total, **details):
            self.stop_requested = (stage, done) == (last_stage, 2)

    def contents():
        return {path: path.read_bytes() for path in (run / "compare").rglob("*") if path.is_file()}

    api.compare(run)
    before, ball.radius = contents(), 1.5
    with pytest.raises(CancelledError):
        api.compare(run, monitor=Stopping())
    assert contents() == before


def test_two_comparisons_do_not_share_a_folder(run):
    api.compare(run)
    with locked(run / "compare/test"), pytest.raises(NerfLabError, match="Another job"):
        api.compare(run)
    assert (run / "compare/test/scores.json").is_file()


def test_missing_lpips_is_one_message(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "lpips", None)
    with pytest.raises(NerfLabError, match=r"\[lpips\] extra"):
        api.compare(run, lpips=True)
    assert not (run / "compare").exists()


@pytest.mark.skipif(not find_spec("lpips"), reason="needs the lpips extra")
def test_lpips_equals_the_library_on_the_saved_files(run, add_run, tmp_path):
    import lpips
    import torch

    if not any(Path(torch.hub.get_dir()).glob("checkpoints/vgg16-*.pth")):
        pytest.skip("needs VGG-16's weights in PyTorch's cache")
    methods = api.compare(run, lpips=True, with_runs=[add_run(tmp_path / "faded")])["methods"]
    assert 0 < methods["fast"]["lpips"] < methods["fast (faded)"]["lpips"]
    view = methods["fast (faded)"]["views"][0]
    pair = [on_white(read_rgba8(run / "compare/test" / view[key])) for key in ("truth", "image")]
    expected = lpips.LPIPS(net="vgg")(*(lpips.im2tensor(255 * image) for image in pair))
    assert view["lpips"] == pytest.approx(expected.item(), abs=1e-5)
