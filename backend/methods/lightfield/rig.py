"""Finds the lattice that a planar rig's cameras stand on, from their poses alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ...core.camera import Camera, Floats
from ...core.errors import NerfLabError

Integers = NDArray[np.int_]

_MOST_TURN_DEG = 40  # between a camera and the plane's normal, which allows converging cameras
_MOST_STRAY = 0.25  # of the spacing: how far a camera may be from its place on the lattice
_MOST_SKEW = 0.1  # the cosine between rows and columns
_LEAST_FILLED = 0.5


@dataclass(frozen=True)
class Rig:
    """A *cell* is a place on the lattice: (column, row), from the top left as the cameras see it.

    *Depth* is here the distance from the cameras' plane, and `inverse_depth` its reciprocal.
    """

    cameras: list[Camera]
    cells: Integers  # (views, 2)
    origin: Floats  # of cell (0, 0)
    steps: Floats  # (2, 3): to the next column and to the next row
    normal: Floats  # towards the scene

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        columns, rows = self.cells.max(axis=0) + 1
        return int(rows), int(columns)

    @property
    def positions(self) -> Floats:
        return np.array([camera.position for camera in self.cameras])

    @property
    def to_cells(self) -> Floats:
        """(2, 3): turns an offset from `origin` into a column and a row."""
        return np.linalg.pinv(self.steps).T

    @property
    def middle(self) -> int:
        """The view that is closest to the middle of the lattice."""
        return self.closest(self.origin + self.cells.max(axis=0) / 2 @ self.steps)

    @property
    def parallax_px(self) -> float:
        """The most that a point moves between neighbouring views, per unit of inverse depth."""
        camera = self.cameras[self.middle]
        return float(np.linalg.norm(self.steps, axis=1).max() * max(camera.fx, camera.fy))

    def closest(self, position: Floats) -> int:
        return int(np.linalg.norm(self.positions - position, axis=1).argmin())

    def stray_near(self, position: Floats) -> Floats:
        """How far the cameras around `position` are off the lattice; at a camera, just its own."""
        positions = self.positions
        distances = np.linalg.norm(positions - position, axis=1) / np.linalg.norm(self.steps)
        weights = (distances + 1e-9) ** -4
        return weights @ (positions - self.origin - self.cells @ self.steps) / weights.sum()

    def depth_of(self, points: Floats) -> Floats:
        return (points - self.origin) @ self.normal

    def points_at(self, camera: Camera, pixels: Floats, depth: float) -> Floats:
        """Where the pixels' rays meet the plane at `depth`; NaN if they face away from it."""
        start = camera.unproject(pixels, np.zeros(()))
        along = camera.unproject(pixels, np.ones(())) - start
        closing = along @ self.normal
        reach = (depth - self.depth_of(start)) / np.where(closing > 0, closing, np.nan)
        return start + reach[..., None] * along


def find_rig(cameras: Sequence[Camera], user: str) -> Rig:
    """`user` is the method or command to name if the cameras are no planar rig."""

    def require(holds: object, otherwise: str) -> None:
        if not holds:
            raise NerfLabError(
                f"{user} needs a planar rig: training cameras in rows and columns on one plane, "
                f"facing the same way. Here {otherwise}. Export with --rig grid."
            )

    for camera in cameras:
        camera.require_perspective(user)
    require(len(cameras) > 1, "there are fewer than two")
    require(not any(camera.orthographic for camera in cameras), "they are orthographic")
    require(len({(c.width, c.height) for c in cameras}) == 1, "their images differ in size")
    positions = np.array([camera.position for camera in cameras])
    distances, neighbours = KDTree(positions).query(positions, k=[2])
    spacing = float(np.median(distances))
    require(distances.min() > _MOST_STRAY * spacing, "some stand in the same place")

    forwards = np.array([camera.forward for camera in cameras])
    normal = _normal(positions, forwards.sum(axis=0), spacing)
    aligned = math.cos(math.radians(_MOST_TURN_DEG))
    require((forwards @ normal).min() > aligned, "they face different ways, or along the plane")

    axes = _axes(positions[neighbours[:, 0]] - positions, normal, cameras[0].rotation[:, 0])
    cells = np.stack([_places(positions @ axis, spacing) for axis in axes], axis=1)
    design = np.column_stack([np.ones(len(cells)), cells])
    fit = np.linalg.lstsq(design, positions - positions[0], rcond=None)[0]
    # A single row says nothing about the step to the next.
    steps = np.where(cells.any(axis=0)[:, None], fit[1:], spacing * axes)
    require(
        np.linalg.norm(positions[0] + design @ fit - positions, axis=1).max()
        < _MOST_STRAY * spacing
        and abs(steps[0] @ steps[1]) < _MOST_SKEW * np.linalg.norm(steps, axis=1).prod()
        and len(cells) > _LEAST_FILLED * (cells.max(axis=0) + 1).prod(),
        "they are not evenly spaced on a plane",
    )
    return Rig(list(cameras), cells, positions[0] + fit[0], steps, normal)


def _normal(positions: Floats, forward: Floats, spacing: float) -> Floats:
    """The part of `forward` that is square to the cameras' plane, or to their line."""
    centred = positions - positions.mean(axis=0)
    for direction in np.linalg.svd(centred, full_matrices=False)[2][:2]:
        if np.abs(centred @ direction).max() > _MOST_STRAY * spacing:
            forward = forward - direction * (forward @ direction)
    return forward / max(float(np.linalg.norm(forward)), 1e-6)


def _axes(to_neighbours: Floats, normal: Floats, right: Floats) -> Floats:
    """The lattice's directions that are closest to right and down."""
    down = np.cross(normal, right)
    down /= np.linalg.norm(down)
    right = np.cross(down, normal)
    # The fourth power makes the four directions to a neighbour into one.
    turn = np.angle(((to_neighbours @ (right + 1j * down)) ** 4).sum()) / 4
    cosine, sine = math.cos(turn), math.sin(turn)
    return np.array([cosine * right + sine * down, cosine * down - sine * right])


def _places(coordinates: Floats, spacing: float) -> Integers:
    """Numbers the clusters along one axis, leaving a number out where a whole row is missing."""
    ordered = np.sort(coordinates)
    starts = ordered[np.diff(ordered, prepend=-np.inf) > spacing / 2]
    gaps = np.diff(starts)
    places = np.cumsum([0, *np.rint(gaps / gaps.min(initial=np.inf))]).astype(int)
    return places[np.searchsorted(starts, coordinates, side="right") - 1]
