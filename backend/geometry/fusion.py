"""Fuses depth maps into a truncated signed distance (Curless and Levoy, 1996).

Distances are in voxels, negative inside, and cut off at `TRUNCATION`.
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.camera import Camera, Floats, look_at
from ..core.method_table import Method
from ..core.monitor import Monitor
from ..core.spacing import lattice
from ..imaging.images import Bytes, to_bytes
from ..poses.epipolar import calibration, world_to_camera

TRUNCATION = 3.0
_BLOCK = 4  # voxels along each side of a block of the coarse pass
_MARGIN = 4  # empty voxels around the points
_CHUNK = 1 << 15  # points at a time, so that the temporaries stay in the processor's cache
# Being hidden is weak evidence of being inside. It fills what no camera sees, and outvotes the
# one view in which a ray slipped through the surface.
_HIDDEN_WEIGHT = 0.02


_SOLID_OPACITY = 0.5


@dataclass(frozen=True)
class Grid:
    origin: Floats  # (3,) the centre of voxel (0, 0, 0), in scene units
    voxel_size: float
    shape: tuple[int, ...]

    @classmethod
    def around(cls, points: Floats, resolution: int) -> Grid:
        # Axis by axis, which is many times quicker than across the rows.
        low, high = np.array([(axis.min(), axis.max()) for axis in points.T], float).T
        extent = high - low
        voxel_size = float(extent.max()) / resolution
        blocks = np.ceil((extent / voxel_size + 2 * _MARGIN + 1) / _BLOCK).astype(int)
        return cls(low - _MARGIN * voxel_size, voxel_size, tuple((blocks * _BLOCK).tolist()))

    def to_world(self, indices: NDArray[Any]) -> Floats:
        return self.origin + indices * self.voxel_size

    def nearest(self, points: Floats) -> tuple[NDArray[np.int32], ...]:
        """The voxel of each point, ready to index an array with."""
        return tuple(
            np.rint((axis - start) / self.voxel_size).astype(np.int32)
            for axis, start in zip(points.T, self.origin, strict=True)
        )

    def near(self, points: Floats, reach: int) -> NDArray[np.bool_]:
        """Which voxels are within `reach` voxels of a point, along every axis."""
        marked = np.zeros(self.shape, bool)
        marked[self.nearest(points)] = True
        return widened(marked, reach)


def widened(marked: NDArray[np.bool_], reach: int) -> NDArray[np.bool_]:
    """As scipy's maximum filter, which takes twenty times as long on booleans."""
    marked = marked.copy()
    for axis in list(range(marked.ndim)) * reach:
        along = marked.swapaxes(0, axis)
        along[1:] |= along[:-1]
        along[:-1] |= along[1:]
    return marked


