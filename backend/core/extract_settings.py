"""What a user chooses about extracting geometry, and the files that come of it."""

from __future__ import annotations

from dataclasses import dataclass

from .options import Settings, option
from .train_settings import DEVICES, TrainSettings

FILES = {
    "points": "points.ply",
    "mesh": "mesh.ply",
    "gltf": "mesh.glb",
    "arrays": "geometry.npz",
    "volume": "volume.vdb",  # written by Blender, from the arrays
}


@dataclass(frozen=True)
class ExtractSettings(Settings):
    resolution: int = option(256, "Voxels along the subject's longest side", low=16, high=512)
    views: int = option(48, "The most views to render and fuse", low=1, high=500)
    volume: bool = option(True, "Also write an OpenVDB volume, which needs Blender")
    device: str = option(TrainSettings.device, "Where to compute", choices=DEVICES)
