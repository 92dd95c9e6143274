"""A coarse grid of the target's points, by which source views are chosen before they are read."""

from __future__ import annotations

import numpy as np
import torch

from ...compute.launch import Device
from ...core.camera import Floats
from ...core.spacing import some_of
from .kernels.view_weights import rate_view
from .surfaces import Target
from .view_cache import ViewCache

THUMBNAIL_PX = 48
UNSERVED = 0.001  # a rating below that of any view that really sees a probe

_PROBES_ACROSS = 32
_VIEWS_AT_ONCE = 1024  # their ratings take up to 34 MB of the device
_LEAST_GAIN = 0.005
_HIDDEN_FROM, _HIDDEN_AT = 1.05, 1.15  # a surface this many times nearer hides a probe
_HIDDEN_SHARE = 1e-7


class Probes:
    """`ratings` is (views, probes): each view's weight by angle, resolution and field of view.

    Unless the background is `clear`, a pixel with nothing drawn is probed at infinity, as sky.
    With `guess`, it is also probed at a typical depth, as a surface that is not found yet.
    """

    def __init__(
        self, device: Device, cache: ViewCache, target: Target, clear: bool, guess: bool = False
    ) -> None:
        self._cameras = cache.sources.cameras
        pixels, inverse_depth = _grid_over(target)
        hit = inverse_depth > 0
        assumed = 1 / cache.sources.distance_from(target.camera)
        judged = np.where(hit, inverse_depth, inverse_depth[hit].mean() if hit.any() else assumed)
        self.nearest_depth = 1 / float(judged.max())
        found = np.column_stack([pixels, inverse_depth, judged])
        parts = [found[hit] if clear else found]
        if guess or not len(parts[0]):
            parts.append(np.column_stack([pixels, judged, judged])[~hit])
        probes = torch.from_numpy(np.concatenate(parts).astype(np.float32)).to(device.place)
        tables = []
        for cameras in cache.cameras.split(_VIEWS_AT_ONCE):
            rated = device.zeros(4, len(cameras), len(probes))
            device.run(rate_view, len(cameras), cameras, target.table, probes, rated)
            tables.append(device.to_host(rated))
        table = np.concatenate(tables, axis=1) if len(tables) > 1 else tables[0]
        self.ratings, self._seen = table[0], table[1:]

    def hide(self, view: int, thumbnail: Floats) -> None:
        """Lowers a view's ratings where its small map of inverse depth has something in the way."""
        camera, (u, v, inverse_depth) = self._cameras[view], self._seen[:, view]
        height, width = thumbnail.shape
        rows = np.clip(v * height / camera.height + [[-0.5], [0.5]], 0, height - 1).astype(int)
        columns = np.clip(u * width / camera.width + [[-0.5], [0.5]], 0, width - 1).astype(int)
        farthest = thumbnail[rows[:, None], columns].min(axis=(0, 1))
        ratio = farthest / np.maximum(inverse_depth, 1e-20)
        self.ratings[view] *= np.interp(ratio, [_HIDDEN_FROM, _HIDDEN_AT], [1, _HIDDEN_SHARE])

    def most_helpful(self, chosen: list[int], shares: Floats | None = None) -> int | None:
        """The further view that most raises the mean logarithm of the probes' total rating.

        The logarithm favours a view that sees what the chosen ones do not. `shares` are the
        factors on the chosen views' ratings.
        """
        served = (np.ones(len(chosen)) if shares is None else shares) @ self.ratings[chosen]
        gains = np.log1p(self.ratings / (served + UNSERVED).astype(np.float32)).mean(axis=1)
        gains[chosen] = 0
        return int(gains.argmax()) if gains.max() > _LEAST_GAIN else None


def _grid_over(target: Target) -> tuple[Floats, Floats]:
    """Pixel centres (N, 2) and their inverse depth."""
    rows, columns = (some_of(side, _PROBES_ACROSS) for side in target.surface.shape)
    inverse_depth = target.surface[rows][:, columns].cpu().numpy()
    return np.stack(np.meshgrid(columns, rows), -1).reshape(-1, 2) + 0.5, inverse_depth.ravel()
