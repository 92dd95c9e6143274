"""Unstructured lumigraph rendering: one proxy surface, and a blend of views at each pixel."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..core.camera import Floats
from ..core.dataset import View
from ..core.method import Method
from ..kernels.launch import Device
from .probes import THUMBNAIL_PX, Probes
from .reprojection import SPARE_VIEWS, Choice, Reprojection
from .surfaces import Target, quads_of

_PROXY_BATCH, _LEAST_PROXY_VIEWS, _MOST_QUADS = 8, 24, 1_500_000
_COMPLETE = 0.005  # the proxy is done when it lacks less than this share of a batch's surfaces
_SHORTLIST = 24
_OCCLUDER_SIDE_PX = 4
_RESERVE = 0.005
_FADE_FROM = 1.3


class Lumigraph(Reprojection):
    """Neither the proxy nor any weight jumps as the camera moves."""

    name = "lumigraph"

    def __init__(
        self, views: Sequence[View], device: Device, field: Callable[[], Method] | None = None
    ) -> None:
        super().__init__(views, device, field)
        with device.own_threads():
            self._proxy, self._occluders = self._build_proxy()
        self._clear = any(self.cache.clear.values())
        self._thumbnails: dict[int, Floats] = {}

    def prepare(self, target: Target) -> Choice:
        target.draw(self._proxy)
        probes = Probes(self.device, self.cache, target, self._clear)
        shortlist = np.argsort(-_importance(probes.ratings))[:_SHORTLIST].tolist()
        for view in shortlist:
            probes.hide(view, self._thumbnail(view))
        importance = _importance(probes.ratings)
        order = np.argsort(-importance)
        views = order[: self.view_budget].tolist()
        # A view's weight reaches 0 just as the best of the others takes its place.
        runner_up = importance[order[self.view_budget :]].max(initial=1e-12)
        fades = np.interp(importance[views] / runner_up, [1, _FADE_FROM], [_RESERVE, 1])
        checked = set(shortlist)
        while (
            len(views) < self.view_budget + SPARE_VIEWS
            and (view := probes.rescuer(views, fades)) is not None
        ):
            if view in checked:
                views, fades = [*views, view], np.append(fades, _RESERVE)
            else:
                probes.hide(view, self._thumbnail(view))
                checked.add(view)
        weights = probes.ratings[views].mean(axis=1) + 1e-3
        return Choice(views, weights * fades, probes.nearest_depth, fades)

    def _build_proxy(self) -> tuple[Tensor, Tensor]:
        """Each view adds the surfaces that the proxy lacks, until further views add little."""
        proxy, order = self.device.zeros(0, 4, 3), self.poses.most_varied_first()
        used, large = 0, []
        while batch := list(itertools.islice(order, _PROXY_BATCH)):
            self.cache.load(batch)
            lacking = seen = 0
            for view in batch:
                known = self.target(self.sources.cameras[view])
                known.draw(proxy)
                own = self.cache.marked(view)
                lacking += int((own * 0.95 > known.surface).sum())
                seen += int((own > 0).sum())
                quads, sides = quads_of(self.device, self.cache, view, known.surface)
                proxy = torch.cat([proxy, quads])
                large.append(quads[sides >= _OCCLUDER_SIDE_PX])
            used += len(batch)
            complete = used >= _LEAST_PROXY_VIEWS and lacking <= _COMPLETE * seen
            if complete or len(proxy) > _MOST_QUADS:
                break
        self.used = used
        return proxy, torch.cat(large)

    def _thumbnail(self, view: int) -> Floats:
        if view not in self._thumbnails:
            small = self.target(self.sources.cameras[view].resized(THUMBNAIL_PX, THUMBNAIL_PX))
            small.draw(self._occluders)
            self._thumbnails[view] = self.device.to_host(small.surface)
        return self._thumbnails[view]


def _importance(ratings: Floats) -> Floats:
    """Each probe shares one vote among the views, mostly to its best."""
    votes = np.square(ratings)
    votes /= votes.sum(axis=0) + 1e-30
    return np.square(votes).mean(axis=1) ** 0.25
