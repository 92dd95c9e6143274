"""Corrections to each training camera that are learned with the field: exposure and pose."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ...compute.cameras import FOCAL, POSITION
from ...core.camera import Camera, Floats, rotation_by
from ...training.adam import Adam
from ...training.hull.grid_placement import Placement
from ...training.interface import Budget
from ...training.training_images import TrainingImages
from .config import Config
from .field import Field
from .kernels import layout as at

_STEPS_PER_MOTION = 24  # fitting it makes a GPU wait


class CameraOptimiser:
    """Each camera's own corrections cannot drift together, so the scene keeps its looks and size.

    The scene still forms where the cameras' errors average out, a little off its true place, and
    would take very long to move. So the cameras may circle it together, by a *drift* that parallax
    determines. Any other camera is then given the same *motion*.

    Cameras that bundle adjustment has corrected stay as they are. They hold the scene in place, so
    the others need none of this.
    """

    def __init__(
        self,
        field: Field,
        images: TrainingImages,
        refine_poses: bool,
        budget: Budget,
        config: Config,
    ) -> None:
        device, is_free = field.device, images.are_free & refine_poses
        self._cameras, self._place = images.cameras, device.place
        self._budget, self._config = budget, config
        self._any_free, self._all_free = bool(is_free.any()), bool(is_free.all())
        self._learns_gains = images.are_photographs
        self._pose_lr_scale = device.zeros(1)
        self.corrections, self._motion = field.corrections, field.motion
        self._positions = np.array([camera.position for camera in images.cameras])
        self._gain_rates, pose_rates = device.zeros(2, at.CORRECTIONS)
        self._gain_rates[at.GAIN : at.GAIN + 3] = config.exposure_rate * images.are_photographs
        pose_rates[at.TURN : at.TURN + 3] = config.turn_rate
        pose_rates[at.SHIFT : at.SHIFT + 3] = config.shift_rate * self._positions.std(axis=0).mean()
        self._pose_rates = torch.from_numpy(is_free).to(device.place)[:, None] * pose_rates
        self._change, self._drift = torch.zeros_like(self.corrections), device.zeros(6)
        self._optimiser, self._drift_optimiser = Adam(self._change), Adam(self._drift)
        self._drift_rate = config.drift_rate * self._all_free
        self._circling = _circling(field, images.cameras).to(device.place)
        common = _common_motions(field, images.cameras, of_poses=self._all_free)
        self._common_motions = common.to(device.place)
        self._axes = torch.eye(3, device=device.place)

    @property
    def learns_poses(self) -> bool:
        return self._any_free and self._left() > 0

    @property
    def is_learning(self) -> bool:
        return self.learns_poses or self._learns_gains

    def schedule_poses(self, lr_scale: float) -> None:
        """Comes before each step. Large steps find the poses, but blur the field."""
        if self._any_free:
            self._pose_lr_scale.fill_(lr_scale * self._left() ** 2)
        if self._all_free and self._budget.steps % _STEPS_PER_MOTION == 0:
            self._motion[:] = self._fitted_motion()

    def camera_table(self, placement: Placement) -> Tensor:
        """A table that `learn` keeps up to date."""
        self._given = placement.camera_table(self._cameras).to(self._place)
        self._table, self._cell_size = self._given.clone(), placement.cell_size
        self._move_cameras()
        return self._table

    def learn(self, cameras: Tensor, grads: Tensor, lr_scale: Tensor) -> None:
        """`grads` has a row for each ray, whose camera is in `cameras`."""
        grads = torch.zeros_like(self.corrections).index_add_(0, cameras, grads)
        grads[:, at.SHIFT : at.SHIFT + 3] /= self._cell_size
        change = self._change.zero_().view(-1)
        self._optimiser.step(
            grads, lr_scale * self._gain_rates + self._pose_lr_scale * self._pose_rates
        )
        change -= self._common_motions @ (change @ self._common_motions)
        self._drift.zero_()
        self._drift_optimiser.step(
            grads.view(-1) @ self._circling, self._pose_lr_scale * self._drift_rate
        )
        self.corrections.view(-1).add_(change + self._circling @ self._drift)
        if self._any_free:
            self._move_cameras()

    def _left(self) -> float:
        """The share of the poses' time that is still to come."""
        budget, config = self._budget, self._config
        used = max(budget.share / config.poses_until, budget.steps / config.most_pose_steps)
        return max(1 - used, 0.0)

    def _fitted_motion(self) -> Floats:
        """The small rigid motion that best takes the given positions to the corrected ones."""
        positions, motion = self._positions, np.eye(4)
        shifts = self.corrections[:, at.SHIFT : at.SHIFT + 3].cpu().numpy()
        centre, spread = positions.mean(axis=0), positions.std(axis=0).mean() or 1.0
        basis = _rigid_shifts(positions).reshape(-1, 6)
        shift, turn = np.linalg.lstsq(basis, shifts.ravel(), rcond=1e-2)[0].reshape(2, 3)
        motion[:3, :3] = rotation_by(turn / spread)
        motion[:3, 3] = centre + shift - motion[:3, :3] @ centre
        return motion

    def _move_cameras(self) -> None:
        turns = self.corrections[:, None, at.TURN : at.TURN + 3]
        skew = torch.linalg.cross(self._axes[None], turns)
        rotations = self._axes + skew + skew @ skew / 2  # close enough for a few degrees
        self._table[:, :9] = (rotations @ self._given[:, :9].view(-1, 3, 3)).flatten(1)
        shifts = self.corrections[:, at.SHIFT : at.SHIFT + 3] / self._cell_size
        self._table[:, POSITION:FOCAL] = self._given[:, POSITION:FOCAL] + shifts


