import time

import numpy as np
import pytest
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.core.jobs.view_protocol import send_request, take_frame
from nerflab.backend.serving.view_server import ViewServer, linear_premultiplied

CAMERA = Camera(400, 300, 500, 500, 190, 160, look_at(np.array([4.0, 1, 2]), np.zeros(3)))


def ask(folder, channel, serial, kind, camera=CAMERA):
    request = {"camera": camera and camera.to_json(), "crop": None, "kind": kind}
    send_request(folder, channel, serial, request)


def next_frame(server, folder, channel):
    while not (frame := take_frame(folder, channel)):
        server.step()
        time.sleep(0.001)
    return frame


def test_a_coarse_frame_comes_first_and_the_bands_then_join_exactly(ball, tmp_path):
    server = ViewServer(ball, tmp_path)
    ask(tmp_path, 1, 1, "uncertainty")
    coarse, sharp = (next_frame(server, tmp_path, 1) for _ in range(2))
    assert not coarse.sharp and coarse.rgba_linear.size < sharp.rgba_linear.size / 4
    assert sharp.sharp
    assert not list(tmp_path.iterdir())

    unbanded = ViewServer(ball, tmp_path, in_bands=False)
    ask(tmp_path, 1, 2, "uncertainty")
    _, whole = (next_frame(unbanded, tmp_path, 1) for _ in range(2))
    np.testing.assert_allclose(sharp.rgba_linear, whole.rgba_linear, atol=0.02)


def test_the_heat_map_is_brighter_where_the_field_is_less_sure(ball, tmp_path):
    camera = CAMERA.resized(80, 60)
    ask(tmp_path, 1, 1, "uncertainty", camera)
    heat = next_frame(ViewServer(ball, tmp_path), tmp_path, 1).rgba_linear[::-1]
    frame = ball.render(camera)
    hit = frame.depth > 0
    np.testing.assert_array_equal(heat[..., 3], frame.opacity)
    assert np.corrcoef(heat[hit][:, 0], frame.uncertainty[hit])[0, 1] > 0.95


def test_a_new_request_replaces_only_its_own_channels_work(ball, tmp_path, monkeypatch):
    monkeypatch.setattr("nerflab.backend.serving.view_server._REST_SECONDS", 0)
    server = ViewServer(ball, tmp_path)
    for channel in (1, 2, 11):
        ask(tmp_path, channel, channel, "colour")
    server.step()
    ask(tmp_path, 1, 20, "colour")
    ask(tmp_path, 11, 21, "colour", camera=None)
    while server.step():
        pass
    frames = [take_frame(tmp_path, channel) for channel in (1, 2, 11)]
    assert [frame.serial if frame and frame.sharp else None for frame in frames] == [20, 2, None]


def test_colour_is_made_linear_before_it_is_premultiplied():
    pixels = np.float32([[[0.5, 0.02, 1, 0.5], [1, 1, 1, 0]]])
    expected = [0.214041 / 2, 0.001548 / 2, 0.5, 0.5, 0, 0, 0, 0]
    assert linear_premultiplied(pixels).ravel() == pytest.approx(expected, abs=1e-6)
