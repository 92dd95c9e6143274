"""Renders of a method from well spread cameras, and the surface points that they show."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.camera import Camera, Floats, look_at
from ..core.method import Method
from ..core.spreading import lattice
from ..images import Bytes, to_bytes

_SOLID_OPACITY = 0.5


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
