import os

import bpy
import numpy as np
import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.synthetic.blender.loading import open_scene, start_empty
from nerflab.synthetic.blender.shading import node_tree_of
from nerflab.synthetic.launch import export_file
from PIL import Image

LINEAR, SRGB = (0.5, 0.2, 0.05), (188, 124, 63)


def test_colour_is_plain_srgb_with_straight_alpha(shop):
    shop.add("uv_sphere", glow=LINEAR)
    shop.scene.view_settings.exposure, shop.scene.view_settings.gamma = 2, 1.4
    exported = shop.export(samples=16, view_transform="standard")
    rgba, hdr = exported.image(), exported.image(0, ".hdr.exr")
    assert ((rgba[..., 3] > 0) & (rgba[..., 3] < 255)).any() and rgba[0, 0, 3] == 0
    assert np.abs(rgba[rgba[..., 3] > 0, :3].astype(int) - SRGB).max() <= 1
    np.testing.assert_allclose(hdr[..., :3], hdr[..., 3:] * LINEAR, atol=1e-4)
    assert exported.json()["view_transform"] == "Standard" and "exposure" in exported.notes


def test_the_scenes_view_transform_is_baked_on_request_and_recorded(shop):
    shop.add("uv_sphere", glow=(4, 2, 1))
    exported = shop.export(view_transform="scene", hdr=True)
    assert exported.json()["view_transform"] == exported.record["colour"]["view_transform"] == "AgX"
    assert exported.image()[12, 12, :3].max() < 250
    np.testing.assert_allclose(exported.image(0, ".hdr.exr")[12, 12], (4, 2, 1, 1), rtol=1e-3)


def test_depth_is_never_blended_and_masks_name_the_objects(shop):
    shop.add("plane", "Près 近", size=1, location=(0, 0, 2), rotation=(0, 0, 0.4))
    shop.add("plane", "Far", size=3, rotation=(0, 0, 0.2))
    shop.camera()
    exported = shop.export(rig="cameras", samples=16, resolution=(40, 40))
    depth, mask = exported.image(0, ".depth.exr"), exported.image(0, ".objects.png")
    ids = exported.record["object_ids"]
    assert set(np.unique(depth.round(4))) == {0, 4, 6}
    assert np.array_equal(mask > 0, depth > 0)
    assert (mask[depth.round() == 4] == ids["Près 近"]).mean() > 0.9
    assert (mask[depth.round() == 6] == ids["Far"]).mean() > 0.95


def test_normals_are_unit_vectors_in_world_space(shop):
    shop.add("uv_sphere", location=(3, 1, 0)).data.shade_smooth()
    exported = shop.export(samples=8, view_transform="scene", resolution=(48, 48))
    normal, hit = exported.image(0, ".normal.exr"), exported.image(0, ".depth.exr") > 0
    np.testing.assert_allclose(np.linalg.norm(normal, axis=2), hit, atol=1e-3)
    assert np.einsum("ij,ij->i", normal[hit], exported.surface() - (3, 1, 0)).min() > 0.95


def test_the_world_can_be_the_background(shop):
    shop.add("cube")
    shop.scene.world = bpy.data.worlds.new("World")
    node_tree_of(shop.scene.world).nodes["Background"].inputs[0].default_value = (*LINEAR, 1)
    exported = shop.export(background="world")
    assert np.abs(exported.image()[0, 0].astype(int) - (*SRGB, 255)).max() <= 1
    assert exported.image(0, ".depth.exr")[0, 0] == 0 and "no light" not in exported.notes


def test_what_would_spoil_the_data_is_switched_off(shop):
    cube, camera = shop.add("cube", glow=LINEAR, rotation=(0.3, 0.4, 0)), shop.camera()
    shop.animate(cube, "location", {0: (-2, 0, 0), 2: (2, 0, 0)})
    shop.scene.frame_set(1)
    shop.scene.sequence_editor_create()
    path = shop.save()
    clean = shop.export(rig="cameras")

    bpy.ops.wm.open_mainfile(filepath=str(path))
    scene, render, camera = shop.scene, shop.scene.render, shop.scene.camera
    camera.data.dof.use_dof, camera.data.dof.aperture_fstop = True, 0.1
    camera.data.clip_start, camera.data.clip_end = 5, 5.5
    render.use_motion_blur = render.use_stamp = render.use_multiview = True
    render.use_border = render.use_crop_to_border = True
    render.border_max_x, render.dither_intensity, scene.cycles.filter_width = 0.5, 2, 8
    scene.view_layers.new("Other").samples = 9
    length = {"length": 9} if bpy.app.version >= (5, 0) else {"frame_end": 9}
    scene.sequence_editor.strips.new_effect("Black", "COLOR", 1, 0, **length)
    if bpy.app.version >= (5, 0):
        scene.compositing_node_group = bpy.data.node_groups.new("Black", "CompositorNodeTree")
    else:
        scene.use_nodes = True
        scene.node_tree.links.clear()
    spoilt = shop.export(rig="cameras")
    for suffix in (".png", ".depth.exr"):
        assert np.array_equal(spoilt.image(0, suffix), clean.image(0, suffix))
    for name in ("depth of field", "motion blur", "border", "compositor", "sequencer"):
        assert name in spoilt.notes and name not in clean.notes


