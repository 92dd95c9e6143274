"""The two epipolar planes that graze a subject must graze its outline in both views.

This needs no texture, and holds for metal, glass and wires alike.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from ..core.camera import Camera, Floats
from ..core.dataset import View
from ..images import Bytes
from ..multiview.epipolar import ideal_pixels, ray_directions, unit
from ..multiview.neighbours import moments
from .judging import Flags, Misfit, Residuals

_EDGE_ALPHA = 80.5  # below a half, so that wires thinner than a pixel count
_MOST_CUT_SHARE = 0.05  # of the frame; a subject that covers more may go on widely beyond it
_PARTNERS = 32
_WIDEST_FAN_RAD = 2.5  # at pi the baseline passes through the subject, and no plane grazes it
_FEWEST_TANGENTS = 4
_FLOOR_PX, _FLOOR_RAD = 0.15, np.radians(0.025)


class Outlines:
    def __init__(self, views: Sequence[View]) -> None:
        self._cameras = [view.camera for view in views]
        self._peers = {index: group for group in moments(views) for index in group}
        self._rays: dict[int, Floats] = {}  # through the corners of each convex outline
        self._cut: dict[int, Flags] = {}  # which of those are where the frame cuts the subject

    def add(self, index: int, rgba: Bytes) -> None:
        alpha, camera = np.pad(rgba[..., 3], 1), self._cameras[index]
        inside = alpha > _EDGE_ALPHA
        frame = np.concatenate([inside[[1, -2]].ravel(), inside[:, [1, -2]].ravel()])
        if inside.any() and frame.mean() < _MOST_CUT_SHARE:
            edge = np.vstack([_row_ends(alpha, inside), _row_ends(alpha.T, inside.T)[:, ::-1]]) - 1
            hull = cv2.convexHull(edge.astype(np.float32))[:, 0].astype(float)
            self._rays[index] = ray_directions(camera, ideal_pixels(camera, hull))
            self._cut[index] = np.minimum(hull, [camera.width, camera.height] - hull).min(1) < 1

    def measure(self, index: int, trusted: Flags) -> Misfit | None:
        peers, camera = self._peers[index], self._cameras[index]
        drawn = np.random.default_rng(index).choice(len(peers), min(_PARTNERS, len(peers)), False)
        others = [peers[i] for i in drawn if peers[i] != index and peers[i] in self._rays]
        if index not in self._rays or not others:
            return None
        floor_px = max(_FLOOR_PX, _FLOOR_RAD * camera.fx)
        return self._residuals(camera, index, others).misfit(
            trusted, 0.7, _FEWEST_TANGENTS, floor_px
        )

    def _residuals(self, camera: Camera, index: int, others: list[int]) -> Residuals:
        rays, most = self._rays[index], max(len(self._rays[other]) for other in others)
        theirs = np.array([np.resize(self._rays[other], (most, 3)) for other in others])
        baselines = unit(np.array([self._cameras[i].position for i in others]) - camera.position)
        # Planes through a baseline are told apart by their angle about it.
        across = unit(np.cross(baselines, rays.mean(0)))
        ahead = np.cross(across, baselines)
        own_angles = np.arctan2(across @ rays.T, ahead @ rays.T)
        their_angles = np.arctan2(*np.einsum("kpi,pni->kpn", [across, ahead], theirs))
        apart = np.maximum(np.ptp(own_angles, 1), np.ptp(their_angles, 1)) < _WIDEST_FAN_RAD
        own, their = (np.array([a.argmin(1), a.argmax(1)]) for a in (own_angles, their_angles))
        rows, grazing = np.arange(len(others)), rays[own]  # (2, others, 3)
        gaps_rad = own_angles[rows, own] - their_angles[rows, their]
        cut = np.array([np.resize(self._cut[other], most) for other in others])
        usable = apart & across.any(1) & ~self._cut[index][own] & ~cut[rows, their]
        normals = np.cross(baselines, grazing)
        return Residuals(
            np.array([others, others])[usable],
            camera.fx * (gaps_rad * np.linalg.norm(normals, axis=-1))[usable],
            camera.fx * np.cross(grazing, unit(normals))[usable],
        )


def _row_ends(alpha: Bytes, inside: Flags) -> Floats:
    """Where each row enters and leaves the subject, between pixel centres."""
    rows = np.flatnonzero(inside.any(1))
    first, last = inside.argmax(1)[rows], alpha.shape[1] - 1 - inside[:, ::-1].argmax(1)[rows]
    ends = []
    for columns, outwards in ((first, -1), (last, 1)):
        within, beyond = alpha[rows, columns], alpha[rows, columns + outwards]
        x = columns + outwards * (within - _EDGE_ALPHA) / (within - beyond)
        ends.append(np.column_stack([x, rows]) + 0.5)
    return np.vstack(ends)
