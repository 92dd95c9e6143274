"""Depth warping: a few views' depth goes forward to the target, and their colour comes back."""

from __future__ import annotations

import functools

import numpy as np

from .probes import THUMBNAIL_PX, Probes
from .reprojection import Choice, Reprojection
from .surfaces import Target, quads_of

_VIEWS_PER_ROUND, _MOST_ROUNDS = 2, 3


class Warp(Reprojection):
    """It keeps no model of the scene, so it starts at once, however many views there are."""

    name = "warp"

    def prepare(self, target: Target) -> Choice:
        """Adds views in rounds, each of which sees what the last ones left open."""
        views = self.poses.closest(target.camera, _VIEWS_PER_ROUND)
        self._warp_forward(views, target)
        for _ in range(_MOST_ROUNDS - 1):
            probes = self._probe(views, target)
            count = (self.view_budget - _VIEWS_PER_ROUND) // (_MOST_ROUNDS - 1)
            added = probes.most_helpful(views, count)
            self._warp_forward(added, target)
            views += added
        weights = np.array(
            [np.median(r[r > 0]) if r.any() else 1e-3 for r in probes.ratings[views]]
        )
        order = np.argsort(-weights)
        return Choice([views[i] for i in order], weights[order], probes.nearest_depth)

    def _warp_forward(self, views: list[int], target: Target) -> None:
        def draw(view: int) -> None:
            quads, _ = quads_of(self.device, self.cache, view)
            target.painter(quads)(0, len(quads))

        self.cache.load(views)
        self.device.together([functools.partial(draw, view) for view in views])

    def _probe(self, views: list[int], target: Target) -> Probes:
        clear = any(self.cache.clear[view] for view in views)
        probes = Probes(self.device, self.cache, target, clear, guess=not clear)
        for view in views:
            marked = self.cache.marked(view)
            step = max(max(marked.shape) // THUMBNAIL_PX, 1)
            probes.hide(view, marked[step // 2 :: step, step // 2 :: step].abs().cpu().numpy())
        return probes
