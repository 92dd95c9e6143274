"""Depth warping: a few views' depth goes forward to the target, and their colour comes back."""

from __future__ import annotations

import functools

import numpy as np

from .reprojection import Choice, Reprojection
from .surfaces import Target, quads_of
from .view_selection import THUMBNAIL_PX, UNSERVED, Probes

_FIRST_VIEWS, _FURTHER_ROUNDS = 2, 2


class Warp(Reprojection):
    """It keeps no model of the scene, so it starts at once, however many views there are."""

    name = "warp"

    def prepare(self, target: Target) -> Choice:
        """Adds views in rounds, each for what the last ones left open."""
        views = self.poses.closest(target.camera, _FIRST_VIEWS)
        self._warp_forward(views, target)
        for _ in range(_FURTHER_ROUNDS):
            probes, drawn = self._probe(views, target), len(views)
            wanted = drawn + (self.view_budget - _FIRST_VIEWS) // _FURTHER_ROUNDS
            while len(views) < wanted and (view := probes.most_helpful(views)) is not None:
                views.append(view)
            self._warp_forward(views[drawn:], target)
        usable = [ratings[ratings > UNSERVED] for ratings in probes.ratings[views]]
        weights = np.array([np.median(each) if len(each) else UNSERVED for each in usable])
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
            step = max(min(marked.shape) // THUMBNAIL_PX, 1)
            probes.hide(view, marked[step // 2 :: step, step // 2 :: step].abs().cpu().numpy())
        return probes
