"""Brings results into the scene: in place, in scene units, and in one new collection each time.

The importers are generators that pause after each piece, so that Blender can answer the user.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import bpy

from ...synthetic.blender.subject import RESULT_MARK
from ..common.scene_state import lasting

Pauses = Iterator[int | None]  # a number says how many views or kinds are done


class Target:
    """A new collection in a scene. Both are looked up afresh after each pause."""

    def __init__(self, scene: Any, name: str) -> None:
        self._scene = lasting(scene, "scenes")
        self._collection = lasting(new_collection(scene, name), "collections")

    @property
    def scene(self) -> Any:
        return self._scene()

    @property
    def collection(self) -> Any:
        return self._collection()


def new_collection(scene: Any, name: str) -> Any:
    collection = bpy.data.collections.new(name)
    collection[RESULT_MARK] = True
    collection.color_tag = "COLOR_05"
    scene.collection.children.link(collection)
    return collection


def add_object(collection: Any, name: str, data: Any) -> Any:
    added = bpy.data.objects.new(name, data)
    collection.objects.link(added)
    return added
