"""The one camera model: Blender's axes, pixel origin top-left, centres at +0.5."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

NO_DISTORTION = (0.0, 0.0, 0.0, 0.0, 0.0)
DISTORTION_NAMES = ("k1", "k2", "p1", "p2", "k3")
UNDISTORT_ITERATIONS = 12
FLIP_Y_AND_Z = np.array([1.0, -1.0, -1.0])  # to and from the axes of OpenCV and COLMAP


@dataclass(frozen=True, eq=False)
class Camera:
    """Looks down -Z with +Y up. If orthographic, `fx` and `fy` are pixels per scene unit."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    camera_to_world: Floats  # (4, 4), a rotation and a translation
    distortion: tuple[float, ...] = NO_DISTORTION  # OpenCV's, as in DISTORTION_NAMES
    orthographic: bool = False

    @property
    def position(self) -> Floats:
        return self.camera_to_world[:3, 3]

    @property
    def rotation(self) -> Floats:
        return self.camera_to_world[:3, :3]

    @property
    def forward(self) -> Floats:
        return -self.camera_to_world[:3, 2]

    def resized(self, width: int, height: int) -> Camera:
        """The same field of view on another pixel grid."""
        x, y = width / self.width, height / self.height
        return replace(
            self, width=width, height=height,
            fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y,
        )  # fmt: skip

    def scaled(self, factor: float | Fraction) -> Camera:
        return self.resized(*(max(round(n * factor), 1) for n in (self.width, self.height)))

    def fitted(self, longest_side: int) -> Camera:
        return self.scaled(longest_side / max(self.width, self.height))

    def strided(self, step: int) -> Camera:
        """For `image[::step, ::step]`, in which each pixel keeps its exact ray."""
        return replace(
            self, width=-(-self.width // step), height=-(-self.height // step),
            fx=self.fx / step, fy=self.fy / step,
            cx=(self.cx - 0.5) / step + 0.5, cy=(self.cy - 0.5) / step + 0.5,
        )  # fmt: skip

    def moved(self, move: Floats) -> Camera:
        """Turned where it stands by the rotation vector `move[:3]`, and shifted by the rest."""
        pose = self.camera_to_world.copy()
        pose[:3, :3], pose[:3, 3] = rotation_by(move[:3]) @ self.rotation, self.position + move[3:]
        return replace(self, camera_to_world=pose)

    def undistorted(self) -> Camera:
        return replace(self, distortion=NO_DISTORTION)

    def corners(self, depth: float = 1.0) -> Floats:
        """(4, 3): those of the image, in order around it, as points of the world."""
        pixels = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * [self.width, self.height]
        return self.unproject(pixels, np.full(4, depth))

    def pixel_centres(self) -> Floats:
        """(height, width, 2), x before y."""
        return np.stack(np.meshgrid(np.arange(self.width), np.arange(self.height)), -1) + 0.5

    def project(self, points: Floats) -> tuple[Floats, Floats]:
        """World points (..., 3) to pixels (..., 2) and planar depth (...)."""
        local = (points - self.position) @ self.rotation
        depth = -local[..., 2]
        x, y = local[..., 0], -local[..., 1]
        if not self.orthographic:
            x, y = x / depth, y / depth
        if any(self.distortion):
            radial, shift_x, shift_y = lens_terms(x, y, *self.distortion)
            x, y = x * radial + shift_x, y * radial + shift_y
        return np.stack([x * self.fx + self.cx, y * self.fy + self.cy], -1), depth

    def unproject(self, pixels: Floats, depth: Floats) -> Floats:
        """Pixels (..., 2) at planar depth (...) to world points (..., 3)."""
        x = seen_x = (pixels[..., 0] - self.cx) / self.fx
        y = seen_y = (pixels[..., 1] - self.cy) / self.fy
        for _ in range(UNDISTORT_ITERATIONS if any(self.distortion) else 0):
            radial, shift_x, shift_y = lens_terms(x, y, *self.distortion)
            x, y = (seen_x - shift_x) / radial, (seen_y - shift_y) / radial
        if not self.orthographic:
            x, y = x * depth, y * depth
        return np.stack(np.broadcast_arrays(x, -y, -depth), -1) @ self.rotation.T + self.position

    def to_frame(self, file_path: str) -> dict[str, Any]:
        """As a transforms file lists it."""
        return {
            "file_path": file_path, "transform_matrix": self.camera_to_world.tolist(),
            "w": self.width, "h": self.height,
            "fl_x": self.fx, "fl_y": self.fy, "cx": self.cx, "cy": self.cy,
            **dict(zip(DISTORTION_NAMES, self.distortion, strict=True)),
        }  # fmt: skip

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "camera_to_world": self.camera_to_world.tolist()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Camera:
        pose = np.array(fields["camera_to_world"], dtype=float)
        distortion = tuple(fields.get("distortion", NO_DISTORTION))
        return cls(**{**fields, "camera_to_world": pose, "distortion": distortion})


def lens_terms(x: Any, y: Any, k1: Any, k2: Any, p1: Any, p2: Any, k3: Any) -> tuple[Any, Any, Any]:
    """OpenCV's radial factor and tangential shifts. The kernels compile this too, in float32."""
    r2, xy = x * x + y * y, x * y
    radial = np.float32(1) + r2 * (k1 + r2 * (k2 + r2 * k3))
    shift_x = p1 * (xy + xy) + p2 * (r2 + x * (x + x))
    shift_y = p2 * (xy + xy) + p1 * (r2 + y * (y + y))
    return radial, shift_x, shift_y


def rotation_by(turn: Floats) -> Floats:
    """The matrix of a rotation vector, by Rodrigues' formula."""
    skew, half_turns = np.cross(np.eye(3), turn), np.linalg.norm(turn) / np.pi
    return np.eye(3) + np.sinc(half_turns) * skew + np.sinc(half_turns / 2) ** 2 / 2 * skew @ skew


def look_at(position: Floats, target: Floats) -> Floats:
    """The upright camera-to-world matrix at `position` that faces `target`."""
    back = np.asarray(position, float) - target
    back /= np.linalg.norm(back)
    right = np.cross([0.0, 0.0, 1.0], back) if abs(back[2]) < 1 - 1e-9 else np.array([1.0, 0, 0])
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3] = np.stack([right, np.cross(back, right), back, position], axis=1)
    return pose


def focus_of(cameras: Sequence[Camera]) -> Floats:
    """The point nearest to all the optical axes."""
    positions = np.array([camera.position for camera in cameras])
    across = np.array([np.eye(3) - np.outer(camera.forward, camera.forward) for camera in cameras])
    # Parallel axes meet nowhere, so a weak prior puts it a few camera spreads ahead.
    ahead = np.mean([camera.forward for camera in cameras], axis=0)
    guess = positions.mean(axis=0) + ahead * (3 * np.ptp(positions, axis=0).max() or 1)
    offset = np.einsum("nij,nj->i", across, positions - guess) / len(cameras)
    return guess + np.linalg.solve(across.mean(axis=0) + 1e-3 * np.eye(3), offset)
