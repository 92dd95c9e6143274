"""Writes the volume in a geometry.npz as OpenVDB, whose Python module comes only with Blender."""

from __future__ import annotations

from contextlib import chdir
from pathlib import Path

import bpy
import numpy as np

from ...backend.core.errors import NerfLabError
from ...backend.core.files.atomic import replacing
from ...backend.core.monitor import SILENT, Monitor

_SLAB = 32  # voxels along X that are made dense at a time


def write_vdb(geometry_npz: str | Path, vdb_path: str | Path, monitor: Monitor = SILENT) -> str:
    """The grids are `density`, per scene unit, and Linear Rec.709 `color`, in world space."""
    bpy.utils.expose_bundled_modules()
    try:
        import openvdb
    except ImportError as error:
        raise NerfLabError(
            "This Blender has no openvdb module. Install it (python3-openvdb on Debian), "
            "or use a build from blender.org."
        ) from error

    with np.load(geometry_npz) as arrays:
        indices = arrays["voxel_indices"]
        values = {"density": arrays["voxel_density"], "color": arrays["voxel_colors"]}
        index_to_world = np.diag([*[float(arrays["voxel_size"])] * 3, 1.0])
        index_to_world[3, :3] = arrays["voxel_origin"]  # OpenVDB multiplies row vectors
    grids = {"density": openvdb.FloatGrid(), "color": openvdb.Vec3SGrid()}
    grids["density"].gridClass = openvdb.GridClass.FOG_VOLUME
    length, *section = indices.max(axis=0) + 1
    for done, (name, grid) in enumerate(grids.items(), start=1):
        grid.name = name
        grid.transform = openvdb.createLinearTransform(index_to_world.tolist())
        for start in range(0, length, _SLAB):
            chosen = indices[:, 0] // _SLAB == start // _SLAB
            slab = np.zeros((_SLAB, *section, *values[name].shape[1:]), np.float32)
            slab[tuple((indices[chosen] - [start, 0, 0]).T)] = values[name][chosen]
            grid.copyFromArray(slab, ijk=(start, 0, 0))
        monitor.progress("Writing the volume", done, len(grids))
    # On Windows, OpenVDB cannot open a path with letters from outside the system's code page.
    with replacing(Path(vdb_path).absolute()) as scratch, chdir(scratch.parent):
        openvdb.write(scratch.name, grids=list(grids.values()))
    return str(vdb_path)
