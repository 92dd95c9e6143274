import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nerflab import api
from nerflab.__main__ import main
from nerflab.backend.core.errors import CancelledError, NerfLabError
from nerflab.backend.core.monitor import Monitor
from nerflab.backend.core.readers import read_cameras
from nerflab.backend.imaging.images import load_rgba8, read_rgba8
from nerflab.backend.imaging.metrics import on_white, psnr
from nerflab.backend.methods.lightfield import codec
from nerflab.backend.methods.lightfield.file_layout import Layout
from nerflab.backend.methods.lightfield.rig import find_rig
from nerflab.backend.methods.lightfield.storage import store_light_field, unpack_light_field
from nerflab.backend.methods.registry import open_image_based
from nerflab.backend.methods.source_views import Sources


def store(studio, views, steps):
    layout = Layout.of(find_rig([view.camera for view in views], "lightfield"), 5.0)
    paths = {step: studio.folder / f"{step}.lightfield" for step in steps}
    return store_light_field(Sources(views, None), layout, paths, studio.device)


def test_the_command_writes_what_it_reports(studio, tmp_path, capsys):
    studio.cards, out = [(5.0, 1.3), (4.0, 0.3)], tmp_path / "out"
    studio.capture()
    (test,) = studio.capture([studio.camera(1.4, 2.3)], split="test")
    flags = ["--kernel", "cubic", "--stack", "3", "--aperture", "0.5", "--json"]
    assert main(["lightfield", str(studio.folder), str(out), *flags]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result == json.loads((out / "lightfield.json").read_text())
    assert result["rig"] == {"rows": 5, "columns": 5, "views": 25} and result["aperture_views"] == 9
    np.testing.assert_allclose(
        [each["depth"] for each in result["photographs"]], [4, 40 / 9, 5], 1e-4
    )
    for each in result["photographs"]:
        added, sliced = (
            on_white(read_rgba8(out / each[key])) for key in ("image", "fourier_image")
        )
        assert psnr(added, sliced) == pytest.approx(each["agreement_psnr"], abs=1)
        assert each["agreement_psnr"] > 35
    rendered = on_white(read_rgba8(out / "cubic" / f"{test.name}.png"))
    assert result["kernels"]["cubic"]["psnr"] == psnr(rendered, on_white(load_rgba8(test)))
    ratios, scores = ([each[key] for each in result["storage"]] for key in ("ratio", "psnr"))
    assert len(ratios) == 4 and (np.diff(ratios) > 0).all() and (np.diff(scores) < 0).all()
    for name in (result["picture"], *(each["image"] for each in result["epipolar"].values())):
        assert read_rgba8(out / name).std() > 10

    again = api.lightfield(studio.folder, out, focus=4.5, storage=False)
    assert [each["depth"] for each in again["photographs"]] == [4.5] and not again["storage"]


def test_refusals_and_a_stop_leave_nothing_behind(studio, tmp_path):
    studio.capture(studio.grid(2, 2))
    out, stopped = tmp_path / "out", Monitor()
    stopped.stop_requested = True
    with pytest.raises(NerfLabError, match="focus is"):
        api.lightfield(studio.folder, out, focus=0.01)
    with pytest.raises(CancelledError):
        api.lightfield(studio.folder, out, monitor=stopped)
    with pytest.raises(NerfLabError, match="already holds other files"):
        api.lightfield(studio.folder, studio.folder)
    studio.capture(studio.grid(1, 1))
    with pytest.raises(NerfLabError, match="--rig grid"):
        api.lightfield(studio.folder, out)
    assert not out.exists()


@pytest.mark.parametrize("name", ["lightfield", "layers"])
def test_an_empty_scene_is_empty_by_either_name(studio, name):
    studio.cards = []
    method = open_image_based(name, studio.capture(studio.grid(2, 2)), "cpu")
    assert not method.render(studio.camera(0.5, 0.5)).opacity.any()
    assert np.isfinite(method.bounds).all()


def test_a_stored_file_reads_back_as_a_dataset_of_the_reported_quality(studio, tmp_path):
    studio.cards, studio.size = [(5.0, 1.2), studio.card], (45, 37)
    views = studio.capture(studio.grid(2, 7)[:-2])
    for record in store(studio, views, [2, 40]):
        path, out = studio.folder / record["file"], tmp_path / f"unpacked-{record['step']}"
        api.lightfield(path, out)
        unpacked = read_cameras(out / "transforms_train.json")
        before, after = (on_white(np.array(list(map(load_rgba8, v)))) for v in (views, unpacked))
        assert psnr(before, after) == pytest.approx(record["psnr"], abs=1e-3)
        assert record["psnr"] > 20 * np.log10(255 / record["step"]) + 7
        assert record["ratio"] == 12 * 45 * 37 * 4 / path.stat().st_size
        for view, back in zip(views, unpacked, strict=True):
            np.testing.assert_allclose(
                back.camera.camera_to_world, view.camera.camera_to_world, atol=1e-9
            )
            assert (back.camera.fx, back.camera.cx) == (view.camera.fx, view.camera.cx)


def test_one_4d_cosine_is_one_coefficient_beside_the_means():
    t, s, v, u = np.indices((3, 4, 8, 8)) + 0.5
    wave = (
        np.cos(np.pi * t / 3)
        * np.cos(np.pi * s / 2)
        * np.cos(np.pi * v / 8)
        * np.cos(3 * np.pi * u / 8)
    )
    strip = np.stack([np.rint(128 + 100 * wave)] * 3 + [0 * wave + 255], axis=-1).astype(np.uint8)
    assert len(codec.quantise(codec.transform(strip), 8)) == 3 * codec.ENTRY.itemsize


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.tuples(*[st.integers(1, 6)] * 2, *[st.integers(1, 20)] * 2), st.sampled_from([1, 7, 30]))
def test_the_error_of_any_strip_is_bounded_by_the_step(shape, step):
    strip = np.random.default_rng(shape).integers(0, 256, (*shape, 4), np.uint8)
    strip[..., 3] = 255
    restored = codec.restore(codec.quantise(codec.transform(strip), step), step, strip.shape)
    padding = codec.coefficient_count(strip.shape) / strip.size
    error = np.sqrt(np.mean((restored - strip.astype(float)) ** 2))
    assert error < 0.65 * step * np.sqrt(padding) + 0.5


