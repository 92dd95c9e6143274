"""The folders that a scene names."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import bpy


def absolute(path: str) -> Path:
    return Path(bpy.path.abspath(path)).expanduser().resolve()


def output_folder(scene: Any) -> Path:
    """Where new datasets and runs go. An unsaved file has no folder of its own."""
    path = scene.nerflab.output_path or "//nerflab"
    if path.startswith("//") and not bpy.data.filepath:
        return Path.home() / path[2:]
    return absolute(path)
