"""Features matched between neighbouring views, and joined into tracks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from ..core.camera import Floats
from ..core.dataset import View
from ..core.monitor import SILENT, Monitor
from ..images import Bytes, load_rgba8
from .features import Features, Indices, Matches, find_features, match_features
from .neighbours import Pair, compare_neighbours, find_neighbours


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
) -> MatchedViews:
    """Some tracks are false, so fit them robustly. `on_image` spares others a second decoding."""
    neighbours = find_neighbours(views)
    pixels, grains_px = [np.zeros((0, 2))] * len(views), np.ones(len(views))

    def load(index: int) -> Features | None:
        rgba = load_rgba8(views[index])
        on_image(index, rgba)
        if not neighbours[index]:
            return None
        features = find_features(views[index].camera, rgba)
        pixels[index], grains_px[index] = features.pixels, features.grain_px
        return features

    def compare(pair: Pair, first: Features | None, second: Features | None) -> Matches:
        assert first and second
        return match_features((views[pair[0]].camera, views[pair[1]].camera), first, second)

    matches = compare_neighbours(views, neighbours, load, compare, "Matching views", monitor)
    return MatchedViews(neighbours, pixels, _tracks(pixels, matches), grains_px, matches)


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
