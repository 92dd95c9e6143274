"""Built-in scenes that fill the whole image: a room, and a landscape under a sky. In metres."""

from __future__ import annotations

import math
from itertools import product
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, noise

from ....backend.core.camera import look_at
from ...scene_exports import LANDMARK_COLLECTION
from ..shading import node_tree_of
from .modelling import (
    BLUE,
    CREAM,
    DARK_WOOD,
    GREEN,
    NAVY,
    ORANGE,
    RAINBOW,
    RED,
    TEAL,
    WOOD,
    YELLOW,
    Place,
    add_ambient_glow,
    ball,
    cone,
    monkey,
    mottled,
    patterned,
    plain,
    slab,
    terrain,
)

_LEAVES = ((0.02, 0.1, 0.02), (0.08, 0.28, 0.05))
_STONE = ((0.2, 0.19, 0.18), (0.55, 0.5, 0.42))


def room(scene: Any) -> None:
    """A furnished sitting room, 6 by 5 by 2.8."""
    _walls()
    wood = mottled(5, (DARK_WOOD, WOOD))
    _sofa()
    _bookcase(wood)
    slab((-1.4, -0.9, 0), (1.2, 1.2, 0.02), patterned("Voronoi", 3.5, (NAVY, RED, CREAM, TEAL)))
    _table((-0.7, -0.1), (0.5, 0.6), 0.45, wood)
    ball((-0.4, 0.25, 0.58), 0.13, patterned("Checker", 8, (BLUE, CREAM)))
    cone((0.2, 0.3, 0.45), (0.1, 0.05), 0.3, plain(YELLOW, 0.35))
    _table((2.25, -1.2), (2.95, 0.5), 0.78, wood)
    monkey((2.6, -0.6, 1.02), 0.5, plain(ORANGE, 0.45))
    cone((2.6, 0.15, 0.78), (0.08, 0.13), 0.35, patterned("Wave", 3, (CREAM, TEAL)))
    cone((1.7, -0.4, 0), (0.2, 0.24), 0.45, patterned("Wave", 2, (RED, CREAM)))
    cone((2.4, 1.95, 0), (0.18, 0.26), 0.45, mottled(8, (RED, ORANGE)))
    _fir((2.4, 1.95, 0.4), 1.3, mottled(12, _LEAVES), wood)
    cone((0, 0, 2.35), (0.012, 0.012), 0.45, wood).visible_shadow = False
    cone((0, 0, 2.15), (0.28, 0.1), 0.22, plain(YELLOW)).visible_shadow = False
    lamp = _light_simply(scene, "POINT", 110, glow=0.5)
    lamp.location, lamp.data.shadow_soft_size = (0, 0, 1.6), 0.03
    _aim_camera(scene, (2, -2, 1.5), (-1, 1, 0.8))


def _walls() -> None:
    slab((-3, -2.5, -0.1), (3, 2.5, 0), patterned("Checker", 2, (WOOD, (0.6, 0.42, 0.22))), 0.001)
    slab((-3, -2.5, 2.8), (3, 2.5, 2.9), mottled(2.5, ((0.55, 0.53, 0.5), CREAM)), 0.001)
    papers = (
        mottled(3, ((0.2, 0.36, 0.38), (0.42, 0.58, 0.55))),
        mottled(3, ((0.55, 0.36, 0.22), (0.75, 0.62, 0.45))),
    )
    for side in (-1, 1):
        slab((-3.1, 2.5 * side, -0.1), (3.1, 2.6 * side, 2.9), papers[0], 0.001)
        slab((3 * side, -2.6, -0.1), (3.1 * side, 2.6, 2.9), papers[1], 0.001)
        slab((-3, 1.2 * side - 0.08, 2.66), (3, 1.2 * side + 0.08, 2.81), plain(DARK_WOOD))
    slab((-2.2, -2.51, 0), (-1.3, -2.45, 2.05), mottled(3, (DARK_WOOD, WOOD)))
    ball((-1.42, -2.41, 1), 0.04, plain(YELLOW, 0.3))
    for low, high, painting in (
        ((-1.1, 2.45, 1.3), (0.7, 2.51, 2.2), mottled(1.8, RAINBOW, 1)),
        ((0, -2.51, 1.1), (1.6, -2.45, 2.1), patterned("Voronoi", 3, RAINBOW)),
        ((2.95, -1, 1.45), (3.01, 0.3, 2.25), patterned("Wave", 1.2, (NAVY, ORANGE, CREAM))),
    ):
        slab(low, high, painting)


