"""Whether a scene has any light, and light for one that has none."""

from __future__ import annotations

import math
from typing import Any

import bpy

from .shading import live_nodes, node_tree_of


def gives_light(block: Any) -> bool:
    if block.id_type == "LIGHT":
        return True
    if block.id_type == "WORLD" and not block.node_tree:
        return any(block.color)
    return any(_emits(node) for node in live_nodes(block.node_tree))


def _emits(node: Any) -> bool:
    if node.type in ("EMISSION", "BACKGROUND"):
        colour, strength = node.inputs["Color"], node.inputs["Strength"]
    elif "Emission Color" in node.inputs:
        colour, strength = node.inputs["Emission Color"], node.inputs["Emission Strength"]
    else:
        # A colour wired straight into a surface glows.
        links = node.inputs[0].links if node.type.startswith("OUTPUT") else ()
        return any(link.from_socket.type != "SHADER" for link in links)
    coloured = colour.is_linked or any(colour.default_value[:3])
    return coloured and (strength.is_linked or strength.default_value > 0)


def add_studio_light(scene: Any) -> None:
    """A sky that darkens downwards and a soft sun: shape without hard shadows, and little noise."""
    scene.world = bpy.data.worlds.new("Studio")
    scene.world.cycles.sampling_method = "NONE"  # too smooth to be worth an importance map
    tree = node_tree_of(scene.world)
    direction = tree.nodes.new("ShaderNodeTexCoord")
    axes = tree.nodes.new("ShaderNodeSeparateXYZ")
    brightness = tree.nodes.new("ShaderNodeMapRange")
    for name, value in {"From Min": -1, "From Max": 1, "To Min": 0.3, "To Max": 0.85}.items():
        brightness.inputs[name].default_value = value
    background = next(node for node in tree.nodes if node.type == "BACKGROUND")
    tree.links.new(direction.outputs["Generated"], axes.inputs[0])
    tree.links.new(axes.outputs["Z"], brightness.inputs["Value"])
    tree.links.new(brightness.outputs[0], background.inputs["Color"])
    light = bpy.data.lights.new("Studio sun", "SUN")
    light.energy, light.angle = 1.3, math.radians(50)
    sun = bpy.data.objects.new("Studio sun", light)
    sun.rotation_euler = (math.radians(42), 0, math.radians(35))
    scene.collection.objects.link(sun)
