"""What the add-on shows and imports has the field's sRGB colour in every working space."""

from pathlib import Path
from types import SimpleNamespace

import bpy
import numpy as np
import pytest
from nerflab.backend.core.camera import Camera, look_at
from nerflab.backend.imaging.images import write_depth, write_png
from nerflab.blender_nerf.common.pixels import pixels_of, read_pixels
from nerflab.blender_nerf.importers import Target
from nerflab.blender_nerf.importers.geometry import import_geometry
from nerflab.blender_nerf.importers.views import ListedView, import_views
from nerflab.synthetic.blender.volume_file import write_vdb
from PIL import Image

pytestmark = pytest.mark.skipif(bpy.app.version < (5, 0), reason="Blender 5 added working spaces")
in_every_space = pytest.mark.parametrize("space", ["Linear Rec.709", "Linear Rec.2020", "ACEScg"])

SRGB = np.array([204, 102, 51])  # the ball's


def work_in(space):
    bpy.ops.wm.set_working_color_space(working_space=space, convert_colors=True)
    assert bpy.data.colorspace.working_space == space


def centre_of_render(scene, engine, folder, above):
    scene.camera.location, scene.camera.rotation_euler = (*above[:2], 6), (0, 0, 0)
    scene.camera.data.type, scene.camera.data.ortho_scale = "ORTHO", 0.5
    render = scene.render
    render.engine, render.resolution_x, render.resolution_y = engine, 8, 8
    render.film_transparent, render.dither_intensity = True, 0
    render.filepath = str(folder / "render.png")
    scene.cycles.samples, scene.cycles.use_denoising = 64, False
    scene.view_settings.view_transform = "Standard"
    bpy.ops.render.render(write_still=True)
    return np.asarray(Image.open(folder / "render.png"))[2:6, 2:6].mean((0, 1))


@in_every_space
def test_f12(ball_scene, ball, tmp_path, space):
    work_in(space)
    found = centre_of_render(ball_scene, "NERFLAB", tmp_path, ball.centre)
    assert found == pytest.approx([*SRGB, 255], abs=1)


def test_the_viewport_follows_a_change_of_space(ball_scene, ball, monkeypatch):
    """There is no window to draw in, so this takes the pixels on their way to the texture."""
    from mathutils import Color, Matrix
    from nerflab.blender_nerf.engine import viewport

    uploads = []
    types = SimpleNamespace(
        Buffer=lambda kind, size, pixels: pixels,
        GPUTexture=lambda size, format, data: uploads.append(data.reshape(*size[::-1], 4)),
    )
    monkeypatch.setattr(viewport, "gpu", SimpleNamespace(types=types))
    view = SimpleNamespace(
        window_matrix=Matrix.Identity(4),
        view_matrix=Matrix.Translation(-ball.centre),
        view_perspective="ORTHO",
    )
    context = SimpleNamespace(region=SimpleNamespace(width=16, height=16), region_data=view)
    shown = viewport.Viewport(0)
    for space in ("Linear Rec.709", "ACEScg", "Linear Rec.2020"):
        work_in(space)
        uploads.clear()
        depsgraph = bpy.context.evaluated_depsgraph_get()
        while (line := shown.refresh(context, depsgraph)) or not shown._is_sharp:
            assert line in ("", "Loading the field")
        expected = Color(ball.srgb).from_srgb_to_scene_linear()
        assert uploads[-1][8, 8] == pytest.approx([*expected, 1], abs=2e-3)


