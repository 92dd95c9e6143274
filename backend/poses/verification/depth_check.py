"""Depth reprojection: a view's surface must lie on the surface that its neighbours have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import map_coordinates

from ...core.camera import NO_DISTORTION, Camera, Floats
from ...core.dataset import View
from ...core.monitor import Monitor
from ...imaging.images import load_depth
from ..epipolar import unit
from ..neighbours import Pair, compare_neighbours, ordered
from .outliers import Flags, Misfit, Residuals

_WORKING_PIXELS = 256 * 256
_SAMPLES = 200
_MOST_BEND_PX = 0.5  # a sharper bend between pixels is an edge
_HIDDEN_RAD = np.radians(1)  # a point further than this behind a surface is hidden by it
_FEWEST_POINTS = 100
_FLOOR_PX, _FLOOR_RAD = 0.03, np.radians(0.015)
_STEPS = np.array([[0.0, 0.0], [0.5, 0.0], [0.0, 0.5]])


@dataclass(frozen=True)
class _Surface:
    camera: Camera
    inverse_depth: Floats  # linear across a plane; NaN at edges and where depth is unknown
    samples: Floats  # (n, 3), in the world


class Surfaces:
    def __init__(
        self, views: Sequence[View], neighbours: Sequence[Sequence[int]], monitor: Monitor
    ) -> None:
        self._views, self._neighbours = views, neighbours

        def compare(pair: Pair, a: _Surface | None, b: _Surface | None) -> dict[int, Floats]:
            if not (a and b):
                return {}
            first, second = (views[index].camera for index in pair)
            return {pair[0]: _gaps(first, a, b), pair[1]: _gaps(second, b, a)}

        self._gaps: dict[Pair, dict[int, Floats]] = {}
        if any(view.depth_path for view in views):
            self._gaps = compare_neighbours(
                views, neighbours, lambda i: _load(views[i]), compare, "Reprojecting depth", monitor
            )

    def measure(self, index: int, trusted: Flags) -> Misfit | None:
        if not (self._gaps and (others := self._neighbours[index])):
            return None
        pairs = (self._gaps[ordered(index, other)] for other in others)
        tables = [pair.get(index, np.zeros((0, 4))) for pair in pairs]
        table = np.concatenate(tables)
        residuals = Residuals(np.repeat(others, list(map(len, tables))), table[:, 0], table[:, 1:])
        floor_px = max(_FLOOR_PX, _FLOOR_RAD * self._views[index].camera.fx)
        # Above the median, since a floor that fills half the view hides a turn about its normal.
        return residuals.misfit(trusted, 0.75, _FEWEST_POINTS, floor_px)


def _load(view: View) -> _Surface | None:
    if (depth := load_depth(view)) is None:
        return None
    # Whole pixels are skipped rather than averaged, so that each depth keeps its exact ray.
    step = int(np.ceil(np.sqrt(depth.size / _WORKING_PIXELS)))
    depth, camera = depth[::step, ::step], view.camera.strided(step)
    inverse = 1 / np.where(depth > 0, depth, np.float32(np.nan))
    padded = np.pad(inverse, 1, constant_values=np.nan)
    bend = np.maximum(np.abs(np.diff(padded, 2, 0))[:, 1:-1], np.abs(np.diff(padded, 2, 1))[1:-1])
    smooth = bend * depth * camera.fx < _MOST_BEND_PX
    places = np.argwhere(smooth)
    chosen = np.random.default_rng(0).choice(len(places), min(_SAMPLES, len(places)), False)
    rows, columns = places[chosen].T
    samples = camera.unproject(np.column_stack([columns, rows]) + 0.5, depth[rows, columns])
    return _Surface(camera, np.where(smooth, inverse, np.float32(np.nan)), samples)


def _gaps(camera: Camera, own: _Surface, other: _Surface) -> Floats:
    """Rows of how far a point floats before the other surface, and that distance's three levers.

    Both are in the pixels of `camera`, at the point's distance from it.
    """
    with np.errstate(all="ignore"):  # NaN marks the points that the other view cannot speak for
        ideal, depth = replace(other.camera, distortion=NO_DISTORTION).project(own.samples)
        # Far outside the image, distortion folds points back into it.
        size = np.array([other.camera.width, other.camera.height])
        points = own.samples[(depth > 0) & (np.abs(ideal / size - 0.5).max(1) < 0.6)]
        pixels = other.camera.project(points)[0] + _STEPS[:, None]
        inverse = map_coordinates(other.inverse_depth, (pixels - 0.5).T[::-1], order=1, cval=np.nan)
        there, right, below = other.camera.unproject(pixels, 1 / inverse.T.astype(float))
        normals = unit(np.cross(below - there, right - there))
        gaps = ((points - there) * normals).sum(1)
    rays = points - camera.position
    table = np.column_stack([gaps, np.cross(rays, normals)]) / np.linalg.norm(rays, axis=1)[:, None]
    return (camera.fx * table[table[:, 0] > -_HIDDEN_RAD]).astype(np.float32)
