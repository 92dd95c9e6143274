import bpy
import numpy as np
import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.synthetic.blender.loading import open_scene
from nerflab.synthetic.blender.scenes import save_scene
from nerflab.synthetic.blender.snapshot import start_export
from nerflab.synthetic.blender.view_planning import plan_views
from nerflab.synthetic.launch import export_file
from nerflab.synthetic.scene_exports import OBJECT_SCENES
from PIL import Image


def test_a_factory_scene_under_an_odd_path_runs_none_of_its_scripts(shop):
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    bpy.data.objects["Camera"].name = "NeRF Lab"
    script = bpy.data.texts.new("startup.py")
    script.write(f"open({str(shop.folder / 'ran')!r}, 'w')")
    script.use_module = True
    path = shop.save("scène 場景 #1.blend")
    before = path.read_bytes()
    out = shop.folder / "données набор #{1}" / "v1.0"
    exported = shop.read(export_file(path, out, shop.options(samples=None)))
    np.testing.assert_allclose(np.abs(exported.surface()).max(1), 1, atol=1e-4)
    assert not (shop.folder / "ran").exists() and "not run" in exported.notes
    assert path.read_bytes() == before


@pytest.mark.parametrize(("name", "kind"), [("m.glb", "GLB"), ("m.gltf", "GLTF_SEPARATE")])
def test_a_gltf_model_is_lit(shop, name, kind):
    shop.add("uv_sphere", radius=0.02)
    bpy.ops.export_scene.gltf(filepath=str(shop.folder / name), export_format=kind)
    exported = shop.read(export_file(shop.folder / name, shop.folder / "out", shop.options()))
    rgba = exported.image()
    assert 120 < rgba[rgba[..., 3] == 255, :3].mean() < 240


def test_a_gltf_model_without_its_texture_is_refused(shop):
    Image.new("RGB", (4, 4), "red").save(shop.folder / "skin.png")
    shop.paint(
        shop.add("cube", glow=(1, 1, 1)), bpy.data.images.load(str(shop.folder / "skin.png"))
    )
    bpy.ops.export_scene.gltf(filepath=str(shop.folder / "m.gltf"), export_format="GLTF_SEPARATE")
    (shop.folder / "skin.png").unlink()
    with pytest.raises(NerfLabError, match=r"skin\.png"):
        export_file(shop.folder / "m.gltf", shop.folder / "out", shop.options())


@pytest.mark.parametrize(
    "name", ["absent.blend", "empty.blend", "cut.blend", "cut.glb", "odd.gltf", "m.obj"]
)
def test_a_bad_scene_gives_one_message_and_no_folder(shop, name):
    whole = shop.save("empty.blend").read_bytes()
    (shop.folder / "cut.blend").write_bytes(whole[: len(whole) // 2])
    (shop.folder / "cut.glb").write_bytes(b"glTF\x02\0\0\0\xff")
    (shop.folder / "odd.gltf").write_text('{"asset": {"version": "2.0"}, "nodes": [{"mesh": 3}]}')
    (shop.folder / "m.obj").touch()
    with pytest.raises(NerfLabError, match=name) as raised:
        export_file(shop.folder / name, shop.folder / "out", shop.options())
    assert "\n" not in str(raised.value) and not (shop.folder / "out").exists()


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_of_other_files_is_left_alone(shop, resume):
    shop.add("cube")
    path = shop.save()
    before = shop.files(shop.folder)
    with pytest.raises(NerfLabError, match="other files"):
        export_file(path, shop.folder, shop.options(resume=resume))
    assert shop.files(shop.folder) == before


def test_a_folder_that_cannot_be_created_is_named(shop):
    shop.add("cube")
    with pytest.raises(NerfLabError, match=r"Cannot write .*out"):
        shop.export(shop.save() / "out")


def state():
    scene = bpy.context.scene
    settings = (scene, scene.render, scene.cycles, scene.view_settings, bpy.context.view_layer)
    return (
        [
            repr(getattr(s, p.identifier))
            for s in settings
            for p in s.bl_rna.properties
            if p.type in ("BOOLEAN", "INT", "FLOAT", "ENUM") and p.identifier != "use_nodes"
        ],
        [(o.name, o.select_get(), o.mode, o.matrix_world.copy()) for o in bpy.data.objects],
        [(mesh.name, len(mesh.vertices)) for mesh in bpy.data.meshes],
        [image.is_dirty for image in bpy.data.images],
        bpy.data.filepath,
    )


def test_unsaved_edits_are_exported_and_the_scene_is_left_as_found(shop):
    Image.new("RGB", (4, 4), "red").save(shop.folder / "paint.png")
    shop.add("cube", location=(40, 0, 0))
    cube = shop.add("cube", glow=(1, 1, 1))
    image = bpy.data.images.load(str(shop.folder / "paint.png"))
    shop.paint(cube, image)
    shop.save()
    image.filepath = "//paint.png"
    image.pixels = [0, 0, 1, 1] * 16
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.transform.translate(value=(0, 0, 5))
    before, files = state(), shop.files(shop.folder)
    settings = shop.settings(subject="selection")
    assert plan_views(bpy.context, settings).bounds.tolist() == [[-1, -1, 4], [1, 1, 6]]
    jobs = [start_export(bpy.context, shop.folder / name, settings) for name in "ab"]
    for exported in [shop.read(job.wait()) for job in jobs]:
        assert exported.result["bounds"] == [[-1, -1, 4], [1, 1, 6]]
        assert tuple(exported.image()[12, 12]) == (0, 0, 255, 255)
    assert state() == before and files.items() <= shop.files(shop.folder).items()
    resumed = start_export(
        bpy.context, shop.folder / "a", shop.settings(subject="selection", resume=True)
    )
    assert resumed.wait()["rendered"] == 0


def test_the_open_scene_is_exported_with_its_relative_textures(shop):
    Image.new("RGB", (4, 4), "red").save(shop.folder / "paint.png")
    shop.add("cube", location=(9, 0, 0))
    bpy.context.window.scene = bpy.data.scenes.new("Second")
    image = bpy.data.images.load(str(shop.folder / "paint.png"))
    shop.paint(shop.add("cube", glow=(1, 1, 1)), image)
    shop.save()
    image.filepath = "//paint.png"
    exported = shop.read(start_export(bpy.context, shop.folder / "out", shop.settings()).wait())
    assert exported.result["bounds"][1] == [1, 1, 1] and image.filepath == "//paint.png"
    assert tuple(exported.image()[12, 12]) == (255, 0, 0, 255)


@pytest.mark.parametrize("name", OBJECT_SCENES)
def test_a_built_in_scene_is_colourful_and_fully_in_view(shop, name):
    path = shop.folder / "built.blend"
    save_scene(name, path)
    with pytest.raises(NerfLabError, match="already exists"):
        save_scene(name, path)
    open_scene(path)
    rgba = shop.export(train_views=1, resolution=(48, 48)).image()
    assert not rgba[[0, -1], :, 3].any() and not rgba[:, [0, -1], 3].any()
    assert (np.ptp(rgba[rgba[..., 3] > 0, :3], axis=1) > 60).sum() > 50
