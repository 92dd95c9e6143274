"""The NERFLAB engine against Cycles' render of the same ball."""

import shutil

import bpy
import numpy as np
import OpenEXR
import pytest
from nerflab.backend.core.files.atomic import write_json
from nerflab.blender_nerf.engine.field_placement import behind, camera_from_projection
from PIL import Image


@pytest.fixture
def stage(ball_scene, ball):
    scene = ball_scene
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    bpy.ops.mesh.primitive_uv_sphere_add(
        segments=128, ring_count=64, radius=ball.radius, location=ball.centre
    )
    material = bpy.data.materials["Material"]
    emission = material.node_tree.nodes.new("ShaderNodeEmission")
    emission.inputs["Color"].default_value = (*((ball.srgb + 0.055) / 1.055) ** 2.4, 1)
    output = material.node_tree.get_output_node("ALL")
    material.node_tree.links.new(emission.outputs[0], output.inputs["Surface"])
    bpy.context.object.data.materials.append(material)
    render = scene.render
    render.resolution_x, render.resolution_y, render.dither_intensity = 96, 64, 0
    scene.cycles.samples, scene.cycles.use_denoising, scene.cycles.filter_width = 1, False, 0.01
    scene.camera.data.lens = 90
    scene.view_layers[0].use_pass_z = True
    return scene


def render(scene, engine, folder):
    """Display colour (0 to 255) and the depth pass."""
    scene.render.engine = engine
    bpy.ops.render.render()
    result, formats = bpy.data.images["Render Result"], scene.render.image_settings
    for media, kind, name in (
        ("MULTI_LAYER_IMAGE", "OPEN_EXR_MULTILAYER", "r.exr"),
        ("IMAGE", "PNG", "r.png"),
    ):
        if bpy.app.version >= (5, 0):
            formats.media_type, formats.use_exr_interleave = media, True
        formats.file_format, formats.color_mode = kind, "RGBA"
        result.save_render(str(folder / name), scene=scene)
    channels = OpenEXR.File(str(folder / "r.exr"), separate_channels=True).channels()
    colour = np.asarray(Image.open(folder / "r.png"), float)
    return colour, channels["ViewLayer.Depth.Z"].pixels.astype(float)


def assert_matches_cycles(scene, folder):
    (truth, true_depth), (colour, depth) = (render(scene, e, folder) for e in ("CYCLES", "NERFLAB"))
    hit = true_depth < 1e9
    assert 100 < hit.sum() < hit.size
    agree = hit == (depth < 1e9)
    assert (~agree).sum() <= 3  # the mesh is not quite round
    assert np.abs(colour - truth)[agree].max() <= 1
    assert np.median(np.abs(depth - true_depth)[hit]) < 2e-3
    assert (depth[agree & ~hit] > 1e9).all()


@pytest.mark.parametrize("transform", ["Standard", "AgX"])
@pytest.mark.parametrize("transparent", [False, True])
def test_colour_goes_through_the_view_transform_once(stage, tmp_path, transform, transparent):
    stage.view_settings.view_transform, stage.render.film_transparent = transform, transparent
    assert_matches_cycles(stage, tmp_path)


def test_shift_pixel_aspect_and_a_scaled_camera(stage, tmp_path):
    stage.camera.data.shift_x, stage.camera.data.shift_y = 0.1, -0.05
    stage.render.pixel_aspect_x, stage.camera.scale = 1.4, (2, 2, 2)
    assert_matches_cycles(stage, tmp_path)


def test_render_border(stage, tmp_path):
    render = stage.render
    render.use_border = render.use_crop_to_border = True
    render.border_min_x, render.border_max_x, render.border_min_y = 0.21, 0.83, 0.37
    assert_matches_cycles(stage, tmp_path)


@pytest.mark.parametrize("kind", ["PERSP", "ORTHO"])
def test_the_empty_moves_turns_and_scales_the_field(stage, tmp_path, kind):
    sphere = bpy.context.object
    stage.camera.data.type, stage.camera.data.ortho_scale = kind, 6
    bpy.ops.nerflab.add_empties()
    assert_matches_cycles(stage, tmp_path)
    for each in (sphere, stage.nerflab.field_object):
        each.location, each.scale, each.rotation_euler = (-0.4, 0.1, 0.3), [1.3] * 3, (1, 2, 3)
    assert_matches_cycles(stage, tmp_path)


def test_the_uncertainty_pass_is_in_scene_units(stage, tmp_path, ball):
    bpy.ops.nerflab.add_empties()
    stage.nerflab.field_object.scale = [1.5] * 3
    depth = render(stage, "NERFLAB", tmp_path)[1]
    channels = OpenEXR.File(str(tmp_path / "r.exr"), separate_channels=True).channels()
    expected = np.where(depth < 1e9, 1.5 * ball.spread * (depth / 1.5) ** 2, 0)
    assert expected.max() > 0.1
    np.testing.assert_allclose(channels["ViewLayer.Uncertainty.X"].pixels, expected, rtol=2e-3)


def test_a_normalised_dataset_returns_to_the_scene(stage, tmp_path, ball):
    to_dataset = np.diag([0.8, 0.8, 0.8, 1])
    to_dataset[:3, 3] = 0.1
    record = {"nerflab_format": 1, "view_transform": "Standard"}
    record["scene_to_dataset"] = to_dataset.tolist()
    write_json(tmp_path / "dataset/transforms_train.json", record)
    bpy.context.object.location, bpy.context.object.scale = (ball.centre - 0.1) / 0.8, [1.25] * 3
    assert_matches_cycles(stage, tmp_path)


def test_the_box_crops_the_field(stage, tmp_path, ball):
    bpy.ops.nerflab.add_empties()
    whole = render(stage, "NERFLAB", tmp_path)[1] < 1e9
    stage.nerflab.crop_object.location.z += ball.radius
    half = render(stage, "NERFLAB", tmp_path)[1] < 1e9
    assert 0.5 < half.sum() / whole.sum() < 0.85
    assert half[whole.any(1)][0].any() and not half[whole.any(1)][-1].any()


def test_an_animation_follows_the_empty(stage, tmp_path):
    bpy.ops.nerflab.add_empties()
    empty = stage.nerflab.field_object
    for frame, scale in ((1, 1.0), (2, 0.5)):
        empty.scale = [scale] * 3
        empty.keyframe_insert("scale", frame=frame)
    stage.frame_end, stage.render.engine, stage.render.film_transparent = 2, "NERFLAB", True
    stage.render.filepath = str(tmp_path / "frame")
    bpy.ops.render.render(animation=True)
    first, second = (np.asarray(Image.open(tmp_path / f"frame000{n}.png"))[..., 3] for n in (1, 2))
    assert second.sum() / first.sum() == pytest.approx(0.25, abs=0.02)


def test_uneven_scale_and_a_deleted_run_are_explained(stage, tmp_path):
    bpy.ops.nerflab.add_empties()
    stage.nerflab.field_object.scale.x = 2
    with pytest.raises(RuntimeError, match="same positive scale"):
        render(stage, "NERFLAB", tmp_path)
    shutil.rmtree(tmp_path / "run")
    with pytest.raises(RuntimeError, match="Choose another run"):
        render(stage, "NERFLAB", tmp_path)


def test_an_orthographic_viewport_sees_the_field_around_its_own_position(ball):
    pose = np.eye(4)
    pose[:3, 3] = ball.centre
    camera = behind(camera_from_projection(np.eye(4), pose, 9, 9), ball.bounds)
    depth = ball.render(camera).depth[4, 4]
    assert depth > 0
    assert camera.position[2] - depth == pytest.approx(ball.centre[2] + ball.radius)