@pytest.mark.parametrize("kind", ["points", "mesh", "volume"])
@pytest.mark.parametrize(
    "spaces",
    [("Linear Rec.2020",), ("ACEScg",), ("Linear Rec.709", "ACEScg"), ("ACEScg", "Linear Rec.709")],
    ids=" to ".join,
)
def test_geometry_also_after_the_file_is_converted(scene, tmp_path, kind, spaces):
    cells, origin = np.argwhere(np.ones((10, 10, 10))), np.array([4.55, -0.45, -0.45])
    colours = np.tile(SRGB.astype(np.uint8), (1000, 1))
    density = 4.0 * ((cells > 0) & (cells < 9)).all(1)  # colour fades in the outermost voxels
    np.savez(
        tmp_path / "geometry.npz",
        points=origin + cells * 0.1, point_colors=colours,
        vertices=np.float32([[3, -2, 0], [7, -2, 0], [5, 2, 0]]), vertex_colors=colours[:3],
        faces=[[0, 1, 2]], voxel_indices=cells, voxel_density=density,
        voxel_origin=origin, voxel_size=0.1, voxel_colors=((colours / 255 + 0.055) / 1.055) ** 2.4,
    )  # fmt: skip
    write_vdb(tmp_path / "geometry.npz", tmp_path / "volume.vdb")
    work_in(spaces[0])
    list(import_geometry(Target(scene, "new"), tmp_path, np.eye(4), {kind}))
    users = bpy.data.meshes["Cube"].color_attributes.new("Own", "FLOAT_COLOR", "POINT")
    users.data[0].color = (0.5, 0.25, 0.25, 1)
    work_in(spaces[-1])
    is_left = bpy.data.meshes["Cube"].color_attributes["Own"].data[0].color[0] == 0.5
    if len(spaces) > 1 and kind != "volume" and is_left:
        pytest.skip("this Blender, like 5.3.1, converts no mesh's float colours")
    scene.cycles.volume_biased = True  # much quicker to start
    found = centre_of_render(scene, "CYCLES", tmp_path, (5, 0))
    assert found[:3] == pytest.approx(SRGB, abs=3 if kind == "volume" else 1)


@in_every_space
@pytest.mark.parametrize("scale", [1.0, 2.0])
def test_views_reliefs_and_depth(scene, ball, tmp_path, space, scale):
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    work_in(space)
    camera = Camera(
        32, 32, 50, 50, 16, 16, look_at(ball.centre + np.array([0, -0.1, 4]), ball.centre)
    )
    frame, view = (
        ball.render(camera),
        ListedView("a", camera, tmp_path / "a.png", tmp_path / "a.exr"),
    )
    write_png(view.image, frame.rgba)
    write_depth(view.depth, frame.depth)
    kinds = {"views", "depth_images", "depth_meshes"}
    list(import_views(Target(scene, "new"), [view], np.diag([scale] * 3 + [1]), kinds))
    found = centre_of_render(scene, "CYCLES", tmp_path, ball.centre * scale)
    assert found == pytest.approx([*SRGB, 255], abs=1)
    background = bpy.data.objects["a"].data.background_images[0].image
    assert background.colorspace_settings.name == "sRGB"
    for pixels in (pixels_of(background), read_pixels(view.image)):
        assert pixels[16, 16, :3] * 255 == pytest.approx(SRGB, abs=0.5)
    depth = bpy.data.images["a.depth"]
    depth.buffers_free()
    assert depth.colorspace_settings.is_data
    np.testing.assert_allclose(pixels_of(depth)[::-1, :, 0], frame.depth * scale, rtol=1e-6)
    assert bpy.data.colorspace.working_space == space


def test_compare_this_view_has_the_same_truth(trained, quick_scene):
    """Of a glowing cube, since reflection itself differs between working spaces."""
    inputs = bpy.data.materials["Material"].node_tree.nodes["Principled BSDF"].inputs
    inputs["Base Color"].default_value = (0, 0, 0, 1)
    inputs["Emission Color"].default_value = (*((SRGB / 255 + 0.055) / 1.055) ** 2.4, 1)
    inputs["Emission Strength"].default_value, inputs["Specular IOR Level"].default_value = 1, 0
    quick_scene.render.resolution_x = quick_scene.render.resolution_y = 32
    work_in("ACEScg")
    bpy.ops.nerflab.compare_view()
    (truth,) = Path(trained.run_path).glob("views/*/truth/train/train_0000.png")
    assert np.asarray(Image.open(truth))[16, 16] == pytest.approx([*SRGB, 255], abs=1)
