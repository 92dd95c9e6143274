"""How far away the scene is: from the dataset's depth, else from the parallax between views."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from ...core.camera import Camera, Floats
from ..source_views import Sources
from .rig import Rig

Picture = Callable[[int, Camera, float], Floats]

_WORKING_SIDE_PX = 200
_OUTLYING = 0.02  # the share of the detail that may lie beyond either end of the range
_SWEEPS, _SWEEP_PLANES, _SWEEP_WINDOW_PX, _SWEEP_NEIGHBOURS = 3, 32, 7, 4
_FARTHEST_PARALLAX_PX = 0.01  # stands in for infinity, so that every depth is a number


@dataclass(frozen=True)
class Depths:
    """Distances from the cameras' plane."""

    near: float
    focus: float
    far: float

    def parallax_px(self, rig: Rig) -> float:
        """The most that the scene moves against the focal plane between neighbouring views."""
        return rig.parallax_px * max(1 / self.near - 1 / self.focus, 1 / self.focus - 1 / self.far)

    def box(self, rig: Rig) -> Floats:
        """(2, 3): around what the middle view sees between `near` and `far`."""
        camera = rig.cameras[rig.middle]
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * [camera.width, camera.height]
        depths = (0.9 * self.near, 1.1 * min(self.far, 10 * self.focus))
        points = np.vstack([rig.points_at(camera, corners, depth) for depth in depths])
        return np.array([np.nanmin(points, axis=0), np.nanmax(points, axis=0)])


def inverse_depths(rig: Rig, camera: Camera, depth: Floats) -> Floats:
    """From a view's depth map to the reciprocal distance from the rig's plane; 0 stays 0."""
    x = (np.arange(camera.width, dtype=np.float32) + 0.5 - camera.cx) / camera.fx
    y = (np.arange(camera.height, dtype=np.float32) + 0.5 - camera.cy) / camera.fy
    right, up, back = (rig.normal @ camera.rotation).tolist()
    distance = depth * (right * x - up * y[:, None] - back) + float(rig.depth_of(camera.position))
    return np.divide(1, distance, np.zeros_like(distance), where=(depth > 0) & (distance > 0))


def survey(rig: Rig, sources: Sources, picture: Picture) -> Depths:
    """The focal plane takes the median of the detail, since a blank area is sharp at any depth.

    `picture` shows one view to a camera by way of the plane at a depth, premultiplied.
    """
    middle = rig.middle
    camera = rig.cameras[middle]
    shrink = max(max(camera.width, camera.height) // _WORKING_SIDE_PX, 1)
    small = camera.resized(max(camera.width // shrink, 1), max(camera.height // shrink, 1))
    reference = picture(middle, small, rig.parallax_px)
    detail = _detail(reference)
    if sources.views[middle].depth_path:
        inverse = nearest_resized(inverse_depths(rig, camera, sources.depth(middle)), small)
        # A hole in the depth is sky where the image is opaque, and otherwise nothing.
        detail *= (inverse > 0) | (ndimage.minimum_filter(reference[..., 3], 3) > 0.99)
    else:
        inverse = _swept(rig, small, reference, detail, picture)
    least = _FARTHEST_PARALLAX_PX / rig.parallax_px
    far, focus, near = 1 / np.maximum(_spread(inverse, detail), least)
    return Depths(float(near), float(focus), float(far))


def nearest_resized(values: NDArray[Any], camera: Camera) -> NDArray[Any]:
    size = camera.width, camera.height
    return np.asarray(Image.fromarray(values).resize(size, Image.Resampling.NEAREST))


def _detail(image: Floats) -> Floats:
    return ndimage.morphological_gradient(image, (3, 3, 1)).sum(axis=-1) + 1e-3 * image[..., 3]


def _spread(values: Floats, weights: Floats) -> Floats:
    """The low end, the median and the high end."""
    order = np.argsort(values, axis=None)
    running = np.cumsum(weights.flat[order], dtype=float)
    shares = np.array([_OUTLYING, 0.5, 1 - _OUTLYING])
    return values.flat[order[np.searchsorted(running, shares * running[-1])]]


def _swept(rig: Rig, camera: Camera, reference: Floats, detail: Floats, picture: Picture) -> Floats:
    """Each pixel's inverse depth, as the plane at which the neighbouring views agree best."""
    distances = np.linalg.norm(rig.positions - camera.position, axis=1)
    neighbours = np.argsort(distances)[1 : 1 + _SWEEP_NEIGHBOURS]
    neighbours = neighbours[distances[neighbours] < 1.5 * distances[neighbours[0]]].tolist()

    def disagreement(inverse_depth: float) -> Floats:
        others = (picture(view, camera, 1 / inverse_depth) for view in neighbours)
        differences = [np.einsum("yxc->yx", np.abs(other - reference)) for other in others]
        each = ndimage.uniform_filter(differences, _SWEEP_WINDOW_PX, axes=(1, 2))
        return np.sort(each, axis=0)[: (len(each) + 1) // 2].sum(axis=0)  # the rest may be occluded

    least = _FARTHEST_PARALLAX_PX / rig.parallax_px
    low, high = least, rig.cameras[0].width / 2 / rig.parallax_px  # where half the view is shared
    for _ in range(_SWEEPS):
        planes, step = np.linspace(low, high, _SWEEP_PLANES, retstep=True)
        inverse = planes[np.argmin([disagreement(plane) for plane in planes], axis=0)]
        low, _, high = _spread(inverse, detail)
        low, high = max(low - step, least), high + step
    return inverse
