"""The field as a point cloud, a surface mesh and a volume."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix
from numpy.typing import NDArray

from ...backend.core.camera import Floats
from . import Target, add_object

GEOMETRY_FILE = "geometry.npz"
VOLUME_FILE = "volume.vdb"
_COLOUR = "Color"
_NODE_SPACING_PX = 220


def import_geometry(
    target: Target, folder: Path, to_scene: Floats, kinds: Collection[str]
) -> Iterator[int]:
    """Yields how many of `kinds` are done."""

    def add(name: str, data: Any) -> Any:
        added = add_object(target.collection, name, data)
        added.matrix_world = Matrix(to_scene.tolist())
        return added

    with np.load(folder / GEOMETRY_FILE) as arrays:
        if "points" in kinds:
            cloud = arrays["points"], np.empty((0, 3), np.int32), arrays["point_colors"] / 255
            yield 0
            material = unlit_material("NeRF Points")
            added = add("NeRF Points", coloured_mesh("NeRF Points", *cloud, material))
            modifier = added.modifiers.new("Points", "NODES")
            modifier.node_group = _points_tree(0.6 * float(arrays["voxel_size"]), material)
            yield 1
        if "mesh" in kinds:
            surface = arrays["vertices"], arrays["faces"], arrays["vertex_colors"] / 255
            yield int("points" in kinds)
            add("NeRF Mesh", coloured_mesh("NeRF Mesh", *surface, unlit_material("NeRF Mesh")))
    if "volume" in kinds:
        volume = bpy.data.volumes.new("NeRF Volume")
        volume.filepath = str(folder / VOLUME_FILE)
        volume.render.space = "OBJECT"  # so that scaling it does not change its opacity
        volume.materials.append(_volume_material())
        add("NeRF Volume", volume)


def coloured_mesh(
    name: str, vertices: Floats, faces: NDArray[Any], colours_srgb: Floats, material: Any
) -> Any:
    mesh = bpy.data.meshes.new(name)
    mesh.vertices.add(len(vertices))
    # Attributes are copied as one block, which `vertices` and `loops` are not.
    if len(vertices):
        mesh.attributes["position"].data.foreach_set("vector", vertices.astype(np.float32).ravel())
    mesh.loops.add(faces.size)
    if faces.size:
        mesh.attributes[".corner_vert"].data.foreach_set("value", faces.astype(np.int32).ravel())
    mesh.polygons.add(len(faces))
    mesh.polygons.foreach_set("loop_start", np.arange(0, faces.size, faces.shape[1], np.int32))
    mesh.update(calc_edges=True)
    rgba = np.ones((len(vertices), 4), np.float32)
    rgba[:, :3] = colours_srgb
    mesh.color_attributes.new(_COLOUR, "BYTE_COLOR", "POINT").data.foreach_set(
        "color_srgb", rgba.ravel()
    )
    mesh.color_attributes.active_color_name = mesh.color_attributes.default_color_name = _COLOUR
    mesh.materials.append(material)
    return mesh


def unlit_material(name: str) -> Any:
    """The field's colours already hold the scene's lighting."""
    material, tree = _empty_material(name)
    colour, emission, output = _row(tree, "Attribute", "Emission", "OutputMaterial")
    colour.attribute_name = _COLOUR
    tree.links.new(colour.outputs["Color"], emission.inputs["Color"])
    tree.links.new(emission.outputs[0], output.inputs["Surface"])
    material.cycles.emission_sampling = "NONE"  # or every face would be sampled as a lamp
    return material


def _volume_material() -> Any:
    """Black absorption plus emission, both scaled by density, is the model that was trained."""
    material, tree = _empty_material("NeRF Volume")
    density, colour, absorption, emission, both, output = _row(
        tree, "Attribute", "Attribute", "VolumeAbsorption", "Emission", "AddShader",
        "OutputMaterial",
    )  # fmt: skip
    density.attribute_name, colour.attribute_name = "density", "color"
    absorption.inputs["Color"].default_value = (0, 0, 0, 1)
    for source, target in (
        (density.outputs["Fac"], absorption.inputs["Density"]),
        (density.outputs["Fac"], emission.inputs["Strength"]),
        (colour.outputs["Color"], emission.inputs["Color"]),
        (absorption.outputs[0], both.inputs[0]),
        (emission.outputs[0], both.inputs[1]),
        (both.outputs[0], output.inputs["Volume"]),
    ):
        tree.links.new(source, target)
    return material


def _points_tree(radius: float, material: Any) -> Any:
    tree = bpy.data.node_groups.new("NeRF Points", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    nodes = _row(
        tree, "NodeGroupInput", "GeometryNodeMeshToPoints", "GeometryNodeSetMaterial",
        "NodeGroupOutput", prefix="",
    )  # fmt: skip
    nodes[1].inputs["Radius"].default_value = radius
    nodes[2].inputs["Material"].default_value = material
    for source, target in pairwise(nodes):
        tree.links.new(source.outputs[0], target.inputs[0])
    return tree


def _empty_material(name: str) -> tuple[Any, Any]:
    material = bpy.data.materials.new(name)
    if bpy.app.version < (5, 0):
        material.use_nodes = True
    material.node_tree.nodes.clear()
    return material, material.node_tree


def _row(tree: Any, *kinds: str, prefix: str = "ShaderNode") -> list[Any]:
    nodes = [tree.nodes.new(prefix + kind) for kind in kinds]
    for position, node in enumerate(nodes):
        node.location.x = position * _NODE_SPACING_PX
    return nodes
