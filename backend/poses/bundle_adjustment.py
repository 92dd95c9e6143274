"""Moves roughly right cameras until the rays of their observations meet.

Points are homogeneous, so that the sky and far hills hold the cameras' turns as well as near
things do. A *move* is a turn, as a rotation vector in the world, and then a shift.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.transform import Rotation

from ..core.camera import Floats
from ..core.monitor import SILENT, Monitor
from .epipolar import unit
from .features import Indices
from .observations import Observations

# The width of the Cauchy weights in each round of Gauss-Newton, in grains.
_WIDTHS = (16, 8, 4, 2, 1, 0.5, 0.25, *[0.12] * 7)
MOST_CAMERAS = 250  # the time grows with their cube
_FIRST_GUESS = 0.01  # of a typical turn in radians, and of a shift in the cameras' spread
_LEAST_GUESS = 1e-6
_TRIANGULATION_ROUNDS = 3
_FITTING_GRAINS, _MOST_DOUBT_GRAINS = 0.5, 0.5
_FEWEST_FITTING, _LEAST_SHARE_OF_CAMERAS = 40, 0.5


def adjust_bundle(positions: Floats, seen: Observations, monitor: Monitor = SILENT) -> Floats:
    """(cameras, 6): each one's move, or zeros if the observations do not settle where it is.

    The given poses are a prior, which also keeps the scene's own frame. How far to trust their
    turns and their positions is learned from the moves that the observations ask for.
    """
    moves, likely = np.zeros((len(positions), 2, 3)), np.full(2, _FIRST_GUESS)
    if len(seen.points) < _FEWEST_FITTING:
        return moves.reshape(-1, 6)
    spread = positions.std(axis=0).mean() or 1.0
    given = (positions - positions.mean(axis=0)) / spread
    for width in monitor.each(_WIDTHS, "Adjusting poses"):
        directions = Rotation.from_rotvec(moves[:, 0])[seen.cameras].apply(seen.directions)
        origins = (given + moves[:, 1])[seen.cameras]
        hessian, gradient, misses = _linearised(origins, directions, seen, width, len(given))
        prior = np.broadcast_to(likely[:, None] ** -2, moves.shape).ravel()
        covariance = np.linalg.inv(hessian + np.diag(prior))
        moves -= (covariance @ (gradient + prior * moves.ravel())).reshape(moves.shape)
        if width == _WIDTHS[-1]:
            # MacKay's update: the moves' squares, over how many of them the observations decide.
            decided = 1 - prior * covariance.diagonal()
            squares, counts = (x.reshape(moves.shape).sum((0, 2)) for x in (moves**2, decided))
            # Highlights slide over a surface, and would pass for shifts of less than a grain.
            variances = squares / counts.clip(1) - [0, np.median(seen.grains_rad) ** 2]
            likely = np.sqrt(variances.clip(_LEAST_GUESS**2))
    is_sure = _are_sure(hessian, misses, seen, len(given))
    return (moves * [[1], [spread]]).reshape(-1, 6) * is_sure[:, None]


def _are_sure(
    hessian: Floats, misses: Floats, seen: Observations, cameras: int
) -> NDArray[np.bool_]:
    """Which cameras have enough observations that fit, and no axis that those leave loose."""
    fits = np.linalg.norm(misses, axis=1) < _FITTING_GRAINS * seen.grains_rad
    is_sure = np.bincount(seen.cameras[fits], minlength=cameras) >= _FEWEST_FITTING
    of_turns = [hessian[i : i + 3, i : i + 3] for i in range(0, 6 * cameras, 6)]
    loosest = np.linalg.eigvalsh(of_turns)[:, 0]
    is_sure &= loosest * (_MOST_DOUBT_GRAINS * np.median(seen.grains_rad)) ** 2 > 1
    return is_sure & (is_sure.mean() >= _LEAST_SHARE_OF_CAMERAS)


def _linearised(
    origins: Floats, directions: Floats, seen: Observations, width: float, cameras: int
) -> tuple[Floats, Floats, Floats]:
    """The normal equations of the moves, with every point free to follow them, and the misses."""
    points = _triangulate(origins, directions, seen, width)[seen.points]
    rays = points[:, :3] - points[:, 3:] * origins
    misses = unit(rays) - directions
    roots = np.sqrt(_weights(misses, seen, width))[:, None, None]
    by_ray = _across(unit(rays)) / np.linalg.norm(rays, axis=1).clip(1e-9)[:, None, None] * roots
    by_point = by_ray @ _ray_of_point(origins)
    by_turn = np.cross(np.eye(3), directions[:, None]) * roots
    by_move = np.concatenate([by_turn, -by_ray * points[:, 3:, None]], axis=2)
    residuals = (misses * roots[..., 0]).ravel()

    normal = seen.sum_by_point(by_point.swapaxes(1, 2) @ by_point)
    inverse = np.linalg.pinv(normal, 1e-9, hermitian=True)
    of_points = _block_rows(by_point, seen.points, len(normal))
    of_moves = _block_rows(by_move, seen.cameras, cameras)
    coupling = of_moves.T @ of_points
    through = coupling @ _block_rows(inverse, np.arange(len(inverse)), len(inverse))
    hessian = (of_moves.T @ of_moves - through @ coupling.T).toarray()
    return hessian, of_moves.T @ residuals - through @ (of_points.T @ residuals), misses


def _triangulate(origins: Floats, directions: Floats, seen: Observations, width: float) -> Floats:
    to_ray = _ray_of_point(origins)
    rows = _across(directions) @ to_ray
    squares, weights = rows.swapaxes(1, 2) @ rows, np.ones(len(rows))
    for _ in range(_TRIANGULATION_ROUNDS):
        points = np.linalg.eigh(seen.sum_by_point(squares * weights[:, None, None]))[1][..., 0]
        rays = (to_ray @ points[seen.points, :, None])[..., 0]
        signs = np.where(seen.sum_by_point((rays * directions).sum(axis=1)) < 0, -1, 1)[:, None]
        misses = unit(rays * signs[seen.points]) - directions
        weights = _weights(misses, seen, width) / np.square(rays).sum(axis=1).clip(1e-6)
    return points * signs


def _weights(misses: Floats, seen: Observations, width: float) -> Floats:
    return 1 / ((width * seen.grains_rad) ** 2 + np.square(misses).sum(axis=1))


def _ray_of_point(origins: Floats) -> Floats:
    """(n, 3, 4): takes a homogeneous point to the way from each origin to it."""
    return np.concatenate([np.tile(np.eye(3), (len(origins), 1, 1)), -origins[..., None]], axis=2)


def _across(directions: Floats) -> Floats:
    return np.eye(3) - directions[:, :, None] * directions[:, None]


def _block_rows(blocks: Floats, columns: Indices, count: int) -> sparse.bsr_matrix:
    """One block in each row."""
    shape = len(blocks) * blocks.shape[1], count * blocks.shape[2]
    return sparse.bsr_matrix((blocks, columns, np.arange(len(blocks) + 1)), shape=shape)
