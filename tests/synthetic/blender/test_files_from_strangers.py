import shutil

import bpy
import numpy as np
import pytest
from nerflab.backend.core.monitor import SILENT
from nerflab.synthetic.blender.shading import node_tree_of
from nerflab.synthetic.blender.snapshot import start_export
from nerflab.synthetic.launch import export_file


def files_beside_the_dataset(shop):
    return {k: v for k, v in shop.files(shop.folder).items() if not k.startswith("out/")}


def test_no_driver_line_style_shader_or_compositor_runs(shop):
    def touching(name):
        return f"open({str(shop.folder / name)!r}, 'w').close()"

    cube = shop.add("cube", glow=(1, 0, 0))
    cube.driver_add("location", 0).driver.expression = f"{touching('driver')} or 0"
    style = bpy.data.texts.new("style.py")
    style.write(touching("freestyle"))
    freestyle = bpy.context.view_layer.freestyle_settings
    shop.scene.render.use_freestyle, freestyle.mode = True, "SCRIPT"
    freestyle.modules.new().script = style
    shop.scene.cycles.shading_system = shop.scene.render.use_render_cache = True
    if bpy.app.version >= (5, 0):
        tree = bpy.data.node_groups.new("Compositor", "CompositorNodeTree")
        shop.scene.compositing_node_group = tree
        output = tree.nodes.new("CompositorNodeOutputFile")
        output.directory = str(shop.folder / "composited")
        output.file_output_items.new("RGBA", "Image")
    else:
        tree = node_tree_of(shop.scene)
        output = tree.nodes.new("CompositorNodeOutputFile")
        output.base_path = str(shop.folder / "composited")
    tree.links.new(tree.nodes.new("CompositorNodeRLayers").outputs[0], output.inputs[0])
    shop.scene.render.filepath = str(shop.folder / "rendered")
    path = shop.save()
    (shop.folder / "driver").unlink(missing_ok=True)
    before = files_beside_the_dataset(shop)
    notes = shop.read(export_file(path, shop.folder / "out", shop.options(time=True))).notes
    assert files_beside_the_dataset(shop) == before
    assert all(word in notes for word in ("not run", "Freestyle", "OSL", "compositor"))


def test_simulations_write_no_caches(shop):
    shop.scene.frame_end = 3
    shop.save()
    for external in (False, True):
        cache = shop.add("grid").modifiers.new("Cloth", "CLOTH").point_cache
        cache.use_disk_cache = True
        cache.filepath, cache.use_external = str(shop.folder / "elsewhere"), external
    fluid = shop.add("cube").modifiers.new("Fluid", "FLUID")
    fluid.fluid_type = "DOMAIN"
    fluid.domain_settings.resolution_max = 8
    fluid.domain_settings.cache_directory = str(shop.folder / "fluid")
    path = shop.save()
    shutil.rmtree(shop.folder / "fluid", ignore_errors=True)
    (shop.folder / "fluid/data").mkdir(parents=True)
    (shop.folder / "fluid/data/mine.txt").write_text("notes")
    before = files_beside_the_dataset(shop)
    export_file(path, shop.folder / "out", shop.options(time=True, train_views=3))
    assert files_beside_the_dataset(shop) == before


@pytest.mark.parametrize(("baked", "is_open"), [(False, False), (True, False), (True, True)])
def test_a_cache_on_disk_is_still_read(shop, baked, is_open):
    shop.save()
    sheet = shop.add("grid", x_subdivisions=2, y_subdivisions=2)
    cache = sheet.modifiers.new("Cloth", "CLOTH").point_cache
    cache.use_disk_cache, cache.frame_end = True, 12
    if baked:
        bpy.ops.ptcache.bake_all()
    for frame in range(1, 11):
        shop.scene.frame_set(frame)
    fallen = sheet.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.vertices[0].co.z
    shop.save()
    before = files_beside_the_dataset(shop)
    if is_open:
        job = start_export(bpy.context, shop.folder / "out", shop.settings())
        exported = shop.read(job.wait(SILENT))
    else:
        exported = shop.reopen().export(shop.folder / "out")
    assert fallen < -0.2
    np.testing.assert_allclose(exported.surface()[:, 2], fallen, atol=1e-3)
    assert files_beside_the_dataset(shop) == before
