"""Holdouts and shadow catchers cut no hole in the subject."""

import bpy
import numpy as np
import pytest
from nerflab.synthetic.blender.shading import node_tree_of


def by_material(shop, wall):
    material = bpy.data.materials.new("Holdout")
    tree = node_tree_of(material)
    output = tree.nodes["Material Output"].inputs["Surface"]
    tree.links.new(tree.nodes.new("ShaderNodeHoldout").outputs[0], output)
    wall.data.materials.append(material)


def by_collection(shop, wall):
    shop.collection("Mattes", wall)
    bpy.context.view_layer.layer_collection.children["Mattes"].holdout = True


KINDS = {
    "object": lambda shop, wall: setattr(wall, "is_holdout", True),
    "catcher": lambda shop, wall: setattr(wall, "is_shadow_catcher", True),
    "material": by_material,
    "collection": by_collection,
}
RING = {"rig": "orbit", "train_views": 4}


def alphas(exported):
    return np.array([exported.image(index)[..., 3] for index in range(4)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_wall_beside_the_subject_leaves_every_silhouette_whole(shop, kind):
    shop.add("uv_sphere", glow=(1, 0, 0))
    shop.save()
    alone = alphas(shop.export(**RING))
    wall = shop.reopen().add("cube", "Wall", location=(2, 0, 1), scale=(0.1, 2, 3))
    KINDS[kind](shop, wall)
    shop.save()
    exported = shop.export(**RING)
    assert np.array_equal(alphas(exported), alone)
    assert "holes in the subject: Wall" in exported.notes
    kept = shop.reopen().export(**RING, holdouts=True, distance=8)
    assert "Wall" in kept.record["subject"]


def test_a_floor_that_catches_the_shadow_stays(shop):
    shop.add("uv_sphere", "Ball")
    shop.add("plane", size=30, location=(0, 0, -1)).is_shadow_catcher = True
    exported = shop.export(**RING, samples=16, distance=7)
    assert exported.record["subject"] == ["Ball"]
    shadow = exported.image()[-6, 12]
    assert 20 < shadow[3] < 235 and shadow[:3].max() < 5
