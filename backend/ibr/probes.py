"""A coarse grid of the target's points, by which source views are chosen before they are read."""

from __future__ import annotations

import numpy as np
import torch
from scipy.ndimage import minimum_filter

from ..core.camera import Floats
from ..kernels.launch import Device
from ..kernels.warping.weighing import rate_view
from .surfaces import Target
from .view_cache import ViewCache

THUMBNAIL_PX = 48
_PROBES_ACROSS = 32
_UNSERVED = 0.01
_LEAST_GAIN = 0.02
_RESCUE = 0.01
_LEAST = 0.004
_HIDDEN_FROM, _HIDDEN_AT = 1.05, 1.15  # a surface this many times nearer hides a probe


class Probes:
    """`ratings` is (views, probes): each view's weight by angle, resolution and field of view.

    Where nothing is drawn, there is either sky or a surface that has not been found yet. Such a
    pixel is probed at infinity and, with `guess`, at a typical depth as well.
    """

    def __init__(
        self, device: Device, cache: ViewCache, target: Target, clear: bool, guess: bool = False
    ) -> None:
        self._cameras = cache.sources.cameras
        pixels, nearness = _grid_over(target)
        hit = nearness > 0
        assumed = 1 / cache.sources.distance_from(target.camera)
        typical = float(nearness[hit].mean()) if hit.any() else assumed
        self.nearest_depth = 1 / max(float(nearness.max()), typical)
        judged = np.where(hit, nearness, typical)
        found = np.column_stack([pixels, nearness, judged])
        parts = [found[hit] if clear else found]
        if guess or not len(parts[0]):
            parts.append(np.column_stack([pixels, judged, judged])[~hit])
        probes = torch.from_numpy(np.concatenate(parts).astype(np.float32)).to(device.place)
        rated = device.zeros(len(self._cameras), len(probes), 4)
        device.run(rate_view, len(rated), cache.cameras, target.table, probes, rated)
        table = device.to_host(rated)
        self.ratings, self._seen = table[..., 0].astype(float), table[..., 1:]

    def hide(self, view: int, thumbnail: Floats) -> None:
        """Lowers a view's ratings where its small map of nearness has something in the way."""
        camera, (u, v, nearness) = self._cameras[view], self._seen[view].T
        height, width = thumbnail.shape
        rows = np.clip(v * height / camera.height, 0, height - 1).astype(int)
        columns = np.clip(u * width / camera.width, 0, width - 1).astype(int)
        ratio = minimum_filter(thumbnail, 2)[rows, columns] / np.maximum(nearness, 1e-20)
        self.ratings[view] *= np.interp(ratio, [_HIDDEN_FROM, _HIDDEN_AT], [1, 1e-4])

    def most_helpful(self, chosen: list[int], count: int) -> list[int]:
        """Further views, which greedily raise the mean logarithm of the probes' total rating.

        The logarithm favours a view that sees what the chosen ones do not.
        """
        served, added = self.ratings[chosen].sum(axis=0) + _UNSERVED, list[int]()
        for _ in range(count):
            gains = np.log1p(self.ratings / served).mean(axis=1)
            gains[chosen + added] = 0
            if gains.max() <= _LEAST_GAIN:
                break
            added.append(int(gains.argmax()))
            served += self.ratings[added[-1]]
        return added

    def rescuer(self, chosen: list[int], shares: Floats) -> int | None:
        """The view that best sees the probes which the chosen ones hardly see."""
        served = shares @ self.ratings[chosen]
        gains = np.log1p(self.ratings * _RESCUE / (served + _UNSERVED * _RESCUE)).mean(axis=1)
        gains[chosen] = 0
        return int(gains.argmax()) if gains.max() > _LEAST else None


def _grid_over(target: Target) -> tuple[Floats, Floats]:
    """Pixel centres (N, 2) and their nearness."""
    rows, columns = (
        np.unique(np.linspace(0, side - 1, _PROBES_ACROSS).astype(int))
        for side in target.surface.shape
    )
    nearness = target.surface[rows][:, columns].cpu().numpy()
    return np.stack(np.meshgrid(columns, rows), -1).reshape(-1, 2) + 0.5, nearness.ravel()
