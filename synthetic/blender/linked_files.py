"""What a .blend file needs in order to render, found without rendering it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import bpy

from ...backend.core.monitor import SILENT, Monitor
from .devices import wants_gpu
from .loading import open_scene


def survey_scene(path: str, monitor: Monitor = SILENT) -> dict[str, Any]:
    """Its textures, libraries and caches, and whether Cycles would look for a GPU."""
    open_scene(Path(path))
    files = dict.fromkeys(bpy.utils.blend_paths(absolute=True))
    # Most files link Blender's own brushes, which lie elsewhere on each machine.
    bundled = Path(bpy.utils.system_resource("DATAFILES")).resolve()
    return {
        "files": [file for file in files if not Path(file).resolve().is_relative_to(bundled)],
        "gpu": wants_gpu(bpy.context.scene),
    }
