"""The few shapes, materials and colours that the built-in scenes are made of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import bpy
import numpy as np

from ....backend.core.camera import Floats
from ..shading import node_tree_of

Colour = tuple[float, float, float]  # linear
Place = Sequence[float]


RED, ORANGE, YELLOW = (0.75, 0.04, 0.04), (0.9, 0.25, 0.02), (0.92, 0.62, 0.04)
GREEN, TEAL, BLUE = (0.1, 0.48, 0.08), (0.01, 0.42, 0.42), (0.03, 0.16, 0.7)
PURPLE, CREAM, NAVY = (0.35, 0.07, 0.55), (0.85, 0.8, 0.68), (0.02, 0.04, 0.13)
RAINBOW = (RED, ORANGE, YELLOW, GREEN, TEAL, BLUE, PURPLE)
WOOD, DARK_WOOD = (0.42, 0.22, 0.08), (0.16, 0.07, 0.03)


def plain(colour: Colour, roughness: float = 0.55, **inputs: float) -> Any:
    """`inputs` are further Principled BSDF sockets, such as `Metallic` or `Transmission_Weight`."""
    material = bpy.data.materials.new("Material")
    node_tree_of(material)
    material.diffuse_color = (*colour, 1)
    sockets = _principled(material).inputs
    sockets["Base Color"].default_value = (*colour, 1)
    for name, value in {"Roughness": roughness, "Specular_IOR_Level": 0.3, **inputs}.items():
        sockets[name.replace("_", " ")].default_value = value
    return material


def patterned(pattern: str, scale: float, colours: Sequence[Colour]) -> Any:
    """Flat patches of `colours`, laid out by the Checker, Voronoi, Wave or Noise texture."""
    material = plain(colours[0], roughness=0.7)
    tree = material.node_tree
    coordinates = tree.nodes.new("ShaderNodeTexCoord")
    texture = tree.nodes.new(f"ShaderNodeTex{pattern}")
    texture.inputs["Scale"].default_value = scale
    if pattern == "Wave":
        texture.bands_direction = "Z"
    ramp = tree.nodes.new("ShaderNodeValToRGB")
    stops = ramp.color_ramp.elements
    ramp.color_ramp.interpolation = "CONSTANT"
    stops.remove(stops[1])
    for index, colour in enumerate(colours):
        stop = stops.new(0.25 + 0.5 * index / len(colours)) if index else stops[0]
        stop.color = (*colour, 1)
    tree.links.new(coordinates.outputs["Object"], texture.inputs["Vector"])
    tree.links.new(texture.outputs["Color"], ramp.inputs[0])
    tree.links.new(ramp.outputs["Color"], _principled(material).inputs["Base Color"])
    return material


def mottled(scale: float, colours: Sequence[Colour], detail: float = 2) -> Any:
    """`colours` blended by noise, with `detail` finer layers of it."""
    material = patterned("Noise", scale, colours)
    nodes = {node.type: node for node in material.node_tree.nodes}
    nodes["TEX_NOISE"].inputs["Detail"].default_value = detail
    nodes["TEX_NOISE"].inputs["Roughness"].default_value = 0.7
    material.node_tree.links.new(nodes["TEX_NOISE"].outputs[0], nodes["VALTORGB"].inputs[0])
    ramp = nodes["VALTORGB"].color_ramp
    ramp.interpolation = "LINEAR"
    for stop, position in zip(ramp.elements, np.linspace(0.35, 0.65, len(colours)), strict=True):
        stop.position = position
    return material


def add_ambient_glow(material: Any, strength: float) -> None:
    """Stands in for bounced light, without its noise or its cost."""
    sockets = _principled(material).inputs
    sockets["Emission Color"].default_value = sockets["Base Color"].default_value
    for link in sockets["Base Color"].links:
        material.node_tree.links.new(link.from_socket, sockets["Emission Color"])
    sockets["Emission Strength"].default_value = strength
    material.cycles.emission_sampling = "NONE"


def ball(place: Place, radius: float, material: Any) -> Any:
    bpy.ops.mesh.primitive_uv_sphere_add(segments=48, ring_count=24, radius=radius, location=place)
    return _finish(material)


def box(place: Place, side: float, material: Any, turn_rad: float = 0.0) -> Any:
    bpy.ops.mesh.primitive_cube_add(size=side, location=place, rotation=(0, 0, turn_rad))
    return _finish(material, bevel=0.06 * side)


def slab(low: Place, high: Place, material: Any, bevel: float = 0.01) -> Any:
    """An upright box between two opposite corners."""
    centre, size = np.add(low, high) / 2, np.abs(np.subtract(high, low))
    bpy.ops.mesh.primitive_cube_add(size=1, location=centre, scale=size)
    return _finish(material, bevel)


def terrain(points: Floats, material: Any) -> Any:
    """A surface through a grid of points of shape (rows, columns, 3)."""
    rows, columns, _ = points.shape
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    faces = corner + np.array([0, columns, columns + 1, 1])
    mesh = bpy.data.meshes.new("Terrain")
    mesh.from_pydata(points.reshape(-1, 3).tolist(), [], faces.tolist(), shade_flat=False)
    mesh.materials.append(material)
    ground = bpy.data.objects.new("Terrain", mesh)
    bpy.context.scene.collection.objects.link(ground)
    return ground


def cone(base: Place, radii: tuple[float, float], height: float, material: Any) -> Any:
    """Stands on `base`, with its lower and upper radius; equal radii make a cylinder."""
    centre = (base[0], base[1], base[2] + height / 2)
    bpy.ops.mesh.primitive_cone_add(
        vertices=64, radius1=radii[0], radius2=radii[1], depth=height, location=centre
    )
    return _finish(material, bevel=min(0.02, height / 5))


def ring(place: Place, radius: float, thickness: float, material: Any, tilt_rad: float = 0) -> Any:
    bpy.ops.mesh.primitive_torus_add(
        major_segments=64,
        minor_segments=20,
        major_radius=radius,
        minor_radius=thickness,
        location=place,
        rotation=(tilt_rad, 0, 0),
    )
    return _finish(material)


def monkey(place: Place, size: float, material: Any) -> Any:
    bpy.ops.mesh.primitive_monkey_add(size=size, location=place, rotation=(-0.25, 0, 0.4))
    head = _finish(material)
    head.modifiers.new("Smooth", "SUBSURF").levels = 2
    return head


def wires(paths: Sequence[Floats], radius: float, material: Any) -> Any:
    """Round tubes along paths of shape (N, 3)."""
    curve = bpy.data.curves.new("Wires", "CURVE")
    curve.dimensions, curve.bevel_depth, curve.use_fill_caps = "3D", radius, True
    curve.materials.append(material)
    for path in paths:
        spline = curve.splines.new("POLY")
        spline.points.add(len(path) - 1)
        spline.points.foreach_set("co", np.c_[path, np.ones(len(path))].ravel())
    tubes = bpy.data.objects.new("Wires", curve)
    bpy.context.scene.collection.objects.link(tubes)
    return tubes


def _principled(material: Any) -> Any:
    return next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED")


def _finish(material: Any, bevel: float = 0.0) -> Any:
    shape = bpy.context.view_layer.objects.active
    shape.data.materials.append(material)
    shape.data.shade_smooth()
    if bevel:
        rounding = shape.modifiers.new("Round edges", "BEVEL")
        rounding.width, rounding.segments, rounding.harden_normals = bevel, 3, True
    return shape
