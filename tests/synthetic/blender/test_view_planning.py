import bpy
import numpy as np
import pytest
from nerflab.backend.core.errors import NerfLabError
from nerflab.synthetic.blender.view_planning import plan_views


def plan(shop, **options):
    return plan_views(bpy.context, shop.settings(**options))


@pytest.mark.parametrize("rig", ["hemisphere", "sphere", "band", "orbit", "spiral", "grid"])
@pytest.mark.parametrize("size", [(40, 40), (30, 60)])
def test_every_view_holds_the_whole_subject(shop, rig, size):
    cube = shop.add("cube", location=(30, -20, 5), rotation=(0.3, 0.5, 0))
    planned = plan(shop, rig=rig, resolution=size, train_views=12, val_views=2, test_views=5)
    corners = np.array([cube.matrix_world @ vertex.co for vertex in cube.data.vertices])
    assert [len(each) for each in planned.cameras.values()] == [12, 2, 5]
    for shot in planned.shots:
        pixels, depth = shot.camera.project(corners)
        assert (depth > 0).all() and (pixels > 0).all() and (pixels < size).all()
        assert np.ptp(pixels, axis=0).max() > 0.35 * min(size)


@pytest.mark.parametrize(
    ("radius", "centre"), [(0.001, (0, 0, 0)), (1, (900, -400, 70)), (3000, (0, 0, 0))]
)
def test_a_subject_of_any_size_anywhere_returns_in_place(shop, radius, centre):
    ball = shop.add("ico_sphere", subdivisions=4, location=centre)
    ball.scale = [radius] * 3
    exported = shop.export()
    distances = np.linalg.norm(exported.surface() - centre, axis=1)
    assert len(distances) > 0.6 * 24 * 24
    np.testing.assert_allclose(distances, radius, rtol=0.01)
    step = exported.json()["integer_depth_scale"]
    depth = exported.image(0, ".depth.exr")
    np.testing.assert_allclose(exported.image(0, ".depth.png") * step, depth, rtol=1e-3)


def test_a_huge_floor_and_wall_do_not_shrink_the_subject(shop):
    shop.add("cube", location=(0, 0, 1))
    shop.add("plane", "Floor", size=500)
    shop.add("plane", "Wall", size=100, location=(0, 40, 0), rotation=(np.pi / 2, 0, 0))
    planned = plan(shop)
    np.testing.assert_allclose(planned.bounds, [(-1, -1, 0), (1, 1, 2)])
    assert "Floor, Wall" in planned.notes[0]
    assert np.abs(shop.export(isolate=True).surface() - (0, 0, 1)).max() < 1.001


def test_a_flat_subject_or_a_small_base_is_framed(shop):
    shop.add("plane", size=4)
    assert plan(shop).bounds[1, 0] == 2
    shop.add("cube")
    assert plan(shop).bounds[1, 0] == 2


def test_a_flat_thing_with_a_small_part_is_no_floor(shop):
    shop.add("cube", "Phone").scale = (7, 3.5, 0.4)
    shop.add("cube", "Button", size=0.5, location=(5, 0, 0.4))
    assert plan(shop).subject == {"Phone", "Button"}


def test_views_that_cannot_see_the_subject_are_reported(shop):
    shop.add("plane", size=500, location=(0, 0, -1.5))
    shop.add("cube")
    assert "no surface" not in shop.export().notes
    assert "1 of 2 views checked show no surface" in shop.export(rig="sphere").notes


def test_the_selection_or_a_collection_can_be_the_subject(shop):
    shop.collection("Déco", shop.add("cube", location=(10, 0, 0)))
    child = shop.add("cube", location=(0, 0, 3))
    child.parent = shop.add("cube")  # the last one added is the selection
    np.testing.assert_allclose(plan(shop, subject="selection").bounds, [(-1, -1, -1), (1, 1, 4)])
    assert plan(shop, subject="collection", collection="Déco").bounds[0, 0] == 9
    with pytest.raises(NerfLabError, match="Choose from: Déco"):
        plan(shop, subject="collection", collection="Props")
    bpy.ops.object.select_all(action="DESELECT")
    with pytest.raises(NerfLabError, match="selection has nothing"):
        plan(shop, subject="selection")


