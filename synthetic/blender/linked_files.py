"""What a .blend file needs in order to render, found without rendering it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import bpy

from ...backend.core.monitor import SILENT, Monitor
from .loading import open_scene


def survey_scene(path: str, monitor: Monitor = SILENT) -> dict[str, Any]:
    """Its textures, libraries and caches, and whether it asks Cycles for a GPU."""
    open_scene(Path(path))
    return {
        "files": sorted(set(bpy.utils.blend_paths(absolute=True))),
        "gpu": bpy.context.scene.cycles.device == "GPU",
    }
