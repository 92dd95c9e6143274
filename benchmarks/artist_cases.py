"""Five more kinds of scene for artist_scenes.py. Needs bpy 5.0 or later.

python benchmarks/artist_cases.py OUT
"""

import os
import sys
from pathlib import Path

import bpy
import numpy as np
from mathutils import Vector


def add(kind, colour, glow=0.0, roughness=0.5, **placing):
    getattr(bpy.ops.mesh, f"primitive_{kind}_add")(**placing)
    material = bpy.data.materials.new(kind)
    inputs = material.node_tree.nodes["Principled BSDF"].inputs
    inputs["Base Color"].default_value = inputs["Emission Color"].default_value = (*colour, 1)
    inputs["Emission Strength"].default_value, inputs["Roughness"].default_value = glow, roughness
    bpy.context.object.data.materials.append(material)
    return bpy.context.object


def camera(location, target, lens_mm=50):
    turn = (Vector(target) - Vector(location)).to_track_quat("-Z", "Y").to_euler()
    bpy.ops.object.camera_add(location=location, rotation=turn)
    bpy.context.scene.camera, bpy.context.object.data.lens = bpy.context.object, lens_mm


def world(colour=None):
    """A daylight sky, unless it has a colour."""
    scene = bpy.context.scene
    scene.world = bpy.data.worlds.new("World")
    tree = scene.world.node_tree
    background = tree.nodes["Background"].inputs["Color"]
    if colour:
        background.default_value = (*colour, 1)
    else:
        tree.links.new(tree.nodes.new("ShaderNodeTexSky").outputs[0], background)
        scene.view_settings.exposure = -4


def street(rng):
    add("plane", (0.15, 0.15, 0.16), size=300)
    for x in (-9, 9):
        for y in range(0, 70, 10):
            height = rng.uniform(4, 9)
            add("cube", rng.uniform(0.2, 0.7, 3), location=(x, y, height), scale=(3, 4, height))
    add("monkey", (0.7, 0.2, 0.1), location=(1, 12, 1))
    world()
    camera((-1, -4, 1.7), (1, 20, 3), 28)


def table_top(rng):
    add("cube", (0.35, 0.2, 0.1), location=(0, 0, -0.02), scale=(0.8, 0.5, 0.02))
    for x, kind in zip((-0.1, 0, 0.1), ("uv_sphere", "cone", "cylinder"), strict=True):
        add(kind, rng.random(3), roughness=0.2, location=(x, x / 2, 0.04), scale=[0.04] * 3)
    world((0.8, 0.8, 0.8))
    camera((0.1, -0.5, 0.3), (0, 0, 0.03))


def neon(rng):
    add("plane", (0.1, 0.1, 0.1), roughness=0.3, size=60)
    add("torus", (1, 0.1, 0.5), glow=25, location=(0, 0, 1.3), rotation=(1.57, 0, 0.3))
    add("monkey", (0.8, 0.8, 0.8), size=1, location=(0, 0, 1.3))
    world((0.002, 0.002, 0.006))
    camera((2, -8, 1.6), (0, 0, 1.1))


def meadow(rng):
    ground = add("grid", (0.1, 0.25, 0.05), size=60, x_subdivisions=14, y_subdivisions=14)
    for vertex in ground.data.vertices:
        vertex.co += Vector(rng.normal(size=3) * [1.2, 1.2, 0.2])
    copy = ground.copy()
    bpy.context.scene.collection.objects.link(copy)
    tree = add("cone", (0.03, 0.15, 0.06), location=(0, 0, 1), scale=(0.6, 0.6, 1.2))
    tree.parent, copy.instance_type, copy.show_instancer_for_render = copy, "VERTS", False
    world()
    camera((3, -22, 5), (0, 0, 0), 35)


def under_a_dome(rng):
    add("uv_sphere", (0.5, 0.6, 0.8), glow=0.7, radius=40)
    add("plane", (0.4, 0.35, 0.3), size=80)
    add("monkey", (0.8, 0.5, 0.1), location=(0, 0, 1))
    add("torus", (0.1, 0.4, 0.7), location=(0, 0, 0.25))
    world((0, 0, 0))
    camera((3, -7, 2.5), (0, 0, 0.9))


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    out.mkdir(parents=True, exist_ok=True)
    for build in (street, table_top, neon, meadow, under_a_dome):
        bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
        build(np.random.default_rng(0))
        bpy.ops.wm.save_as_mainfile(filepath=str(out / f"{build.__name__}.blend"))
    os._exit(0)  # bpy can hang at a normal exit
