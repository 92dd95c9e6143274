"""Depth warping: a few views' depth goes forward to the target, and their colour comes back."""

from __future__ import annotations

import numpy as np

from ..core.camera import Floats
from .probes import THUMBNAIL_PX, Probes
from .reprojection import Choice, Reprojection
from .surfaces import Target, quads_of

_ROUNDS = (3, 2, 2)  # views added after the closest; each round sees what the last left open
_LEAST_GAIN = 0.02


class Warp(Reprojection):
    """It keeps no model of the scene, so a frame costs the same for any number of views."""

    name = "warp"

    def prepare(self, target: Target) -> Choice:
        views = [self.poses.closest(target.camera)]
        self._warp_forward(views, target)
        for count in _ROUNDS:
            probes = self._probe(views, target)
            added = _most_helpful(probes.ratings, views, count)
            if not added:
                break
            self._warp_forward(added, target)
            views += added
        ratings = probes.ratings[views]
        # The harmonic mean, which a few very well aligned rays cannot sway.
        inverse = np.divide(1, np.sqrt(ratings), out=np.zeros_like(ratings), where=ratings > 0)
        weights = np.array([np.median(r[r > 0]) if r.any() else 1e-3 for r in ratings])
        order = np.argsort(-weights)
        return Choice([views[i] for i in order], weights[order], probes.nearest_depth)

    def _warp_forward(self, views: list[int], target: Target) -> None:
        self.cache.load(views)
        for view in views:
            target.draw(quads_of(self.device, self.cache, view))

    def _probe(self, views: list[int], target: Target) -> Probes:
        clear = any(self.cache.clear[view] for view in views)
        probes = Probes(self.device, self.cache, target, clear, guess=not clear)
        for view in views:
            marked = self.cache.marked(view)
            step = max(max(marked.shape) // THUMBNAIL_PX, 1)
            probes.hide(view, marked[step // 2 :: step, step // 2 :: step].abs().cpu().numpy())
        return probes


def _most_helpful(ratings: Floats, chosen: list[int], count: int) -> list[int]:
    """Greedily raises the mean logarithm of the probes' total rating, which favours the views
    that see what the others do not."""
    served, added = ratings[chosen].sum(axis=0) + 1e-2, list[int]()
    for _ in range(count):
        gains = np.log1p(ratings / served).mean(axis=1)
        gains[chosen + added] = 0
        if gains.max() < _LEAST_GAIN:
            break
        added.append(int(gains.argmax()))
        served += ratings[added[-1]]
    return added
