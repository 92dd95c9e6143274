"""Blender's data across turns of the event loop, between which undo may replace it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import bpy

from ..backend.core.errors import NerfLabError


def lasting(block: Any, among: str) -> Callable[[], Any]:
    """A function that finds `block` again. `among` is its list in `bpy.data`, such as "scenes"."""
    uid, name = block.session_uid, block.name

    def find() -> Any:
        for each in getattr(bpy.data, among):
            if each.session_uid == uid:
                return each
        raise NerfLabError(f'"{name}" was deleted. What was finished is in the output folder.')

    return find