def _rigid_shifts(positions: Floats) -> Floats:
    """(cameras, 3, 6): how each moves when all shift along an axis, or turn about one."""
    offsets = (positions - positions.mean(axis=0)) / (positions.std(axis=0).mean() or 1.0)
    turning = np.cross(np.eye(3), offsets[:, None]).swapaxes(1, 2)
    return np.concatenate([np.broadcast_to(np.eye(3), turning.shape), turning], axis=2)


def _circling(field: Field, cameras: list[Camera]) -> Tensor:
    """Columns of the corrections that move all cameras by a pixel, still facing the subject."""
    shifts = _rigid_shifts(np.array([camera.position for camera in cameras]))
    columns = np.zeros((len(cameras), at.CORRECTIONS, 6))
    for rows, shift, camera in zip(columns, shifts, cameras, strict=True):
        rows[at.SHIFT : at.SHIFT + 3] = shift * field.scenery.pixel_size
        rows[at.TURN : at.TURN + 3] = np.cross(shift.T, camera.forward).T / camera.fx
    return torch.from_numpy(columns).float().view(-1, 6)


def _common_motions(field: Field, cameras: list[Camera], of_poses: bool) -> Tensor:
    """Orthonormal columns of the corrections that a change to the whole scene would make up for."""
    offsets = np.array([camera.position for camera in cameras]) - field.bounds.mean(axis=0)
    squares = np.square(offsets).sum(axis=1, keepdims=True).clip(1e-12)  # a panorama's are 0
    motions: list[tuple[int, np.ndarray]] = [(at.SHIFT, offsets)]
    for axis in np.eye(3):
        motions += [(at.GAIN, axis), (at.SHIFT, axis), (at.SHIFT, np.cross(axis, offsets))]
        # The cameras could also all turn to follow a subject that moves.
        motions.append((at.TURN, np.cross(axis, offsets) / squares))
    motions = [each for each in motions if of_poses or each[0] == at.GAIN]
    columns = np.zeros((len(cameras), at.CORRECTIONS, len(motions)))
    for index, (first, motion) in enumerate(motions):
        columns[:, first : first + 3, index] = motion
    basis, sizes, _ = np.linalg.svd(columns.reshape(-1, len(motions)), full_matrices=False)
    return torch.from_numpy(basis[:, sizes > 1e-9 * sizes[0]]).float()