@pytest.mark.parametrize("time", [False, True])
def test_animation_is_held_still_unless_views_carry_a_time(shop, time):
    shop.animate(shop.add("plane", size=9), "location", {1: (0, 0, 0), 3: (0, 0, 2)})
    shop.animate(shop.camera(), "location", {1: (0, 0, 6), 3: (1, 0, 6)})
    exported = shop.export(rig="animation", time=time)
    heights = [exported.surface(index)[:, 2].mean() for index in range(3)]
    assert heights == pytest.approx([0, 1, 2] if time else [0, 0, 0], abs=1e-4)
    times = [frame.get("time") for frame in exported.json()["frames"]]
    assert times == ([0, 0.5, 1] if time else [None] * 3)


def test_a_moving_subject_stays_in_view_of_placed_cameras(shop):
    shop.animate(shop.add("cube"), "location", {1: (0, 0, 0), 3: (6, 0, 0)})
    exported = shop.export(time=True, train_views=3, resolution=(48, 48))
    for index, frame in enumerate(exported.json()["frames"]):
        centre = (6 * frame["time"], 0, 0)
        assert np.abs(exported.surface(index) - centre).max() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("damage", ["missing", "garbage"])
def test_a_bad_texture_is_reported_before_rendering(shop, damage):
    path = shop.folder / "wood.png"
    Image.new("RGB", (4, 4), SRGB).save(path)
    cube = shop.add("cube", glow=LINEAR)
    texture = shop.paint(cube, bpy.data.images.load(str(path)))
    path.unlink() if damage == "missing" else path.write_bytes(b"not a picture")
    with pytest.raises(NerfLabError, match=r"wood\.png.*allow_missing"):
        shop.export(shop.folder / "out")
    assert not (shop.folder / "out").exists()
    assert "wood.png" in shop.export(allow_missing=True).notes
    cube.active_material.node_tree.links.remove(texture.outputs["Color"].links[0])
    assert "wood.png" not in shop.export().notes


def test_a_missing_library_is_reported_before_rendering(shop):
    shop.add("cube", "Chair")
    library = shop.save("furniture.blend")
    start_empty()
    with bpy.data.libraries.load(str(library), link=True) as (_, linked):
        linked.objects = ["Chair"]
    shop.scene.collection.objects.link(linked.objects[0])
    path = shop.save()
    assert shop.export().result["bounds"][1] == [1, 1, 1]
    library.unlink()
    open_scene(path)
    with pytest.raises(NerfLabError, match=r"furniture\.blend"):
        shop.export()


def test_only_a_scene_with_no_light_at_all_is_lit(shop):
    shop.add("cube", glow=LINEAR)
    assert "no light" not in shop.export().notes
    bpy.data.objects["Cube"].data.materials.clear()
    exported = shop.export()
    assert "no light" in exported.notes and 120 < exported.image()[12, 12, 0] < 255


@pytest.mark.skipif(
    not os.environ.get("NERFLAB_TEST_EEVEE"),
    reason="EEVEE needs OpenGL and is slow in software; set NERFLAB_TEST_EEVEE=1",
)
def test_eevee_gives_the_same_passes(shop):
    shop.add("plane", "Sheet", size=2, glow=LINEAR, rotation=(0.2, 0, 0))
    shop.camera(shift_x=0.1)
    path, settings = shop.save(), shop.options(rig="cameras", engine="eevee", samples=16)
    eevee = shop.read(export_file(path, shop.folder / "eevee", settings))
    cycles = shop.export(rig="cameras", samples=16)
    for suffix, tolerance in {
        ".png": 1,
        ".depth.exr": 0.02,
        ".normal.exr": 0.01,
        ".objects.png": 0,
    }.items():
        for pixel in ((12, 10), (0, 23)):
            expected = cycles.image(0, suffix)[pixel].astype(float)
            np.testing.assert_allclose(eevee.image(0, suffix)[pixel], expected, atol=tolerance)