@pytest.mark.parametrize("fault", ["cut", "text", "missing", "bytes", "cells", "size", "newer"])
def test_a_bad_file_gets_one_message_that_names_it(studio, tmp_path, fault):
    good = studio.folder / store(studio, studio.capture(studio.grid(2, 2)), [30])[0]["file"]
    with zipfile.ZipFile(good) as file:
        members = {name: file.read(name) for name in file.namelist()}
    header = json.loads(members["header.json"])
    header |= {
        "cells": {"cells": [[0, 0]]},
        "size": {"cameras": [{**camera, "width": 10**9} for camera in header["cameras"]]},
        "newer": {"format": 2},
    }.get(fault, {})
    members["header.json"] = json.dumps(header)
    members["0/0"] = b"\xff" * 60 if fault == "bytes" else members["0/0"]
    bad = tmp_path / "bad.lightfield"
    with zipfile.ZipFile(bad, "w", zipfile.ZIP_DEFLATED) as file:
        for name in list(members)[: -1 if fault == "missing" else None]:
            file.writestr(name, members[name])
    if fault in ("cut", "text"):
        bad.write_bytes(good.read_bytes()[:-40] if fault == "cut" else b"not a zip")
    with pytest.raises(NerfLabError, match=r"bad\.lightfield"):
        unpack_light_field(bad, tmp_path / "out")
    assert not list(tmp_path.glob("out/*.json"))
