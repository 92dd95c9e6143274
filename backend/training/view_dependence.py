"""How much a surface's colour changes with the view, and whether a mirror would explain that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..compute.jit import TILE, TILE_PIXELS
from ..core.camera import Floats
from ..core.dataset import View
from ..core.monitor import Monitor
from ..imaging.images import load_normals
from .training_images import Finish, TrainingImages, loading_threads, tile_counts, tiled

_SAMPLES, _FEWEST_PAIRS = 300_000, 200
_MOST_SCENE_TILES = 40e6 / TILE_PIXELS  # with the normals of more, training would pass 2 GB
_VOXEL_PX, _DIRECTION_BIN = 2.0, 0.04
_PIXEL, _NEIGHBOUR = 5, 10  # of a tile; they are about as far apart as two points of a voxel
# Mean squared differences of colour between two views of a point.
_GLOSSY_FROM, _CLEAR_FROM = 0.003, 0.025
_PARTS_FROM, _PART_VOXELS, _SURE_ERRORS = 0.0003, 8, 3.0  # see `_in_parts`
_LEFT_BY_A_MIRROR = 1 / 3  # of that, between points that reflect the same direction
_LEFT_BY_THIN_GLASS = 0.85  # and between rays of one direction


def with_finish(images: TrainingImages, views: Sequence[View], monitor: Monitor) -> TrainingImages:
    """Of a dataset with depth and normals. The normals are loaded only if a part is not matt."""
    is_large = images.is_whole_scene and len(images.depths) > _MOST_SCENE_TILES
    if is_large or images.shows_volumes or not len(images.depths):
        return images
    tiles = (images.depths[:, _PIXEL] > 0).nonzero()[:, 0]
    tiles = tiles[:: len(tiles) // _SAMPLES + 1]
    if len(tiles) < _FEWEST_PAIRS:
        return images
    places = images.pixel_places(tiles * TILE_PIXELS + _PIXEL)
    colours = (images.colours[tiles][:, [_PIXEL, _NEIGHBOUR], :3].cpu() / 255).numpy()
    points, ways, pixel_size = rays_at(images, places, images.depths[tiles, _PIXEL].cpu().numpy())
    voxels = points / (_VOXEL_PX * pixel_size)
    pairs, excesses = _excesses(voxels, places[:, 0], colours)
    at_a_point = _mean(excesses)
    if not (at_a_point > _GLOSSY_FROM or _in_parts(voxels[pairs], excesses) > _PARTS_FROM):
        return images
    all_normals = _tiled_normals(images, views, monitor)
    normals = all_normals[tiles, _PIXEL, :3].cpu().numpy() / 127
    if normals.any(axis=1).mean() < 0.5:
        return images
    if not at_a_point > _GLOSSY_FROM:
        return replace(images, normals=all_normals)
    if images.is_whole_scene:  # which is never all mirror or all glass
        return replace(images, finish=Finish.GLOSSY, normals=all_normals)
    mirrored = ways - 2 * (ways * normals).sum(axis=1, keepdims=True) * normals
    # Points in one octant of the subject see much the same surroundings.
    bins = np.hstack([mirrored / _DIRECTION_BIN, points > np.median(points, axis=0)])
    # Through thin glass, a ray's direction says more than its place. Not so for paint or a lens.
    straight = _excess_difference(ways / _DIRECTION_BIN, places[:, 0], colours)
    is_clear = at_a_point > _CLEAR_FROM and straight < _LEFT_BY_THIN_GLASS * at_a_point
    finish = Finish.CLEAR if is_clear else Finish.GLOSSY
    if _excess_difference(bins, places[:, 0], colours) < _LEFT_BY_A_MIRROR * at_a_point:
        finish = Finish.MIRROR
    return replace(images, finish=finish, normals=all_normals)


def rays_at(
    images: TrainingImages, places: NDArray[np.int32], depths: Floats
) -> tuple[Floats, Floats, float]:
    """Their points and directions, and the typical size of a pixel there."""
    (points, ways), sizes = np.empty((2, len(places), 3)), np.empty(len(places))
    for camera, own, centres in images.per_camera(places):
        points[own] = camera.unproject(centres, depths[own])
        ways[own] = points[own] - camera.unproject(centres, depths[own] / 2)
        sizes[own] = (1 if camera.orthographic else depths[own]) / camera.fx
    return points, ways / np.linalg.norm(ways, axis=1, keepdims=True), float(np.median(sizes))


def _keys(bins: Floats, random: np.random.Generator) -> NDArray[np.int64]:
    return np.floor(bins).astype(np.int64) @ random.integers(2**40, size=bins.shape[1])


def _excesses(
    bins: Floats, cameras: NDArray[np.int32], colours: Floats
) -> tuple[NDArray[np.intp], Floats]:
    """Samples that share their bin with another camera's, and the squared difference of the two,
    less what texture and noise account for."""
    random = np.random.default_rng(0)
    keys = _keys(bins, random)
    order = np.lexsort((random.random(len(keys)), keys))
    first, second = order[:-1], order[1:]
    paired = (keys[first] == keys[second]) & (cameras[first] != cameras[second])
    own, other = colours[first[paired]], colours[second[paired], 0]
    between, within = np.square(own[:, 0] - other), np.square(own[:, 0] - own[:, 1])
    return first[paired], (between - within).mean(axis=1)


def _mean(excesses: Floats) -> float:
    """Of too few it is NaN, which passes no test."""
    return float(excesses.mean()) if len(excesses) >= _FEWEST_PAIRS else math.nan


def _excess_difference(bins: Floats, cameras: NDArray[np.int32], colours: Floats) -> float:
    return _mean(_excesses(bins, cameras, colours)[1])


def _in_parts(voxels: Floats, excesses: Floats) -> float:
    """The mean, counting only places that surely vary. A wide floor would drown a glass on it."""
    keys = _keys(voxels / _PART_VOXELS, np.random.default_rng(0))
    _, parts, counts = np.unique(keys, return_inverse=True, return_counts=True)
    sums, squares = (np.bincount(parts, each) for each in (excesses, excesses**2))
    is_sure = (sums > _SURE_ERRORS * np.sqrt(squares)) & (sums > _GLOSSY_FROM * counts)
    return _mean(excesses * is_sure[parts])


def _tiled_normals(images: TrainingImages, views: Sequence[View], monitor: Monitor) -> Tensor:
    """Zeros for a view that has none."""
    places = images.places.cpu().numpy()
    ends = np.searchsorted(places[:, 0], np.arange(len(views) + 1))
    packed = np.zeros((len(places), TILE_PIXELS), np.uint32)

    def load(index: int) -> None:
        monitor.raise_if_stopped()
        if (normals := load_normals(views[index])) is not None:
            levels = np.zeros((*normals.shape[:2], 4), np.int8)
            levels[..., :3] = np.rint(normals * 127)
            own, columns = slice(*ends[index : index + 2]), tile_counts(views[index].camera)[1]
            kept = places[own, 2] // TILE * columns + places[own, 1] // TILE
            packed[own] = tiled(levels.view(np.uint32)[..., 0])[kept]

    with ThreadPoolExecutor(loading_threads()) as pool:
        list(pool.map(load, range(len(views))))
    return torch.from_numpy(packed.view(np.int8)).view(-1, TILE_PIXELS, 4).to(images.places.device)
