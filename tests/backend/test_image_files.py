from dataclasses import replace

import numpy as np
import OpenEXR
import pytest
from nerflab.backend.core.camera import Camera
from nerflab.backend.core.dataset import View
from nerflab.backend.core.errors import NerfLabError
from nerflab.backend.core.readers.image_headers import image_size
from nerflab.backend.imaging.images import load_depth, load_rgba8, write_depth, write_png
from PIL import EpsImagePlugin, Image

CAMERA = Camera(6, 4, 5, 5, 3, 2, np.eye(4))
NOISE = np.random.default_rng(0).integers(0, 256, (4, 6, 4), np.uint8)


def colour_of(path, **fields):
    assert image_size(path) == (6, 4)
    return load_rgba8(View("v", CAMERA, path, **fields))


@pytest.mark.parametrize(
    ("name", "mode", "stored", "options", "expected"),
    [
        ("a.png", "RGBA", (1, 2, 3, 4), {}, (1, 2, 3, 4)),
        ("a.png", "L", 70, {}, (70, 70, 70, 255)),
        ("a.png", "LA", (70, 9), {}, (70, 70, 70, 9)),
        ("a.png", "I;16", 70 * 257, {}, (70, 70, 70, 255)),
        ("a.png", "1", 1, {}, (255, 255, 255, 255)),
        ("a.png", "P", (9, 8, 7), {"transparency": 0}, (9, 8, 7, 0)),
        ("a.jpg", "L", 70, {"progressive": True}, (70, 70, 70, 255)),
        ("a.jpg", "RGB", (70, 70, 70), {"comment": b"\xff\xc0 thumbnail"}, (70, 70, 70, 255)),
    ],
)
def test_every_kind_of_pixel(tmp_path, name, mode, stored, options, expected):
    Image.new(mode, (6, 4), stored).save(tmp_path / name, **options)
    assert (colour_of(tmp_path / name) == expected).all()


def test_sixteen_bit_colour_from_blender(tmp_path):
    import bpy

    bpy.utils.expose_bundled_modules()
    import OpenImageIO

    opaque = np.dstack([NOISE[..., :3], np.full((4, 6), 255, np.uint8)])
    assert OpenImageIO.ImageBuf(opaque.astype(np.uint16) * 257).write(str(tmp_path / "a.png"))
    assert (tmp_path / "a.png").read_bytes()[24] == 16
    np.testing.assert_array_equal(colour_of(tmp_path / "a.png"), opaque)


@pytest.mark.parametrize("layer", ["", "ViewLayer.Combined."])
def test_exr_is_linear_and_premultiplied(tmp_path, layer):
    values = {"R": 0.2158605 * 0.6, "G": 0, "B": 7, "A": 0.6}
    channels = {layer + name: np.full((4, 6), v, np.float16) for name, v in values.items()}
    OpenEXR.File({}, channels).write(str(tmp_path / "a.exr"))
    assert (colour_of(tmp_path / "a.exr") == (128, 0, 255, 153)).all()


def test_round_trips(tmp_path):
    write_png(tmp_path / "é 景.png", NOISE / 255)
    np.testing.assert_array_equal(colour_of(tmp_path / "é 景.png"), NOISE)
    depth = np.random.default_rng(0).uniform(1, 2, (4, 6)).astype(np.float32)
    depth[0, :4] = np.nan, np.inf, 1e10, -1
    write_depth(tmp_path / "é 景.exr", depth)
    assert list(OpenEXR.File(str(tmp_path / "é 景.exr")).channels()) == ["Z"]
    depth[0, :4] = 0
    np.testing.assert_array_equal(load_depth(View("v", CAMERA, None, tmp_path / "é 景.exr")), depth)


def test_masks_and_depth_of_another_size(tmp_path):
    write_png(tmp_path / "a.png", NOISE)
    Image.fromarray(np.array([[0, 1, 255]] * 2, np.uint8)).save(tmp_path / "small.png")
    view = View("v", CAMERA, tmp_path / "a.png", tmp_path / "small.png", 2, tmp_path / "small.png")
    np.testing.assert_array_equal(load_rgba8(view)[..., 3], NOISE[..., 3] * [0, 0, 1, 1, 1, 1])
    assert (load_depth(view) == [0, 0, 2, 2, 510, 510]).all()
    with pytest.raises(NerfLabError, match=r"small\.png is 3x2"):
        load_depth(replace(view, camera=CAMERA.resized(4, 16)))


CUTS = {
    "all": lambda content, half: b"",
    "end": lambda content, half: content[:half],
    "middle": lambda content, half: content[:half] + content[-half // 4 :],
    "zeroed": lambda content, half: content[:half] + bytes(len(content) - half),
}


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.exr"])
@pytest.mark.parametrize("cut", CUTS)
def test_a_truncated_file_gets_one_message(tmp_path, capfd, name, cut):
    noise, path = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8), tmp_path / name
    write_depth(path, noise) if name.endswith("exr") else Image.fromarray(noise).save(path)
    path.write_bytes(CUTS[cut](path.read_bytes(), path.stat().st_size // 2))
    view = View("v", CAMERA.resized(64, 64), path, path)
    with pytest.raises(NerfLabError, match=f"{name} is cut short"):
        load_depth(view) if name.endswith("exr") else load_rgba8(view)
    assert capfd.readouterr() == ("", "")


def test_a_jpeg_with_harmless_padding_is_read(tmp_path):
    Image.fromarray(NOISE[..., :3]).save(path := tmp_path / "a.jpg")
    clean = load_rgba8(View("v", CAMERA, path))
    path.write_bytes(path.read_bytes().replace(b"\xff\xda", b"pad\xff\xda", 1))
    assert np.array_equal(load_rgba8(View("v", CAMERA, path)), clean)


@pytest.mark.parametrize("layout", ["tiles", "parts", "bottom-up"])
def test_every_layout_of_exr_is_whole_until_it_is_cut(tmp_path, layout):
    depth, path = np.random.default_rng(0).random((40, 60), np.float32), tmp_path / "a.exr"
    header = {
        "tiles": {"type": OpenEXR.tiledimage, "tiles": OpenEXR.TileDescription()},
        "bottom-up": {"lineOrder": OpenEXR.DECREASING_Y},
    }.get(layout, {})
    names = "ZA" if layout == "parts" else "Z"
    OpenEXR.File([OpenEXR.Part(dict(header), {n: depth}, n) for n in names]).write(str(path))
    assert np.array_equal(load_depth(View("v", CAMERA.resized(60, 40), path, path)), depth)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(NerfLabError, match="cut short"):
        image_size(path)


def test_postscript_named_as_an_image_is_not_run(tmp_path, monkeypatch):
    monkeypatch.setattr(EpsImagePlugin, "Ghostscript", lambda *_: pytest.fail("It was run"))
    Image.new("RGB", (6, 4)).save(tmp_path / "a.tif", "EPS")
    with pytest.raises(NerfLabError, match="not an image"):
        load_rgba8(View("v", CAMERA, tmp_path / "a.tif"))


@pytest.mark.parametrize("values", [np.full((4, 6), None), np.full((4, 6), "a"), np.ones((0, 0))])
def test_depth_that_is_a_pickle_or_no_numbers_is_named(tmp_path, values):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(NerfLabError, match=r"a\.npy"):
        load_depth(View("v", CAMERA, tmp_path / "a.png", tmp_path / "a.npy"))