def test_framing_follows_what_renders_not_what_the_viewport_shows(shop):
    shop.add("cube").hide_viewport = True
    shop.add("cube", location=(0, 0, 2)).hide_set(True)
    shop.add("cube", location=(50, 0, 0)).hide_render = True
    shop.collection("Off", shop.add("cube", location=(0, 50, 0))).hide_render = True
    assert shop.export().result["bounds"] == [[-1, -1, -1], [1, 1, 3]]


def test_instances_and_text_are_framed(shop):
    prop = shop.collection("Prop", shop.add("cube"))
    bpy.context.view_layer.layer_collection.children["Prop"].exclude = True
    bpy.ops.object.collection_instance_add(collection=prop.name, location=(5, 0, 0))
    np.testing.assert_allclose(plan(shop).bounds, [(4, -1, -1), (6, 1, 1)])
    bpy.ops.object.text_add(location=(0, 0, 0))
    assert plan(shop).bounds[0, 0] == pytest.approx(0, abs=0.1)
    exported = shop.export(isolate=True)
    assert (exported.image(0, ".objects.png") == exported.record["object_ids"]["Cube"]).any()


def test_imported_results_are_not_exported_again(shop):
    shop.add("cube")
    shop.camera()
    results = shop.add("cube", size=4), shop.camera((0, 0, 9), name="View")
    shop.collection("Results", *results)["nerflab_result"] = True
    planned = plan(shop, rig="cameras")
    assert len(planned.shots) == 1 and planned.bounds.max() == 1
    assert np.abs(shop.export(rig="cameras").surface()).max() < 1.001


@pytest.mark.parametrize("thick_walls", [False, True])
def test_interior_cameras_stand_in_free_space(shop, thick_walls):
    room = shop.add("cube")
    room.scale = (4, 3, 1.5)
    if thick_walls:
        room.modifiers.new("Walls", "SOLIDIFY").thickness = -0.2
    shop.add("cube", "Wardrobe", size=2.6, location=(1, 0, -0.1))
    shop.add("plane", "Garden", size=300, location=(0, 0, -2))
    planned = plan(shop, rig="interior", train_views=30, test_views=6)
    places = np.array([shot.camera.position for shot in planned.shots])
    assert len(places) == 36 and (np.abs(places) < np.array([4, 3, 1.5]) - 0.3).all()
    beyond_wardrobe = np.maximum(np.abs(places - (1, 0, -0.1)) - 1.3, 0)
    assert np.linalg.norm(beyond_wardrobe, axis=1).min() > 0.3
    assert (np.ptp(places, axis=0) > (6, 4, 1.5)).all()
    assert np.linalg.norm(np.mean([s.camera.forward for s in planned.shots], axis=0)) < 0.4


def test_the_interior_rig_needs_a_room(shop):
    shop.add("plane")
    with pytest.raises(NerfLabError, match="no room"):
        plan(shop, rig="interior")


def test_planning_an_animation_keeps_the_frame_and_unkeyed_poses(shop):
    cube = shop.add("cube")
    shop.animate(cube, "location", {1: (0, 0, 0), 9: (1, 0, 0)})
    shop.animate(shop.camera(), "location", {1: (0, 0, 6), 9: (4, 0, 6)})
    cube.location.y = 7
    planned = plan(shop, rig="animation", frame_step=4, time=True)
    assert [camera.position[0] for camera in planned.cameras["train"]] == pytest.approx([0, 2, 4])
    assert (shop.scene.frame_current, cube.location.y, len(bpy.data.scenes)) == (1, 7, 1)
    assert shop.scene.camera.location.x == 0


def test_the_poses_of_a_file_or_a_folder_are_rendered_again(shop):
    shop.add("monkey")
    first = shop.export(train_views=3, test_views=2, resolution=(24, 16))
    again = shop.export(rig="file", poses=str(first.folder), resolution=None)
    assert again.result["views"] == {"train": 3, "test": 2}
    np.testing.assert_allclose(again.image(2, ".depth.exr"), first.image(2, ".depth.exr"), 1e-5)
    larger = shop.export(
        rig="file", poses=str(first.folder / "transforms_test.json"), resolution=(48, 32)
    )
    assert larger.cameras()[1].fx == pytest.approx(2 * first.cameras("test")[1].fx)
    np.testing.assert_allclose(larger.cameras()[1].position, first.cameras("test")[1].position)