def fuse(scans: Sequence[Scan], points: Floats, grid: Grid, monitor: Monitor) -> Floats:
    """Blocks are judged by their centre; only those on a surface are judged voxel by voxel."""
    blocks = np.indices([side // _BLOCK for side in grid.shape]).transpose(1, 2, 3, 0)
    centres = blocks.reshape(-1, 3) * _BLOCK + (_BLOCK - 1) / 2
    inside = (_signed_distance(scans, centres, grid) < 0).reshape(blocks.shape[:3])
    on_boundary = widened(inside, 1) & widened(~inside, 1)
    distance = np.where(_to_voxels(inside), np.float32(-TRUNCATION), np.float32(TRUNCATION))
    indices = np.argwhere(_to_voxels(on_boundary) | grid.near(points, 2))
    chunks = np.split(indices, range(_CHUNK, len(indices), _CHUNK))

    def refine(chunk: NDArray[Any]) -> None:
        monitor.raise_if_stopped()
        distance[tuple(chunk.T)] = _signed_distance(scans, chunk, grid)

    with ThreadPoolExecutor(4) as pool:
        for done, _ in enumerate(pool.map(refine, chunks), start=1):
            monitor.progress("Fusing", done, len(chunks))
    return distance


def cut_to_box(distance: Floats, points: Floats, grid: Grid) -> Floats:
    """Empty beyond the points, with a voxel to spare so that a flat subject keeps a body."""
    box = tuple(slice(axis.min() - 1, axis.max() + 2) for axis in grid.nearest(points))
    cut = np.full_like(distance, TRUNCATION)
    cut[box] = distance[box]
    return cut


def _to_voxels(blocks: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return blocks.repeat(_BLOCK, axis=0).repeat(_BLOCK, axis=1).repeat(_BLOCK, axis=2)


def _signed_distance(scans: Sequence[Scan], voxels: Floats, grid: Grid) -> Floats:
    """`voxels` (N, 3) are places in the grid, where float32 is exact enough for any scene."""
    places = np.vstack([voxels.T, np.ones(len(voxels))], dtype=np.float32)
    total, weights = np.zeros((2, len(voxels)), np.float32)
    for scan in scans:
        # einsum, because BLAS would start threads of its own within each of ours.
        x, y, depth = np.einsum("ij,jn->in", _projection(scan.camera, grid), places)
        with np.errstate(divide="ignore", invalid="ignore"):  # a point in the camera's own plane
            x, y = x / depth, y / depth
            height, width = scan.depth.shape
            seen = (depth > 0) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
            surface = scan.depth.take(y.astype(np.int32) * width + x.astype(np.int32), mode="clip")
        distance = (surface / np.float32(grid.voxel_size) - depth).clip(-TRUNCATION, TRUNCATION)
        # Trust fades behind the surface, or thin parts would swell to the truncation.
        weight = (1 + distance / TRUNCATION).clip(_HIDDEN_WEIGHT, 1) * seen
        total += weight * distance
        weights += weight
    return np.divide(total, weights, out=np.full_like(total, TRUNCATION), where=weights > 0)


def _projection(camera: Camera, grid: Grid) -> Floats:
    """(3, 4): from a place in the grid to its pixel times its depth in voxels, and that depth."""
    to_image = calibration(camera) @ world_to_camera(camera)
    offset = to_image @ (grid.origin - camera.position) / grid.voxel_size
    return np.column_stack([to_image, offset]).astype(np.float32)


@dataclass(frozen=True)
class Scan:
    camera: Camera
    depth: Floats  # (H, W) planar z, infinite where the view is clear
    points: Floats  # (N, 3), one for each solid pixel within the method's bounds
    colours: Bytes  # (N, 3) sRGB

    @property
    def border_coverage(self) -> float:
        """The share of the image's outermost pixels that are solid."""
        edges = [self.depth[0], self.depth[-1], self.depth[:, 0], self.depth[:, -1]]
        return float(np.isfinite(np.concatenate(edges)).mean())


def scan(method: Method, camera: Camera, longest_side: int) -> Scan:
    # Outside the image, a distortion polynomial folds far points back into view.
    camera = camera.fitted(longest_side).undistorted()
    frame = method.render(camera, antialias=False)
    solid = (frame.opacity >= _SOLID_OPACITY) & (frame.depth > 0)
    points = camera.unproject(camera.pixel_centres()[solid], frame.depth[solid])
    depth = np.where(solid, frame.depth, np.float32(np.inf))
    # A distant background would stretch the grid until the subject filled a single voxel.
    kept = ((points >= method.bounds[0]) & (points <= method.bounds[1])).all(axis=1)
    colours = to_bytes(frame.rgba[solid][kept, :3])
    return Scan(camera, depth, points[kept].astype(np.float32), colours)


def cameras_around(bounds: Floats, count: int) -> list[Camera]:
    """Evenly over a sphere, each seeing the whole box."""
    centre, radius = bounds.mean(axis=0), np.linalg.norm(bounds[1] - bounds[0]) / 2
    focal_px = np.sqrt(8)  # from three radii away, the bounding sphere just fills two pixels
    poses = (look_at(centre + 3 * radius * direction, centre) for direction in lattice(count))
    return [Camera(2, 2, focal_px, focal_px, 1, 1, pose) for pose in poses]
