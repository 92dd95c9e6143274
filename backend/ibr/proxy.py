"""The lumigraph's geometry: one surface for the whole scene, from many views' depth."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.camera import Camera
from ..kernels.launch import Device
from ..kernels.memory import fitting
from .surfaces import Target, quads_of
from .view_cache import ViewCache

_BATCH = 8  # views; the cache holds at least as many
_LEAST_VIEWS, _MOST_QUADS = 24, 1_500_000
_QUAD_BYTES, _MEMORY_SHARE = 100, 0.25  # a quad is held twice while the proxy grows
_COMPLETE = 0.005  # the share of a batch's surfaces that a finished proxy may still have lacked
_SAME_SURFACE = 0.95  # as a ratio of nearness
_OCCLUDER_SIDE_PX = 4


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
