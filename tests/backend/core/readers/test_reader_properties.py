"""Whatever a file holds, it is read to sound cameras or refused with one message."""

import copy
import json
import struct
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.core.readers.limits import MAX_VIEWS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
quick = settings(
    max_examples=200, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
KEYS = [
    "w", "h", "fl_x", "fl_y", "cx", "cy", "k1", "p2", "camera_angle_x", "y_fov", "camera_model",
    "distortion_params", "file_path", "depth_path", "depth_file_path", "mask_path", "time",
    "integer_depth_scale", "depth_scaling_factor", "transform_matrix", "frames", "test_filenames",
    "nerflab_format",
]  # fmt: skip
EXTREMES = st.sampled_from([5e-324, 1e-300, 1e308, 10**400, "..", "/", "a\0b", "x" * 300, "\ud800"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | EXTREMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=3,
)
DAMAGE = st.tuples(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=8))


def assert_sound_or_refused(path):
    try:
        dataset = read_dataset(path, require_images=False)
    except NerfLabError as error:
        assert str(path.parent) in str(error) or ": the size" in str(error)
        return
    for view in (view for views in dataset.splits.values() for view in views):
        assert json.dumps([view.camera.to_json(), view.depth_scale], allow_nan=False)
        assert min(view.camera.fx, view.camera.fy, view.camera.width, view.camera.height) > 0
        assert view.camera.rotation.T @ view.camera.rotation == pytest.approx(np.eye(3), abs=1e-9)


def damaged(content, damage):
    share, removed, inserted = damage
    start = int(share * len(content))
    return content[:start] + inserted + content[start + removed :]


@quick
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=1, max_size=2), st.booleans())
def test_any_value_in_any_field(sample, fields, in_frame):
    spoilt = copy.deepcopy(sample)
    (spoilt.frames[1] if in_frame else spoilt.top).update(fields)
    (spoilt.folder / "transforms.json").write_text(
        json.dumps({"frames": spoilt.frames, **spoilt.top})
    )
    assert_sound_or_refused(spoilt.folder)


@quick
@given(st.integers(0, 3), st.integers(0, 3), st.floats() | EXTREMES)
def test_any_number_in_a_pose(sample, row, column, value):
    spoilt = copy.deepcopy(sample)
    spoilt.frames[1]["transform_matrix"][row][column] = value
    assert_sound_or_refused(spoilt.save())


COLMAP = {
    "cameras.txt": b"1 PINHOLE 40 30 50 50 20 15\n",
    "images.txt": b"1 1 0 0 0 1 2 3 1 v0.png\n1.5 2.5 -1\n2 0 1 0 0 1 2 3 1 v1.png\n\n",
    "cameras.bin": struct.pack("<QIIQQ4d", 1, 1, 1, 40, 30, 50, 50, 20, 15),
    "images.bin": struct.pack("<QI7dI7sQ", 1, 1, 1, 0, 0, 0, 1, 2, 3, 1, b"v0.png", 0),
}


@quick
@given(st.sampled_from(sorted(COLMAP)), DAMAGE)
def test_any_damage_to_a_colmap_model(sample, name, damage):
    for each, content in COLMAP.items():
        (sample.folder / each).unlink(missing_ok=True)
        if each[-3:] == name[-3:]:
            (sample.folder / each).write_bytes(
                damaged(content, damage) if each == name else content
            )
    assert_sound_or_refused(sample.folder)


@quick
@given(st.sampled_from([zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]), DAMAGE)
def test_any_damage_to_a_zip(sample, tmp_path, compression, damage):
    archive = tmp_path / "data.zip"
    with zipfile.ZipFile(archive, "w", compression) as opened:
        opened.write(sample.save() / "transforms.json", "transforms.json")
    archive.write_bytes(damaged(archive.read_bytes(), damage))
    assert_sound_or_refused(archive)


def test_too_many_views_are_refused_before_any_is_parsed(sample):
    (sample.folder / "transforms.json").write_text('"transform_matrix"' * (MAX_VIEWS + 1))
    with pytest.raises(NerfLabError, match="more than 100,000 views"):
        read_dataset(sample.folder)


def test_a_newer_format_is_recognised_whatever_its_layout(sample):
    (sample.folder / "transforms.json").write_text('{"nerflab_format": 7, "views": []}')
    with pytest.raises(NerfLabError, match=r"newer NeRF Lab \(format 7\)"):
        read_dataset(sample.folder)


def test_a_rescaled_image_is_named(sample):
    sample.image("images/v1.png", (20, 15))
    assert any("v1.png is rescaled" in each for each in read_dataset(sample.save()).warnings)
