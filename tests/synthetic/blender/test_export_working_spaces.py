"""One colour, sRGB (200, 120, 60), must leave every working space as itself."""

import json

import bpy
import numpy as np
import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.synthetic.blender.image_files import write_image
from nerflab.synthetic.blender.loading import open_scene
from nerflab.synthetic.blender.snapshot import start_export

pytestmark = pytest.mark.skipif(bpy.app.version < (5, 0), reason="Blender 5 added working spaces")

SRGB = np.array([200, 120, 60])
LINEAR = tuple(((SRGB / 255 + 0.055) / 1.055) ** 2.4)
WIDE = ("Linear Rec.2020", "ACEScg")


def work_in(space, convert=True):
    bpy.ops.wm.set_working_color_space(working_space=space, convert_colors=convert)
    assert bpy.data.colorspace.working_space == space


def assert_is_the_colour(exported, view=0):
    assert np.abs(exported.image(view)[12, 12] - [*SRGB, 255]).max() <= 1
    assert exported.image(view, ".hdr.exr")[12, 12] == pytest.approx([*LINEAR, 1], abs=2e-3)


@pytest.mark.parametrize("space", ["Linear Rec.709", *WIDE])
def test_pngs_are_srgb_and_exrs_are_rec709_with_untouched_passes(shop, space):
    shop.add("cube", glow=LINEAR)
    shop.save()
    usual = shop.export()
    shop.reopen()
    work_in(space)
    exported = shop.export(hdr=True)
    assert_is_the_colour(exported)
    assert exported.record["colour"]["working_space"] == space
    for suffix in (".normal.exr", ".depth.exr", ".objects.png"):
        assert np.array_equal(exported.image(0, suffix), usual.image(0, suffix))


def test_unsaved_paint_keeps_its_colour(shop):
    work_in("ACEScg")
    write_image(shop.folder / "a.exr", np.ones((2, 2, 4), np.float32), "RGBA")
    write_image(shop.folder / "a.png", np.full((2, 2, 3), 65535, np.uint16), "RGB")
    images = [bpy.data.images.load(str(shop.folder / name)) for name in ("a.exr", "a.png")]
    images += [bpy.data.images.new("New", 2, 2, float_buffer=each) for each in (True, False)]
    in_acescg = (0.42003, 0.21322, 0.07179)
    for number, image in enumerate(images):
        image.pixels.foreach_set(
            np.float32([*(in_acescg if image.is_float else SRGB / 255), 1] * 4)
        )
        shop.paint(shop.add("plane", glow=(1, 1, 1), location=(9 * number, 0, 0)), image)
        shop.camera((9 * number, 0, 3), name=f"Camera {number}")
    job = start_export(bpy.context, shop.folder / "out", shop.settings(rig="cameras", hdr=True))
    exported = shop.read(job.wait())
    found = np.array([exported.image(view)[12, 12, :3] for view in range(len(images))])
    assert np.abs(found - SRGB).max() <= 1, found


def test_a_gltf_file_is_rec709_whatever_was_open(shop):
    shop.add("cube", glow=LINEAR)
    bpy.ops.export_scene.gltf(filepath=str(shop.folder / "cube.glb"))
    work_in("ACEScg")
    open_scene(shop.folder / "cube.glb")
    for node in bpy.data.materials[0].node_tree.nodes:
        if node.type == "BSDF_PRINCIPLED":  # it would add a reflection of the sky
            node.inputs["Specular IOR Level"].default_value = 0
    assert_is_the_colour(shop.export(hdr=True))


def test_resuming_refuses_another_working_space(shop):
    shop.add("cube", glow=LINEAR)
    shop.save()
    out = shop.export(shard="0/2").folder
    shop.reopen()
    work_in("ACEScg", convert=False)
    shop.save()
    with pytest.raises(NerfLabError, match=r"working space Linear Rec\.709"):
        shop.resume(out)


def test_an_export_that_began_with_hdr_in_its_working_space_ends_so(shop):
    shop.add("cube", glow=LINEAR)
    work_in("ACEScg")
    in_acescg = bpy.data.materials["Glow"].node_tree.nodes["Emission"].inputs[0].default_value[:]
    shop.save()
    begun = shop.export(shard="0/2", hdr=True)
    del begun.record["colour"]["working_space"]
    (begun.folder / "nerflab/export.json").write_text(json.dumps(begun.record))
    assert shop.resume(begun.folder).image(1, ".hdr.exr")[12, 12] == pytest.approx(in_acescg, 1e-4)
