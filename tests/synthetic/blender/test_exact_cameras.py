import bpy
import numpy as np
import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.synthetic.blender.cameras import read_camera
from nerflab.synthetic.blender.image_files import read_image
from nerflab.synthetic.blender.passes import capture


def position_pass(shop):
    """What Blender itself sees through the scene's camera."""
    scene = shop.scene
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 1, False
    bpy.context.view_layer.use_pass_position = True
    bpy.ops.render.render()
    capture(scene, shop.folder / "truth")
    pixels, spec = read_image(shop.folder / "truth.exr")
    return pixels[..., [spec.channelindex(f"ViewLayer.Position.{axis}") for axis in "XYZ"]]


def assert_exact(exported, index, positions):
    camera = exported.cameras()[index]
    pixels, depth = camera.project(positions.astype(float))
    assert np.abs(pixels - camera.pixel_centres()).max() < 0.01
    np.testing.assert_allclose(exported.image(index, ".depth.exr"), depth, rtol=2e-5)
    written = np.array(exported.json()["frames"][index]["transform_matrix"])[:3, :3]
    np.testing.assert_allclose(written @ written.T, np.eye(3), atol=1e-9)
    assert np.linalg.det(written) > 0


@pytest.mark.parametrize("fit", ["AUTO", "HORIZONTAL", "VERTICAL"])
@pytest.mark.parametrize("size", [(61, 35), (35, 61), (44, 40)])
@pytest.mark.parametrize("aspect", [(1, 1), (1.5, 1), (1, 1.3)])
def test_every_fit_shape_shift_aspect_and_percentage(shop, fit, size, aspect):
    shop.add("plane", size=60, rotation=(0.2, 0.3, 0))
    shop.camera((0.3, -1, 6), (0.2, 0.1, 0.7), sensor_fit=fit, lens=41, shift_x=0.13, shift_y=-0.07)
    render = shop.scene.render
    render.resolution_x, render.resolution_y, render.resolution_percentage = *size, 73
    render.pixel_aspect_x, render.pixel_aspect_y = aspect
    positions = position_pass(shop)
    exported = shop.export(rig="cameras", resolution=None)
    assert_exact(exported, 0, positions)
    assert "lens shift" in exported.notes
    assert ("pixel aspect" in exported.notes) == (aspect != (1, 1))


@pytest.mark.parametrize(
    ("size", "fit", "focal_px"), [((1080, 1920), "AUTO", 2666.7), ((1920, 1080), "VERTICAL", 2250)]
)
def test_focal_lengths_that_peers_get_wrong(shop, size, fit, focal_px):
    camera = shop.camera(lens=50, sensor_width=36, sensor_height=24, sensor_fit=fit)
    assert read_camera(camera, shop.scene.render, size).fx == pytest.approx(focal_px, abs=0.05)


def test_a_scaled_parented_constrained_zooming_camera(shop):
    shop.add("plane", size=80, rotation=(0.1, 0.2, 0))
    target = shop.add("cube", size=0.5)
    camera = shop.camera((1, -1, 3))
    camera.parent = crane = bpy.data.objects.new("Crane", None)
    shop.scene.collection.objects.link(crane)
    camera.scale, crane.scale = (0.5, 2, 3), (2, 2, 2)
    camera.constraints.new("TRACK_TO").target = target
    shop.animate(crane, "rotation_euler", {1: (0, 0, 0), 5: (0, 0.2, 2)})
    shop.animate(camera.data, "lens", {1: 35, 5: 80})
    shop.scene.unit_settings.scale_length = 0.01
    shop.scene.render.resolution_x, shop.scene.render.resolution_y = 32, 20
    truths = []
    for frame in (1, 3, 5):
        shop.scene.frame_set(frame)
        truths.append(position_pass(shop))
    exported = shop.export(rig="animation", frame_step=2, resolution=None, test_views=2)
    for index, positions in enumerate(truths):
        assert_exact(exported, index, positions)
    assert "changing zoom" in exported.notes
    assert "fl_x" not in exported.json("transforms.json")  # nerfstudio would prefer it
    assert exported.record["metres_per_unit"] == pytest.approx(0.01)
    held_out = [frame["scene_frame"] for frame in exported.json("transforms_test.json")["frames"]]
    assert 1 < held_out[0] < 3 < held_out[1] < 5


def test_hidden_and_excluded_cameras_still_follow_their_parent(shop):
    parent = shop.add("cube", location=(2, 0, 0))
    hidden, excluded = shop.camera(name="A"), shop.camera((0, 1, 6), name="Б камера")
    hidden.parent = excluded.parent = parent
    hidden.hide_viewport = True
    shop.collection("Off", excluded)
    bpy.context.view_layer.layer_collection.children["Off"].exclude = True
    exported = shop.export(rig="cameras")
    np.testing.assert_allclose([c.position for c in exported.cameras()], [(2, 0, 6), (2, 1, 6)])
    assert [frame["source"] for frame in exported.json()["frames"]] == ["A", "Б камера"]


def test_markers_switch_the_animated_camera(shop):
    shop.add("cube")
    shop.scene.frame_end = 2
    for frame, height in ((1, 6), (2, 9)):
        marker = shop.scene.timeline_markers.new("Cut", frame=frame)
        marker.camera = shop.camera((0, 0, height))
    exported = shop.export(rig="animation", test_views=1)
    assert [exported.image(i, ".depth.exr")[12, 12] for i in (0, 1)] == pytest.approx([5, 8])
    assert exported.result["views"] == {"train": 2} and "coincide" in exported.notes


@pytest.mark.parametrize(("kind", "word"), [("ORTHO", "orthographic"), ("PANO", "panoramic")])
def test_other_projections_are_refused_by_name(shop, kind, word):
    shop.add("cube")
    shop.camera(name="Wide", type=kind)
    with pytest.raises(NerfLabError, match=f'"Wide" is {word}'):
        shop.export(shop.folder / "out", rig="cameras")
    assert not (shop.folder / "out").exists()