def _sofa() -> None:
    cloth = mottled(9, ((0.3, 0.03, 0.03), (0.55, 0.1, 0.07)))
    slab((-1.3, 1.55, 0), (0.9, 2.4, 0.45), cloth, 0.08)
    slab((-1.3, 2.15, 0.3), (0.9, 2.45, 0.95), cloth, 0.1)
    for x in (-1.5, 0.85):
        slab((x, 1.5, 0), (x + 0.25, 2.45, 0.68), cloth, 0.09)
    for x, colour in ((-1.15, TEAL), (0.3, YELLOW)):
        cushion = patterned("Checker", 7, (colour, CREAM))
        slab((x, 1.99, 0.45), (x + 0.45, 2.16, 0.85), cushion, 0.07)


def _bookcase(wood: Any) -> None:
    rng = np.random.default_rng(0)
    covers = [plain(colour) for colour in RAINBOW]
    for y in (-1, 0.96):
        slab((-3, y, 0), (-2.62, y + 0.04, 2.04), wood)
    for z in np.arange(5) * 0.5:
        slab((-3, -0.96, z), (-2.63, 0.96, z + 0.04), wood)
    for z in np.arange(4) * 0.5 + 0.04:
        for y in rng.uniform(-0.95, -0.3) + 0.12 * np.arange(10):
            top = (rng.uniform(-2.75, -2.67), y + 0.11, z + rng.uniform(0.24, 0.4))
            slab((-2.98, y, z), top, covers[rng.integers(len(covers))])


def _table(low: Place, high: Place, height: float, wood: Any) -> None:
    slab((*low, height - 0.05), (*high, height), wood)
    for x, y in product((low[0] + 0.08, high[0] - 0.08), (low[1] + 0.08, high[1] - 0.08)):
        cone((x, y, 0), (0.025, 0.035), height - 0.04, wood)


def _fir(base: Place, height: float, leaves: Any, bark: Any) -> None:
    cone(base, (0.04 * height, 0.04 * height), 0.3 * height, bark)
    for level in range(3):
        tier = (base[0], base[1], base[2] + (0.2 + 0.2 * level) * height)
        cone(tier, ((0.3 - 0.06 * level) * height, 0.01), 0.4 * height, leaves)


def landscape(scene: Any) -> None:
    """A stone head on a meadow with firs, which rises to hills 400 away."""
    stone, leaves, bark = mottled(3, _STONE), mottled(4, _LEAVES), plain(DARK_WOOD)
    cone((0, 0, -0.1), (1.1, 1), 0.3, patterned("Voronoi", 3.5, (*_STONE, WOOD)))
    cone((0, 0, 0.2), (0.45, 0.35), 0.6, patterned("Wave", 1.4, (CREAM, RED)))
    monkey((-0.08, 0.2, 1.35), 1.3, mottled(4, (ORANGE, YELLOW)))
    ball((0.7, -0.3, 0.4), 0.2, patterned("Checker", 5, (BLUE, CREAM)))
    ball((-0.65, -0.4, 0.37), 0.17, plain(TEAL, 0.35))
    _fir((0.3, 0.7, 0.2), 0.8, plain(GREEN), bark)
    landmark = bpy.data.collections.new(LANDMARK_COLLECTION)
    scene.collection.children.link(landmark)
    for thing in [each for each in scene.collection.objects if each.type == "MESH"]:
        scene.collection.objects.unlink(thing)
        landmark.objects.link(thing)

    # Rings that widen with distance give each part of the image about the same detail.
    radii, turns = np.r_[0, np.geomspace(0.5, 400, 120)], np.arange(241) % 240 / 240
    ground = np.array([[_on_ground(radius, turn) for turn in turns] for radius in radii])
    meadow = ((0.03, 0.12, 0.02), (0.14, 0.3, 0.04), (0.36, 0.36, 0.1), (0.28, 0.17, 0.08))
    hills = ((0.04, 0.13, 0.08), (0.16, 0.28, 0.14), (0.36, 0.36, 0.32))
    terrain(ground[:88], mottled(0.7, meadow, 4))
    terrain(ground[87:], mottled(0.04, hills, 3))
    rng = np.random.default_rng(0)
    for turn in np.arange(12) / 12:
        ball(_on_ground(rng.uniform(1.5, 2.6), turn), rng.uniform(0.08, 0.2), stone)
        ball(_on_ground(rng.uniform(6, 12), turn + 0.04), rng.uniform(0.3, 0.7), stone)
        _fir(_on_ground(rng.uniform(9, 35), turn), rng.uniform(2.5, 5), leaves, bark)
    _cloudy_sky(scene)
    sun = _light_simply(scene, "SUN", 2.6, glow=0.45)
    sun.rotation_euler = (math.radians(45), 0, math.radians(35))
    _aim_camera(scene, (1.5, -3.5, 1.5), (0, 0, 0.9))


