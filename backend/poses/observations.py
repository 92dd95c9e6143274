"""Rays of different cameras that should meet, from features and from outlines."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..core.camera import Floats
from .epipolar import ray_directions
from .features import Indices
from .matching import MatchedViews
from .outlines import Outlines


class Observations(NamedTuple):
    """One row for each time that a camera sees a point. Points are numbered without gaps."""

    cameras: Indices
    points: Indices
    directions: Floats  # in the world, by the given poses
    grains_rad: Floats  # the size of the pixel that each was found in

    def sum_by_point(self, values: Floats) -> Floats:
        count = len(self.points)
        membership = sparse.csc_matrix((np.ones(count), self.points, np.arange(count + 1)))
        return (membership @ values.reshape(count, -1)).reshape(-1, *values.shape[1:])


def gather_observations(matched: MatchedViews, outlines: Outlines) -> Observations:
    focals_px = np.array([camera.fx for camera in outlines.cameras])
    parts, next_point = [], sum(map(len, matched.tracks))
    for index, (camera, tracks) in enumerate(zip(outlines.cameras, matched.tracks, strict=True)):
        on = np.flatnonzero(tracks >= 0)
        rays, grain_px = ray_directions(camera, matched.pixels[index][on]), matched.grains_px[index]
        parts.append((np.full(len(on), index), tracks[on], rays, np.full(len(on), grain_px)))
        if tangents := outlines.tangents(index):
            count = len(tangents.partners)
            points, next_point = next_point + np.arange(count), next_point + count
            parts.append((np.full(count, index), points, tangents.own_rays, np.ones(count)))
            parts.append((tangents.partners, points, tangents.their_rays, np.ones(count)))
    cameras, points, directions, grains_px = map(np.concatenate, zip(*parts, strict=True))
    numbers = np.unique(points, return_inverse=True)[1]
    return Observations(cameras, numbers, directions, grains_px / focals_px[cameras])
