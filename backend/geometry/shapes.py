"""A point cloud, a mesh and a sparse volume from the fused distance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from ..core.camera import Floats
from ..core.errors import NerfLabError
from ..core.monitor import Monitor
from ..imaging.images import Bytes, linear_from_srgb
from .fusion import TRUNCATION, Grid, Scan, cut_to_box, fuse, widened

Indices = NDArray[np.int32]

_MIN_PART_VERTICES = 30  # anything smaller is a speck about two voxels across
_MAX_BORDER_COVERAGE = 0.1  # of an object that stands free in its images
_SHELL_VOXELS = 3
_ROUGHLY = 4.0  # the share by which a rough answer may be too far, at the very worst
_OPTICAL_DEPTH_PER_VOXEL = 4.0


@dataclass(frozen=True)
class Geometry:
    """In scene units. The names are those of the arrays in geometry.npz."""

    points: Floats  # (N, 3)
    point_colors: Bytes  # (N, 3) sRGB
    vertices: Floats  # (V, 3)
    vertex_colors: Bytes  # (V, 3) sRGB
    faces: Indices  # (F, 3), anticlockwise from outside
    voxel_indices: Indices  # (M, 3)
    voxel_density: Floats  # (M,) extinction per scene unit
    voxel_colors: Floats  # (M, 3) linear
    voxel_origin: Floats  # (3,) the centre of voxel (0, 0, 0)
    voxel_size: float


def build_geometry(scans: Sequence[Scan], resolution: int, monitor: Monitor) -> Geometry:
    points = np.concatenate([scan.points for scan in scans])
    _require_surface(len(points) > _MIN_PART_VERTICES)
    grid = Grid.around(points, resolution)
    points, colours = _one_per_voxel(points, np.concatenate([s.colours for s in scans]), grid)
    distance = fuse(scans, points, grid, monitor)
    # A pixel on an edge blends two depths and floats between them, where other views see nothing.
    agreed = np.abs(distance[grid.nearest(points)]) < 0.75 * TRUNCATION
    _require_surface(agreed.any())
    points, colours = points[agreed], colours[agreed]

    monitor.progress("Meshing", 0, 1)
    # Silhouettes bound the unseen side of a free object. Behind a room or a landscape nothing
    # does, so there the mesh ends where the views end.
    stands_free = np.mean([scan.border_coverage for scan in scans]) < _MAX_BORDER_COVERAGE
    if stands_free:
        distance = cut_to_box(distance, points, grid)
    vertices, faces = _surface(distance, grid, None if stands_free else grid.near(points, 2))
    # Colour reaches one empty voxel further, or interpolation would blend the surface with black.
    voxels = np.argwhere(grid.near(vertices, _SHELL_VOXELS) & widened(distance < 0, 1))
    filled = np.clip(-distance[tuple(voxels.T)], 0, 1)
    vertex_colours = colours[_nearest(points, vertices, grid)]
    voxel_colours = vertex_colours[_nearest(vertices, grid.to_world(voxels), grid)]
    monitor.progress("Meshing", 1, 1)
    return Geometry(
        points=points,
        point_colors=colours,
        vertices=vertices,
        vertex_colors=vertex_colours,
        faces=faces,
        voxel_indices=voxels.astype(np.int32),
        voxel_density=filled * np.float32(_OPTICAL_DEPTH_PER_VOXEL / grid.voxel_size),
        voxel_colors=linear_from_srgb(voxel_colours / np.float32(255)),
        voxel_origin=grid.origin,
        voxel_size=grid.voxel_size,
    )


def _require_surface(found: Any) -> None:
    if not found:
        raise NerfLabError("The model shows no solid surface to extract. Train it for longer.")


def _nearest(points: Floats, places: Floats, grid: Grid) -> NDArray[np.intp]:
    """Far places, such as an unseen underside, are slow to match, and settle for a rough answer."""
    tree, reach = KDTree(points, balanced_tree=False), 2 * _SHELL_VOXELS * grid.voxel_size
    distances, found = tree.query(places, eps=0.5, distance_upper_bound=reach, workers=-1)
    far = np.isinf(distances)
    found[far] = tree.query(places[far], eps=_ROUGHLY, workers=-1)[1]
    return np.asarray(found)


def _one_per_voxel(points: Floats, colours: Bytes, grid: Grid) -> tuple[Floats, Bytes]:
    voxels = np.ravel_multi_index(grid.nearest(points), grid.shape)
    _, group, counts = np.unique(voxels, return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(group, each) / counts for each in (*points.T, *colours.T)])
    return means[:, :3].astype(np.float32), np.rint(means[:, 3:]).astype(np.uint8)


def _surface(
    distance: Floats, grid: Grid, within: NDArray[np.bool_] | None
) -> tuple[Floats, Indices]:
    _require_surface(distance.min() < 0)
    in_voxels, faces, _, _ = marching_cubes(distance, 0.0)
    vertices = grid.to_world(in_voxels).astype(np.float32)
    if within is not None:
        faces = faces[within[grid.nearest(vertices)][faces].all(axis=1)]
    edges = (faces.ravel(), np.roll(faces, 1, axis=1).ravel())
    graph = coo_matrix((np.ones(faces.size, bool), edges), shape=(len(vertices),) * 2)
    _, part = connected_components(graph, directed=False)
    kept = np.bincount(part)[part] >= _MIN_PART_VERTICES
    _require_surface(kept.any())
    return vertices[kept], (np.cumsum(kept) - 1)[faces[kept[faces[:, 0]]]].astype(np.int32)
