"""Corrections to each training camera that are learned with the field: exposure and pose."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..core.camera import Camera
from ..kernels import layout as at
from .adam import Adam
from .field import Field
from .photos import Photos
from .placement import Placement
from .recipe import Recipe


class Calibration:
    """Each camera's own corrections cannot drift together, so the scene keeps its looks and size.

    The scene still forms where the cameras' errors average out, a little off its true place, and
    would take very long to move. So the cameras may circle it together, by a *drift* that parallax
    pins down. `Field.without_drift` then moves the scene back by as much.
    """

    def __init__(self, field: Field, photos: Photos, refine_poses: bool, recipe: Recipe) -> None:
        device = field.device
        self._cameras, self._place = photos.cameras, device.place
        self.learns_poses = refine_poses
        self.is_learning = refine_poses or photos.are_photographs
        self.corrections = field.corrections
        positions = np.array([camera.position for camera in photos.cameras])
        rates = np.zeros(at.CORRECTIONS, np.float32)
        rates[at.GAIN : at.GAIN + 3] = recipe.exposure_rate * photos.are_photographs
        rates[at.TURN : at.TURN + 3] = recipe.turn_rate * refine_poses
        rates[at.SHIFT : at.SHIFT + 3] = (
            recipe.shift_rate * refine_poses * positions.std(axis=0).mean()
        )
        self._change, self._drift = torch.zeros_like(self.corrections), device.zeros(3)
        self._optimiser, self._drift_optimiser = Adam(self._change), Adam(self._drift)
        self._drift_rate = recipe.drift_rate * refine_poses
        self._circling = _circling(field, photos.cameras).to(device.place)
        self._rates = torch.from_numpy(rates).to(device.place)
        self._common_motions = _common_motions(field, photos.cameras).to(device.place)
        self._axes = torch.eye(3, device=device.place)

    def camera_table(self, placement: Placement) -> Tensor:
        """A table that `learn` keeps up to date."""
        self._given = placement.camera_table(self._cameras).to(self._place)
        self._table, self._cell_size = self._given.clone(), placement.cell_size
        self._move_cameras()
        return self._table

    def learn(self, cameras: Tensor, slopes: Tensor, pace: Tensor) -> None:
        """`slopes` has a row for each ray, whose camera is in `cameras`."""
        slopes = torch.zeros_like(self.corrections).index_add_(0, cameras, slopes)
        slopes[:, at.SHIFT : at.SHIFT + 3] /= self._cell_size
        change = self._change.zero_().view(-1)
        self._optimiser.step(slopes, pace * self._rates)
        change -= self._common_motions @ (change @ self._common_motions)
        self._drift.zero_()
        self._drift_optimiser.step(slopes.view(-1) @ self._circling, pace * self._drift_rate)
        self.corrections.view(-1).add_(change + self._circling @ self._drift)
        if self.learns_poses:
            self._move_cameras()

    def _move_cameras(self) -> None:
        turns = self.corrections[:, None, at.TURN : at.TURN + 3]
        skew = torch.linalg.cross(self._axes[None], turns)
        rotations = self._axes + skew + skew @ skew / 2  # close enough for a few degrees
        self._table[:, :9] = (rotations @ self._given[:, :9].view(-1, 3, 3)).flatten(1)
        shifts = self.corrections[:, at.SHIFT : at.SHIFT + 3] / self._cell_size
        self._table[:, at.POSITION : at.FOCAL] = self._given[:, at.POSITION : at.FOCAL] + shifts


def _circling(field: Field, cameras: list[Camera]) -> Tensor:
    """Columns of the corrections that shift every camera by a pixel, still facing its subject."""
    columns = np.zeros((len(cameras), at.CORRECTIONS, 3))
    for rows, camera in zip(columns, cameras, strict=True):
        rows[at.SHIFT : at.SHIFT + 3] = np.eye(3) * field.scenery.pixel_size
        rows[at.TURN : at.TURN + 3] = np.cross(np.eye(3), camera.forward).T / camera.fx
    return torch.from_numpy(columns).float().view(-1, 3)


def _common_motions(field: Field, cameras: list[Camera]) -> Tensor:
    """Orthonormal columns of the corrections that a change to the whole scene would make up for."""
    offsets = np.array([camera.position for camera in cameras]) - field.bounds.mean(axis=0)
    motions: list[tuple[int, np.ndarray]] = [(at.SHIFT, offsets)]
    for axis in np.eye(3):
        motions += [(at.GAIN, axis), (at.SHIFT, axis), (at.SHIFT, np.cross(axis, offsets))]
        # The cameras could also all turn to follow a subject that moves.
        motions.append((at.TURN, np.cross(axis, offsets) / (offsets**2).sum(1, keepdims=True)))
    columns = np.zeros((len(cameras), at.CORRECTIONS, len(motions)))
    for index, (first, motion) in enumerate(motions):
        columns[:, first : first + 3, index] = motion
    basis, sizes, _ = np.linalg.svd(columns.reshape(-1, len(motions)), full_matrices=False)
    return torch.from_numpy(basis[:, sizes > 1e-9 * sizes[0]]).float()
