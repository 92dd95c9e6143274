"""From a trained method to geometry files."""

from __future__ import annotations

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from ..core.camera import Camera
from ..core.errors import NerfLabError
from ..core.files.atomic import remove_file, replacing
from ..core.files.folders import claim_output
from ..core.method_table import Method
from ..core.monitor import SILENT, Monitor
from ..core.readers import read_dataset
from ..core.run import Run
from ..core.settings.commands import FILES, ExtractSettings
from ..core.spacing import PoseIndex
from ..imaging.images import Bytes, linear_from_srgb, to_bytes
from .fusion import cameras_around, scan
from .shapes import Geometry, build_geometry

_PIXELS_PER_VOXEL = 1.75  # across the image, of which the subject fills only a part
_GLTF_FROM_BLENDER = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float)


def extract_geometry(
    run: Run, method: Method, out: Path, settings: ExtractSettings, monitor: Monitor = SILENT
) -> dict[str, Any]:
    cameras, warnings = _choose_cameras(run, method, settings.views)
    side_px = round(settings.resolution * _PIXELS_PER_VOXEL)
    scans = [scan(method, camera, side_px) for camera in monitor.each(cameras, "Scanning")]
    geometry = build_geometry(scans, settings.resolution, monitor)
    claim_output(out, "extract", FILES.values())
    remove_file(out / FILES["volume"])  # it would not match the new geometry
    return {
        "folder": str(out),
        "files": _write(geometry, out),
        "points": len(geometry.points),
        "vertices": len(geometry.vertices),
        "faces": len(geometry.faces),
        "voxel_size": geometry.voxel_size,
        "warnings": warnings,
    }


def _choose_cameras(run: Run, method: Method, count: int) -> tuple[list[Camera], list[str]]:
    """Training cameras stand in free space, even indoors, and see only what the field learnt."""
    try:
        views = read_dataset(run.dataset, require_images=False).splits["train"]
    except NerfLabError as error:
        warning = f"The model was scanned from all around, not from its training cameras: {error}"
        return cameras_around(np.asarray(method.bounds, float), count), [warning]
    cameras = [view.camera for view in views]
    return [cameras[index] for index in islice(PoseIndex(cameras).most_varied_first(), count)], []


def _write(geometry: Geometry, out: Path) -> dict[str, str]:
    def mesh(rgb: Bytes) -> trimesh.Trimesh:
        return trimesh.Trimesh(geometry.vertices, geometry.faces, vertex_colors=rgb, process=False)

    # glTF has linear vertex colours and +Y up.
    rgb_linear = to_bytes(linear_from_srgb(geometry.vertex_colors / np.float32(255)))
    gltf = trimesh.Scene()
    gltf.add_geometry(mesh(rgb_linear), node_name="NeRF mesh", transform=_GLTF_FROM_BLENDER)
    models: dict[str, Any] = {
        "points": trimesh.PointCloud(geometry.points, geometry.point_colors),
        "mesh": mesh(geometry.vertex_colors),
        "gltf": gltf,
    }
    for kind, model in models.items():
        with replacing(out / FILES[kind]) as scratch:
            model.export(str(scratch))
    with replacing(out / FILES["arrays"]) as scratch:
        np.savez(scratch, **vars(geometry))
    return {kind: str(out / FILES[kind]) for kind in (*models, "arrays")}
