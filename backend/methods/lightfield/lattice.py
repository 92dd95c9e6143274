"""A rig and a target camera as the kernels take them, and what a frame needs of the rig."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from ...compute.cameras import camera_row
from ...compute.launch import Device
from ...core.camera import FLIP_Y_AND_Z, Camera, Floats
from ...core.method_table import Frame
from .kernels.crossing import STAND_INS, Canvas, Lattice, normalise_pixel
from .kernels.texels import PHASES
from .rig import Integers, Rig
from .view_pyramid import at_level

_PROBES_ACROSS = 5
_ROUNDING = 1e-3  # so that exactly half the size is level 1
_EVERYWHERE = np.array([[-1e20], [1e20]]).repeat(3, axis=1)


REACH = {"nearest": 0.5, "quadrilinear": 1.0, "cubic": 2.0}  # in samples, to either side


class DeviceRig:
    """Positions are offsets from the rig's origin, which keeps float32 precise far from home."""

    def __init__(self, rig: Rig, device: Device) -> None:
        self.rig, self._device = rig, device
        self._stand_ins = stand_ins(rig, range(len(rig.cameras)))
        self._projections = self.floats(np.array([_projection(c, rig) for c in rig.cameras]))
        self._cameras: dict[int, Tensor] = {}

    def lattice(self, level: int, slots: Tensor, table: Integers | None = None) -> Lattice:
        """`table`, as `stand_ins` gives it, replaces the rig's own."""
        if level not in self._cameras:
            self._cameras[level] = self._table([at_level(c, level) for c in self.rig.cameras])
        views = self._stand_ins if table is None else table
        return Lattice(
            torch.from_numpy(views.astype(np.int32)).to(self._device.place),
            self.floats(1 / (views >= 0).sum(axis=-1)),
            slots,
            self._cameras[level],
            self._projections,
        )

    def canvas(self, camera: Camera, crop: Floats | None = None) -> Canvas:
        rig, zeros, size = self.rig, self._device.zeros, (camera.height, camera.width)
        plane = np.vstack([rig.to_cells, rig.normal, rig.stray_near(camera.position)])
        box = _EVERYWHERE if crop is None else crop - rig.origin
        geometry = self._table([camera]), self.floats(plane), self.floats(box)
        return Canvas(*geometry, zeros(*size, 4), zeros(*size), zeros(*size))

    def developed(self, canvas: Canvas) -> Frame:
        """Uses the canvas up."""
        self._device.run(normalise_pixel, canvas.depth.numel(), canvas)
        return Frame(canvas.sums.cpu().numpy(), canvas.depth.cpu().numpy())

    def views_for(self, camera: Camera, reach: float) -> list[int]:
        """Those that a kernel with this `reach` needs for the camera's rays."""
        rig, stray = self.rig, self.rig.stray_near(camera.position)
        crossings = rig.points_at(camera, _probes(camera), float(stray @ rig.normal)) - stray
        cells = (crossings - rig.origin) @ rig.to_cells.T
        reached = self._stand_ins
        if np.isfinite(cells).all():
            cells = cells.clip(0, rig.cells.max(axis=0))
            on_one = np.abs(cells - np.rint(cells[0])).max(axis=0) < 0.25 / PHASES
            reaches = np.where(on_one, 0.5, reach) + 1 / PHASES
            left, top = np.ceil(cells.min(axis=0) - reaches).astype(int).clip(0)
            right, bottom = np.floor(cells.max(axis=0) + reaches).astype(int) + 1
            reached = reached[top:bottom, left:right]
        return np.unique(reached[reached >= 0]).tolist()

    def level_for(self, camera: Camera, depth: float, blur_px: float = 0) -> int:
        """The coarsest level whose texels fit in a pixel at `depth`, or in `blur_px`."""
        source = self.rig.cameras[self.rig.closest(camera.position)]
        pixels = _probes(camera)[:, None] + [[0, 0], [1, 0], [0, 1]]
        seen = source.project(self.rig.points_at(camera, pixels, depth))[0]
        widths = np.linalg.norm(seen[:, 1:] - seen[:, :1], axis=-1).min(axis=1)
        widths = widths[np.isfinite(widths)]
        footprint = float(np.median(widths)) if len(widths) else 1.0
        widest = min(max(footprint, blur_px, 1.0), source.width, source.height)
        return int(math.log2(widest) + _ROUNDING)

    def floats(self, values: Floats) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(self._device.place)

    def _table(self, cameras: Sequence[Camera]) -> Tensor:
        for camera in cameras:
            camera.require_perspective("A light field")
        return self.floats(np.array([camera_row(camera, self.rig.origin) for camera in cameras]))


def _projection(camera: Camera, rig: Rig) -> Floats:
    axes = camera.rotation * FLIP_Y_AND_Z
    return np.pad(np.vstack([axes, (rig.origin - camera.position) @ axes]), [(0, 0), (0, 1)])


def _probes(camera: Camera) -> Floats:
    """(N, 2): a few pixel centres, the corners among them."""
    across = [np.linspace(0.5, n - 0.5, _PROBES_ACROSS) for n in (camera.width, camera.height)]
    return np.stack(np.meshgrid(*across), axis=-1).reshape(-1, 2)


def stand_ins(rig: Rig, views: Sequence[int]) -> Integers:
    """(rows, columns, STAND_INS): of `views`, each cell's own or else the closest ones; then -1."""
    cells = np.indices(rig.shape).transpose(1, 2, 0)[..., ::-1]
    distances, found = KDTree(rig.cells[list(views)]).query(cells, k=STAND_INS)
    return np.where(distances == distances[..., :1], np.take(views, found, mode="clip"), -1)


def kernel_weight(kernel: str, offset: Floats) -> Floats:
    """Of a sample that is `offset` samples from the place."""
    x = np.abs(offset)
    if kernel == "nearest":
        return ((offset > -0.5) & (offset <= 0.5)).astype(float)
    if kernel == "quadrilinear":
        return np.maximum(1 - x, 0)
    # Catmull-Rom: it passes through the samples, so it needs no solve over the whole light field.
    return np.where(x < 1, 1 + x * x * (1.5 * x - 2.5), (x < 2) * 0.5 * (1 - x) * (2 - x) ** 2)


def filter_table(kernel: str) -> Floats:
    """As `kernels.lightfield.texels` describes it."""
    offsets = np.arange(-1, 3) - np.arange(PHASES)[:, None] / PHASES
    return kernel_weight(kernel, offsets).repeat(4, axis=1)
