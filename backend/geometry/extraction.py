"""From a trained method to geometry files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from ..core.camera import Camera, Floats
from ..core.errors import NerfLabError
from ..core.files.atomic import remove_file, replacing
from ..core.files.folders import claim_output
from ..core.method_table import Method
from ..core.monitor import SILENT, Monitor
from ..core.precision import local_origin
from ..core.run import Run
from ..core.settings.commands import FILES, ExtractSettings
from ..core.spacing import PoseIndex
from ..imaging.images import Bytes, linear_from_srgb, to_bytes
from .fusion import Scan, cameras_around, scan
from .shapes import Geometry, Indices, NoSurfaceError, build_geometry
from .volume import Volume, Volumetric, sample_volume

_PIXELS_PER_VOXEL = 1.75  # across the image, of which the subject fills only a part
_GLTF_FROM_BLENDER = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float)


def extract_geometry(
    run: Run, method: Method, out: Path, settings: ExtractSettings, monitor: Monitor = SILENT
) -> dict[str, Any]:
    """The caller holds the lock of `out`."""
    cameras, warnings = _choose_cameras(run, method, settings.views)
    side_px = round(settings.resolution * _PIXELS_PER_VOXEL)
    origin = local_origin(np.asarray(method.bounds))
    scans = [scan(method, camera, side_px, origin) for camera in monitor.each(cameras, "Scanning")]
    geometry, volume = _build(method, scans, origin, settings.resolution, monitor)
    if not len(geometry.faces):
        warnings.append("The model shows no solid surface, so there is only its volume.")
    claim_output(out, "extract", FILES.values())
    remove_file(out / FILES["volume"])  # it would not match the new geometry
    return {
        "folder": str(out),
        "files": _write(geometry, volume, origin, out),
        "points": len(geometry.points),
        "vertices": len(geometry.vertices),
        "faces": len(geometry.faces),
        "voxel_size": geometry.point_spacing,
        "warnings": [*run.warnings, *warnings],
    }


def _choose_cameras(run: Run, method: Method, count: int) -> tuple[list[Camera], list[str]]:
    """Training cameras stand in free space, even indoors, and see only what the field learnt."""
    warnings = []
    try:
        try:
            views = run.training_views(full_size=True)
        except NerfLabError as error:  # its images are not needed
            views = run.read_listed(require_images=False).splits["train"]
            warnings.append(f"The dataset's cameras were used, and may not suit the model. {error}")
    except NerfLabError as error:
        warning = f"The model was scanned from all around, not from its training cameras: {error}"
        return cameras_around(np.asarray(method.bounds, float), count), [warning]
    cameras = [each for view in views for each in view.camera.pinholes()]
    return [cameras[i] for i in islice(PoseIndex(cameras).most_varied_first(), count)], warnings


def _build(
    method: Method, scans: Sequence[Scan], origin: Floats, resolution: int, monitor: Monitor
) -> tuple[Geometry, Volume]:
    """Relative to `origin`."""
    if not isinstance(method, Volumetric):
        geometry, volume = build_geometry(scans, resolution, monitor, with_shell=True)
        assert volume
        return geometry, volume
    try:
        surface = build_geometry(scans, resolution, monitor)[0]
    except NoSurfaceError:  # as of thin smoke
        surface = None
    nothing, no_colours = np.empty((0, 3), np.float32), np.empty((0, 3), np.uint8)
    volume = sample_volume(
        lambda centres, side: method.density_at(centres + origin, side),
        method.bounds - origin,
        scans,
        (surface.points, surface.point_colors) if surface else (nothing, no_colours),
        resolution,
        monitor,
    )
    if volume is None:
        raise NoSurfaceError
    no_faces = np.empty((0, 3), np.int32)
    empty = Geometry(nothing, no_colours, nothing, no_colours, no_faces, volume.voxel_size)
    return surface or empty, volume


def _write(geometry: Geometry, volume: Volume, origin: Floats, out: Path) -> dict[str, str]:
    """Far from the scene's origin, places are doubles, or in glTF relative to their node."""
    points, vertices = (
        each + origin if origin.any() else each for each in (geometry.points, geometry.vertices)
    )
    # glTF has linear vertex colours and +Y up.
    rgb_linear = to_bytes(linear_from_srgb(geometry.vertex_colors / np.float32(255)))

    def write_gltf(path: Path) -> None:
        mesh = trimesh.Trimesh(
            geometry.vertices, geometry.faces, vertex_colors=rgb_linear, process=False
        )
        gltf, shift = trimesh.Scene(), trimesh.transformations.translation_matrix(origin)
        gltf.add_geometry(mesh, node_name="NeRF mesh", transform=_GLTF_FROM_BLENDER @ shift)
        gltf.export(str(path))

    arrays = vars(geometry) | vars(volume) | {"points": points, "vertices": vertices}
    arrays["voxel_origin"] = volume.voxel_origin + origin
    writers: dict[str, Callable[[Path], None]] = {
        "points": lambda path: _write_ply(path, points, geometry.point_colors),
        "mesh": lambda path: _write_ply(path, vertices, geometry.vertex_colors, geometry.faces),
        "gltf": write_gltf,
        "arrays": lambda path: np.savez(path, **arrays),
    }
    files = {}
    for kind, write in writers.items():
        if kind == "arrays" or len(geometry.faces):
            with replacing(out / FILES[kind]) as scratch:
                write(scratch)
            files[kind] = str(out / FILES[kind])
        else:
            remove_file(out / FILES[kind])
    return files


def _write_ply(path: Path, places: Floats, rgb: Bytes, faces: Indices | None = None) -> None:
    """trimesh writes only float32."""
    kind = "double" if places.itemsize == 8 else "float"
    rows = np.empty(len(places), [("place", f"<f{places.itemsize}", 3), ("rgba", "u1", 4)])
    rows["place"], rows["rgba"][:, :3], rows["rgba"][:, 3] = places, rgb, 255
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(rows)}"]
    header += [f"property {kind} {axis}" for axis in "xyz"]
    header += [f"property uchar {name}" for name in ("red", "green", "blue", "alpha")]
    triangles = np.empty(0 if faces is None else len(faces), [("n", "u1"), ("corners", "<i4", 3)])
    if faces is not None:
        triangles["n"], triangles["corners"] = 3, faces
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    with path.open("wb") as file:
        file.writelines(["\n".join([*header, "end_header\n"]).encode(), rows.data, triangles.data])
