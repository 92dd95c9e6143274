"""Features matched between neighbouring views, and joined into tracks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from ..core.camera import Floats
from ..core.dataset import View
from ..core.monitor import SILENT, Monitor
from ..imaging.images import Bytes, load_ignored, load_rgba8
from .epipolar import unit
from .features import QUICK, Effort, Features, Indices, Matches, find_features, match_features
from .neighbours import Pair, compare_neighbours, find_neighbours, ordered

_THUMBNAIL_SIDE = 8
_MOST_STRAYS, _LOOK_ALIKES = 8, 5


@dataclass(frozen=True)
class MatchedViews:
    """Each list has an item for each view. Spots of one track show one point of the scene."""

    neighbours: list[list[int]]
    pixels: list[Floats]  # (spots, 2), without lens distortion
    tracks: list[Indices]  # (spots,), -1 for a spot on no track
    grains_px: Floats  # the size of the pixels that features were found in
    matches: dict[Pair, Matches]


def match_views(
    views: Sequence[View],
    monitor: Monitor = SILENT,
    on_image: Callable[[int, Bytes], None] = lambda index, rgba: None,
    effort: Effort = QUICK,
) -> MatchedViews:
    """Some tracks are false, so fit them robustly. `on_image` spares others a second decoding."""
    neighbours = find_neighbours(views)
    pixels, grains_px = [np.zeros((0, 2))] * len(views), np.ones(len(views))
    thumbnails = np.zeros((len(views), _THUMBNAIL_SIDE**2), np.float32)

    def match(graph: list[list[int]], every_image: bool) -> dict[Pair, Matches]:
        def load(index: int) -> Features | None:
            if not (every_image or graph[index]):
                return None
            rgba = load_rgba8(views[index])
            on_image(index, rgba)
            if not graph[index]:
                return None
            found = find_features(views[index].camera, rgba, effort, load_ignored(views[index]))
            pixels[index], grains_px[index] = found.pixels, found.grain_px
            thumbnails[index] = _thumbnail(rgba)
            return found

        return compare_neighbours(views, graph, load, compare, "Matching views", monitor)

    def compare(pair: Pair, first: Features | None, second: Features | None) -> Matches:
        assert first and second
        return match_features((views[pair[0]].camera, views[pair[1]].camera), first, second)

    matches = match(neighbours, every_image=True)
    if any(look_alikes := _look_alikes(views, matches, thumbnails)):
        matches |= match(look_alikes, every_image=False)
        neighbours = [near + alike for near, alike in zip(neighbours, look_alikes, strict=True)]
    return MatchedViews(neighbours, pixels, _tracks(pixels, matches), grains_px, matches)


def _thumbnail(rgba: Bytes) -> Floats:
    small = cv2.resize(rgba, (_THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)[..., 1].ravel()
    return unit(small - small.mean())


def _look_alikes(
    views: Sequence[View], matches: dict[Pair, Matches], thumbnails: Floats
) -> list[list[int]]:
    """More neighbours for the odd view that matches none: a far-off pose chose the wrong ones."""
    graph: list[list[int]] = [[] for _ in views]
    linked = {index for pair, each in matches.items() if each.coherent for index in pair}
    strays = set(range(len(views))) - linked
    for stray in strays if len(strays) <= _MOST_STRAYS else ():
        tried = {i for i in linked if ordered(i, stray) in matches}
        untried = [i for i in linked - tried if views[i].time == views[stray].time]
        for rank in np.argsort(thumbnails[untried] @ thumbnails[stray])[-_LOOK_ALIKES:]:
            graph[stray].append(untried[rank])
            graph[untried[rank]].append(stray)
    return graph


def _tracks(pixels: list[Floats], matches: dict[Pair, Matches]) -> list[Indices]:
    starts = np.cumsum([0, *map(len, pixels)])
    links = [each.spots + starts[list(pair)] for pair, each in matches.items()]
    ends = np.concatenate([np.zeros((0, 2), np.intp), *links]).T
    graph = coo_matrix((np.ones(ends.shape[1]), tuple(ends)), shape=(starts[-1],) * 2)
    _, labels = connected_components(graph, directed=False)
    lengths = np.bincount(labels)
    tracks = []
    for own in np.split(labels, starts[1:-1]):
        _, which, repeats = np.unique(own, return_inverse=True, return_counts=True)
        # A track that visits a view twice has a false match in it.
        tracks.append(np.where((lengths[own] > 1) & (repeats[which] == 1), own, -1))
    return tracks
