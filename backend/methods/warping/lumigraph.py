"""Unstructured lumigraph rendering: one proxy surface, and a blend of views at each pixel."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...compute.gpu_memory import fitting
from ...compute.launch import Device
from ...core.camera import Camera, Floats
from ...core.dataset import View
from ...core.method_table import Method
from .reprojection import SPARE_VIEWS, Choice, Reprojection
from .surfaces import Target, quads_of
from .view_cache import ViewCache
from .view_selection import THUMBNAIL_PX, UNSERVED, Probes

_SHORTLIST = 24  # views that are tested for occlusion before any is chosen
_FADE_FROM = 1.3  # times the importance of the best view that is left out
_SPARE_FADE = 0.005  # a spare view shows only where no other does


_BATCH = 8  # views; the cache holds at least as many
_LEAST_VIEWS, _MOST_QUADS = 24, 1_500_000
_QUAD_BYTES, _MEMORY_SHARE = 100, 0.25  # a quad is held twice while the proxy grows
_COMPLETE = 0.005  # the share of a batch's surfaces that a finished proxy may still have lacked
_SAME_SURFACE = 0.95  # as a ratio of inverse depth
_OCCLUDER_SIDE_PX = 4


class Lumigraph(Reprojection):
    """The proxy is fixed and views fade in and out, so nothing jumps as the camera moves."""

    name = "lumigraph"

    def __init__(
        self, views: Sequence[View], device: Device, field: Callable[[], Method] | None = None
    ) -> None:
        super().__init__(views, device, field)
        self._thumbnails: dict[int, Floats] = {}

    @functools.cached_property
    def _proxy(self) -> Proxy:
        return build_proxy(self.device, self.cache, self.poses.most_varied_first(), self.target)

    def prepare(self, target: Target) -> Choice:
        target.draw(self._proxy.quads)
        probes = Probes(self.device, self.cache, target, self._proxy.clear)
        tested = np.argsort(-_importance(probes.ratings))[:_SHORTLIST].tolist()
        for view in tested:
            probes.hide(view, self._thumbnail(view))
        views, fades = _leading(_importance(probes.ratings), self.view_budget)
        while len(views) < self.view_budget + SPARE_VIEWS:
            spare = probes.most_helpful(views, fades / _SPARE_FADE)
            if spare is None:
                break
            if spare in tested:
                views, fades = [*views, spare], np.append(fades, _SPARE_FADE)
            else:
                probes.hide(spare, self._thumbnail(spare))
                tested.append(spare)
        weights = probes.ratings[views].mean(axis=1) + UNSERVED
        return Choice(views, weights * fades, probes.nearest_depth, fades)

    def _thumbnail(self, view: int) -> Floats:
        if view not in self._thumbnails:
            small = self.target(self.sources.cameras[view].resized(THUMBNAIL_PX, THUMBNAIL_PX))
            small.draw(self._proxy.occluders)
            self._thumbnails[view] = self.device.to_host(small.surface)
        return self._thumbnails[view]


def _importance(ratings: Floats) -> Floats:
    """Each probe shares one vote among the views, and gives most of it to its best."""
    votes = np.square(ratings, dtype=float)
    votes /= votes.sum(axis=0) + UNSERVED**2
    return np.square(votes).mean(axis=1) ** 0.25


def _leading(importance: Floats, count: int) -> tuple[list[int], Floats]:
    """The best views, and fades that run out just as the next view takes one's place."""
    order = np.argsort(-importance)
    views, runner_up = order[:count], importance[order[count:]].max(initial=1e-30)
    return views.tolist(), np.interp(
        importance[views] / runner_up, [1, _FADE_FROM], [_SPARE_FADE, 1]
    )


@dataclass(frozen=True)
class Proxy:
    quads: Tensor  # (N, 4, 3)
    occluders: Tensor  # the large quads alone: few, but most of the area
    clear: bool  # some of its views have a transparent background


def build_proxy(
    device: Device, cache: ViewCache, views: Iterator[int], target: Callable[[Camera], Target]
) -> Proxy:
    """Each view adds the surfaces that the proxy lacks, until further views add little."""
    quads, occluders = device.zeros(0, 4, 3), []
    most_quads = fitting(device.place, _MEMORY_SHARE, _QUAD_BYTES, _MOST_QUADS)
    while batch := list(itertools.islice(views, _BATCH)):
        cache.load(batch)
        lacking = seen = 0
        for view in batch:
            known, own = target(cache.sources.cameras[view]), cache.marked(view)
            known.draw(quads)
            lacking += int(torch.count_nonzero(own * _SAME_SURFACE > known.surface))
            seen += int(torch.count_nonzero(own))
            added, sides = quads_of(device, cache, view, known.surface)
            quads = torch.cat([quads, added])
            occluders.append(added[sides >= _OCCLUDER_SIDE_PX])
            if len(quads) > most_quads:
                return Proxy(quads, torch.cat(occluders), any(cache.clear.values()))
        if len(occluders) >= _LEAST_VIEWS and lacking <= _COMPLETE * seen:
            break
    return Proxy(quads, torch.cat(occluders), any(cache.clear.values()))