def _on_ground(radius: float, turn: float) -> tuple[float, float, float]:
    x, y = radius * math.cos(math.tau * turn), radius * math.sin(math.tau * turn)
    swell = np.interp(radius, (1, 10), (0, 0.6)) * noise.noise((x / 5, y / 5, 0.5))
    ridges = 0.7 + 0.7 * noise.fractal((x / 110, y / 110, 0.5), 1, 2, 4)
    return x, y, float(swell + np.interp(radius, (30, 300, 400), (0, 45, 30)) * ridges)


def _cloudy_sky(scene: Any) -> None:
    scene.world = bpy.data.worlds.new("Sky")
    scene.world.cycles.sampling_method = "NONE"
    scene.world.cycles_visibility.diffuse = scene.world.cycles_visibility.glossy = False
    tree = node_tree_of(scene.world)
    direction = tree.nodes.new("ShaderNodeTexCoord")
    flattened = tree.nodes.new("ShaderNodeMapping")
    flattened.inputs["Scale"].default_value = (0.6, 0.6, 2)
    clouds = tree.nodes.new("ShaderNodeTexNoise")
    clouds.inputs["Detail"].default_value = 3
    ramp = tree.nodes.new("ShaderNodeValToRGB")
    clear, cloud = ramp.color_ramp.elements
    clear.position, clear.color = 0.48, (0.17, 0.38, 0.8, 1)
    cloud.position, cloud.color = 0.68, (0.92, 0.92, 0.95, 1)
    background = next(node for node in tree.nodes if node.type == "BACKGROUND")
    tree.links.new(direction.outputs["Generated"], flattened.inputs["Vector"])
    tree.links.new(flattened.outputs[0], clouds.inputs["Vector"])
    tree.links.new(clouds.outputs[0], ramp.inputs[0])
    tree.links.new(ramp.outputs["Color"], background.inputs["Color"])


def _light_simply(scene: Any, kind: str, energy: float, glow: float) -> Any:
    """One small light and no bounces leave so little noise that a few samples are enough."""
    scene.cycles.samples, scene.cycles.max_bounces, scene.cycles.use_light_tree = 8, 0, False
    for material in bpy.data.materials:
        add_ambient_glow(material, glow)
    for thing in scene.objects:  # even with no bounces, they would light one another by chance
        thing.visible_diffuse = thing.visible_glossy = False
    light = bpy.data.objects.new("Light", bpy.data.lights.new("Light", kind))
    light.data.energy = energy
    scene.collection.objects.link(light)
    return light


def _aim_camera(scene: Any, position: Place, target: Place) -> None:
    scene.camera.matrix_world = Matrix(look_at(np.array(position), np.array(target)))
    scene.camera.data.lens, scene.camera.data.clip_end = 24, 1000
