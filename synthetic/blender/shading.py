"""What the scene's shaders depend on."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bpy

from .subject import rendered_instances


def shaded_blocks(depsgraph: Any) -> list[Any]:
    """The materials, lights and world that a render uses."""
    blocks = {depsgraph.scene.world, depsgraph.view_layer.material_override}
    for instance, _ in rendered_instances(depsgraph):
        thing = instance.object
        blocks.update(slot.material.original for slot in thing.material_slots if slot.material)
        if thing.type == "LIGHT":
            blocks.add(thing.data.original)
    return sorted(blocks - {None}, key=lambda block: (block.id_type, block.name_full))


def live_nodes(tree: Any) -> Iterator[Any]:
    """The nodes that feed an output, inside groups too."""
    if tree is None:
        return
    sources: dict[Any, list[Any]] = {}
    for link in tree.links:
        if not link.is_muted:
            sources.setdefault(link.to_node, []).append(link.from_node)
    waiting = [node for node in tree.nodes if "OUTPUT" in node.type]
    seen = set(waiting)
    while waiting:
        node = waiting.pop()
        if not node.mute:
            yield node
            yield from live_nodes(getattr(node, "node_tree", None))
        fresh = [each for each in dict.fromkeys(sources.get(node, [])) if each not in seen]
        seen.update(fresh)
        waiting += fresh


def used_images(blocks: list[Any]) -> list[Any]:
    nodes = (node for block in blocks for node in live_nodes(block.node_tree))
    images = {getattr(node, "image", None) for node in nodes} - {None}
    return sorted(images, key=lambda image: image.name_full)


def file_of(block: Any) -> Path:
    return Path(bpy.path.abspath(block.filepath, library=block.library))


def missing_files(blocks: list[Any]) -> list[str]:
    """Textures that would render pink, and libraries and caches whose objects would be absent."""
    missing = [each.filepath for each in bpy.data.libraries if each.is_missing]
    for cache in (*bpy.data.volumes, *bpy.data.cache_files):
        if cache.users and cache.filepath and not cache.is_sequence:
            packed = getattr(cache, "packed_file", None)
            missing += [] if packed or file_of(cache).is_file() else [cache.filepath]
    for image in used_images(blocks):
        if image.source == "SEQUENCE":
            readable = file_of(image).is_file()
        else:
            readable = image.size[0] > 0  # loads it, so a damaged file is caught as well
            image.buffers_free()
        # The glTF importer stands a one-pixel image in for a file that it cannot find.
        placeholder = (
            image.source == "FILE" and not image.packed_file and not file_of(image).is_file()
        )
        if not readable or placeholder:
            missing.append(image.filepath or image.name)
    return missing


def node_tree_of(block: Any) -> Any:
    """Of a new material or world."""
    if bpy.app.version < (5, 0):
        block.use_nodes = True
    return block.node_tree
