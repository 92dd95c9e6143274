"""Two- and three-view geometry from the poses alone.

Matrices use the axes of the literature (+Z forward, +Y down). Pixels are `ideal`: where a lens
without distortion would have put them. No pinhole can show all that a fisheye or a panorama does,
so their pixels stay as they are seen, and only the functions of rays apply to them.
"""

from __future__ import annotations

import numpy as np

from ..core.camera import FLIP_Y_AND_Z, Camera, Floats

_TINY = 1e-30


def ideal_pixels(camera: Camera, pixels: Floats) -> Floats:
    if camera.is_angular:
        return pixels
    return camera.undistorted().project(camera.unproject(pixels, np.ones(pixels.shape[:-1])))[0]


def calibration(camera: Camera) -> Floats:
    return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])


def world_to_camera(camera: Camera) -> Floats:
    """The rotation alone."""
    return (camera.rotation * FLIP_Y_AND_Z).T


def homogeneous(pixels: Floats) -> Floats:
    return np.concatenate([pixels, np.ones_like(pixels[..., :1])], axis=-1)


def unit(vectors: Floats) -> Floats:
    """Zero stays zero."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + _TINY)


def ray_directions(camera: Camera, pixels: Floats) -> Floats:
    """Unit vectors in the world."""
    if camera.is_angular:
        return unit(camera.unproject(pixels, np.ones(1)) - camera.position)
    to_world = np.linalg.inv(calibration(camera) @ world_to_camera(camera))
    return unit(homogeneous(pixels) @ to_world.T)


def essential_matrix(first: Camera, second: Camera) -> Floats:
    """[t]x R for a unit baseline, or zero if the cameras stand in one place."""
    translation = unit(world_to_camera(second) @ (first.position - second.position))
    return np.cross(np.eye(3), translation) @ world_to_camera(second) @ world_to_camera(first).T


def fundamental_matrix(first: Camera, second: Camera) -> Floats:
    """Takes a pixel of `first` to its epipolar line in `second`."""
    from_first, from_second = (np.linalg.inv(calibration(each)) for each in (first, second))
    return from_second.T @ essential_matrix(first, second) @ from_first


def epipolar_error_px(fundamental: Floats, first: Floats, second: Floats) -> Floats:
    """The mean distance of two pixels from each other's epipolar line."""
    in_second, in_first = homogeneous(first) @ fundamental.T, homogeneous(second) @ fundamental
    residual = np.abs((in_second * homogeneous(second)).sum(-1))
    slopes = np.linalg.norm([in_first[..., :2], in_second[..., :2]], axis=-1)
    return residual * (1 / (slopes + _TINY)).mean(0)


def epipolar_error_rad(essential: Floats, first: Floats, second: Floats) -> Floats:
    """The mean angle of two unit rays (n, 3) to each other's epipolar plane, by each matrix."""
    in_second, in_first = first @ essential.swapaxes(-1, -2), second @ essential
    residual = np.abs((in_second * second).sum(-1))
    return residual * (1 / (np.linalg.norm([in_first, in_second], axis=-1) + _TINY)).mean(0)


def triangulate(origins: Floats, directions: Floats) -> tuple[Floats, Floats]:
    """Where two rays (2, ..., 3) come closest, and the angle in radians by which they miss.

    Rays that are parallel or diverge, as noise makes those of the sky, meet very far ahead.
    """
    baseline, cosine = origins[1] - origins[0], (directions[0] * directions[1]).sum(-1)
    length = np.linalg.norm(baseline, axis=-1)
    along = (baseline * directions).sum(-1)
    distances = np.stack([along[0] - cosine * along[1], cosine * along[0] - along[1]])
    distances = distances / np.maximum(1 - cosine**2, 1e-12)
    far = 1e6 * (length + (length == 0))
    distances = np.where((distances > 0).all(0), distances, far)
    point = (origins + distances[..., None] * directions).mean(0)
    return point, np.linalg.norm(unit(point - origins) - directions, axis=-1).sum(0)
