"""The scene's world behind the field.

An engine cannot run a world's nodes, so the export has left a picture of them.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ...backend.core.camera import Camera, Floats
from ...synthetic.blender.world_map import WORLD_FILE, plain_colour, world_seen_by


def world_behind(camera: Camera, world: Any, dataset: Path) -> Floats:
    """RGBA in the working space, rows bottom-up."""
    behind, panorama = np.ones((camera.height, camera.width, 4), np.float32), dataset / WORLD_FILE
    if (colour := plain_colour(world)) is not None:
        behind[..., :3] = colour
    elif panorama.is_file():
        behind[..., :3] = world_seen_by(camera, panorama)[::-1]
    else:
        behind[..., :3] = world.color
    return behind
