"""The training images, cut into tiles and kept on the device."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..compute import gpu_memory
from ..compute.jit import TILE, TILE_PIXELS
from ..compute.launch import Device
from ..core.camera import Camera, Floats
from ..core.dataset import IGNORE, View
from ..core.monitor import SILENT, Monitor
from ..imaging.images import (
    WHITE_LEVEL,
    Bytes,
    Flags,
    background_levels,
    load_depth,
    load_ignored,
    load_rgba8,
)
from ..imaging.matte import GAP_ALPHA, near_thick_parts, octagon_around
from .outvoting import Outvoting
from .survey.thumbnails import Thumbnail

_TILES_SAMPLED, _VISIBLE_ALPHA = 200_000, 12
_DEPTHLESS_SHARE, _TRANSLUCENT_SHARE = 0.02, 0.1  # a fine mesh is translucent too
_EDGE_STEP = 0.03  # of depth, between neighbouring pixels
_OPEN_BORDER_SHARE = 0.25  # with more of the images' borders covered, the scene goes on past them
_GREYS = (0.65, 0.75, 0.85)  # darker ones cost more on white than is worth it
_OBJECT_TRUST = 1.25  # a speck costs less on grey than on white, and must still be cleared
# Of the alpha that is estimated on a plain background.
_EDGE_TRUST, _GAP_TRUST = 0.1, 0.02
_FIRST_UNSURE_TRUSTS, _UNSURE_TRUSTS = (0.1, 0.03), (0.002, 0.001)  # see `_mark_unsure`

_TILE_BYTES, _DEPTH_TILE_BYTES = 77, 64  # in `TrainingImages`; any normals take from the grid
SAMPLER_TILE_BYTES = 100
_IMAGES_SHARE = 0.45
_MOST_IMAGES_AT_ONCE = 16  # each is whole in memory, several times over


class Finish(Enum):
    """How much of what the images show changes with the view, and why."""

    MATT = auto()  # or not known
    GLOSSY = auto()
    MIRROR = auto()
    CLEAR = auto()  # it is seen through glass


@dataclass
class TrainingImages:
    """Of a large dataset, only a random share of each image's tiles is kept."""

    cameras: list[Camera]
    places: Tensor  # (tiles, 3) int32: camera, x, y; by camera, then row by row
    colours: Tensor  # (tiles, TILE_PIXELS, 4) uint8
    depths: Tensor  # (tiles or 0, TILE_PIXELS) planar z in scene units; 0 unknown, -1 nothing hit
    covered: Tensor  # (tiles,) bool: whether any pixel has some alpha
    coverage: list[Tensor]  # whether each camera's tiles may show something, by row and column
    # (tiles or 0, TILE_PIXELS) bool: pixels that must not be learned
    ignored: Tensor = field(default_factory=lambda: torch.zeros(0, TILE_PIXELS, dtype=torch.bool))
    background: tuple[int, ...] | None = None  # if plain; alpha is then only an estimate
    thumbnails: Sequence[Thumbnail] = ()
    outvoting: Outvoting = field(default_factory=Outvoting)
    is_whole_scene: bool = False  # as opposed to an object on a transparent background
    are_in_doubt: bool = False  # a silhouette may lack some of the subject
    are_solid: bool = False  # no pixel is transparent
    are_photographs: bool = False  # as opposed to renders, whose exposure never varies
    are_hdr: bool = False  # their colours are `compress_highlights` of sRGB
    landmarks: tuple[Floats, Floats] | None = None  # in place of `depth_points`
    # The moves from bundle adjustment that `cameras` have been given. Zeros leave a pose free.
    pose_corrections: Floats = field(default_factory=lambda: np.zeros((0, 6)))
    finish: Finish = Finish.MATT
    # (tiles or 0, TILE_PIXELS, 4) int8: the scene's normals times 127, unless all of it is matt
    normals: Tensor = field(default_factory=lambda: torch.zeros(0, TILE_PIXELS, 4).char())

    def __post_init__(self) -> None:
        self.pose_corrections = np.pad(
            self.pose_corrections, ((0, len(self.cameras) - len(self.pose_corrections)), (0, 0))
        )

    @classmethod
    def load(
        cls,
        device: Device,
        views: Sequence[View],
        with_depth: bool,
        monitor: Monitor = SILENT,
        most_pixels: float = math.inf,
        hdr: bool = False,
        retouch: Callable[[Bytes, View], Bytes] = lambda rgba, _: rgba,
    ) -> TrainingImages:
        cameras = [view.camera for view in views]
        counts = np.array([math.prod(tile_counts(camera)) for camera in cameras])
        share = min(most_pixels / (counts.sum() * TILE_PIXELS), 1)
        ends = np.cumsum([0, *np.ceil(counts * share).astype(int)])
        with_depth = with_depth and any(view.depth_path for view in views)
        places = np.empty((ends[-1], 3), np.int32)
        colours = np.empty((ends[-1], TILE_PIXELS), np.uint32)
        depths = np.zeros((ends[-1] if with_depth else 0, TILE_PIXELS), np.float32)
        covered = np.empty(ends[-1], bool)
        has_ignored = any(
            v.image_circle or (v.mask_path and v.mask_meaning == IGNORE) for v in views
        )
        ignored = np.zeros((ends[-1] if has_ignored else 0, TILE_PIXELS), bool)
        background = views[0].background and background_levels(views[0].background, hdr)

        def load(index: int) -> tuple[Tensor, float, bool, Thumbnail]:
            monitor.raise_if_stopped()
            own, view = slice(ends[index], ends[index + 1]), views[index]
            kept = _random_share(counts[index], own.stop - own.start, seed=index)
            rgba, hidden = retouch(load_rgba8(view, hdr), view), load_ignored(view)
            if hidden.any():
                ignored[own], rgba[hidden] = tiled(hidden)[kept], _typical_colour(rgba, hidden)
            if background:
                _mark_unsure(rgba, view.blends_in)
            possible = (rgba[..., 3] > 0) | hidden
            tiles = tiled(rgba.view(np.uint32)[..., 0])
            has_alpha = tiles.max(axis=1) >> 24 > 0  # alpha is the highest byte
            places[own], colours[own] = tile_places(view.camera, index)[kept], tiles[kept]
            covered[own] = has_alpha[kept]
            depth = None
            if with_depth and view.depth_path:
                depth = _training_depth(view, rgba) * ~hidden
                depths[own] = tiled(depth)[kept]
            borders = np.concatenate([rgba[[0, -1], :, 3].ravel(), rgba[:, [0, -1], 3].ravel()])
            may_show = tiled(possible).any(axis=1) if has_ignored else has_alpha
            coverage = torch.from_numpy(may_show).view(tile_counts(view.camera))
            thumbnail = Thumbnail.of(view.camera, rgba, hidden, possible, depth)
            return coverage, (borders > 127).mean(), tiles.min() >> 24 == 255, thumbnail

        found = []
        with ThreadPoolExecutor(loading_threads()) as pool:
            for each in pool.map(load, range(len(views))):
                found.append(each)
                monitor.progress("Loading", len(found), len(views))
        coverage, border_shares, solid, thumbnails = zip(*found, strict=True)
        is_whole_scene = not background and bool(np.median(border_shares) > _OPEN_BORDER_SHARE)
        return cls(
            cameras, torch.from_numpy(places),
            torch.from_numpy(colours.view(np.uint8)).view(-1, TILE_PIXELS, 4),
            torch.from_numpy(depths), torch.from_numpy(covered), list(coverage),
            torch.from_numpy(ignored), background, thumbnails,
            is_whole_scene=is_whole_scene, are_solid=all(solid), are_hdr=hdr,
            are_photographs=bool(covered.all()) and not any(view.depth_path for view in views),
        ).moved_to(device)  # fmt: skip

    @property
    def needs_landmarks(self) -> bool:
        """With neither silhouettes nor depth, nothing else says where the scene is."""
        return self.is_whole_scene and not len(self.depths)

    @cached_property
    def shows_volumes(self) -> bool:
        """Whether much of an object is translucent, or seen where its depth has no surface."""
        if self.is_whole_scene or self.background:
            return False
        step = len(self.colours) // _TILES_SAMPLED + 1
        alpha = self.colours[::step, :, 3]
        # Pixels at a silhouette are so too, but not a whole tile of them.
        inside = (alpha > _VISIBLE_ALPHA).all(1)
        translucent = inside & (alpha < 255 - _VISIBLE_ALPHA).all(1)
        depthless = inside & (len(self.depths) > 0 and (self.depths[::step] < 0).all(1))
        most = max(translucent.sum() / _TRANSLUCENT_SHARE, depthless.sum() / _DEPTHLESS_SHARE)
        return bool(most > inside.sum())

    @property
    def ignored_share(self) -> float:
        return int(self.ignored.count_nonzero()) / max(self.ignored.numel(), 1)

    @property
    def are_free(self) -> NDArray[np.bool_]:
        return np.logical_not(self.pose_corrections.any(axis=1))

    def backgrounds(self) -> Tensor:
        """(n, 3): colours to compare rays on. On white alone, a pale fringe would cost nothing."""
        if self.background:
            return torch.tensor([self.background]) / 255
        greys = torch.ones(1) if self.are_solid else torch.tensor(_GREYS)
        return (greys * (WHITE_LEVEL if self.are_hdr else 1))[:, None].repeat(1, 3)

    def alpha_trust(self, at_first: bool = True) -> Tensor:
        """For each byte of alpha, how much it counts that a ray's opacity matches it.

        `at_first` there is fog to clear. Later, parts of the background's colour must be let grow.
        """
        if not self.background:
            return torch.full((256,), 1.0 if self.are_solid else _OBJECT_TRUST)
        unsure = _FIRST_UNSURE_TRUSTS if at_first else _UNSURE_TRUSTS
        return torch.tensor([1.0, *unsure, *[_EDGE_TRUST] * (GAP_ALPHA - 3), _GAP_TRUST, 1.0])

    def corrected(self, pose_corrections: Floats) -> TrainingImages:
        """Cameras past the last of `pose_corrections` stay free."""
        moved = list(map(Camera.moved, self.cameras, pose_corrections))
        return replace(
            self, cameras=moved + self.cameras[len(moved) :], pose_corrections=pose_corrections
        )

    def moved_to(self, device: Device) -> TrainingImages:
        moved: dict[str, Any] = {
            k: v.to(device.place) for k, v in vars(self).items() if torch.is_tensor(v)
        }
        return replace(self, **moved)

    def pixel_places(self, pixels: Tensor) -> NDArray[np.int32]:
        """Camera, x and y of each tile * TILE_PIXELS + pixel."""
        places, inside = self.places[pixels // TILE_PIXELS], pixels % TILE_PIXELS
        places[:, 1:] += torch.stack([inside % TILE, inside // TILE], dim=1)
        sizes = np.array([(len(self.cameras), c.width, c.height) for c in self.cameras], np.int32)
        found = places.cpu().numpy()
        return np.minimum(found, sizes[found[:, 0]] - 1)

    def per_camera(self, places: NDArray[np.int32]) -> Iterator[tuple[Camera, slice, Floats]]:
        """Each camera, its rows of the sorted `places`, and the centres of those pixels."""
        ends = np.searchsorted(places[:, 0], np.arange(len(self.cameras) + 1))
        for camera, (start, stop) in zip(self.cameras, itertools.pairwise(ends), strict=True):
            yield camera, slice(start, stop), places[start:stop, 1:] + 0.5

    def depth_points(self, most: int, first_camera: int = 0) -> tuple[Floats, Floats]:
        """A sample of the depth maps: points in the scene, and their depths."""
        if not len(self.depths):
            return np.zeros((0, 3)), np.zeros(0)
        first_tile = int((self.places[:, 0] < first_camera).sum())
        depths = self.depths[first_tile:].view(-1)
        # An odd stride visits every place within a tile.
        stride = int(torch.count_nonzero(depths[::TILE_PIXELS] > 0)) * TILE_PIXELS // most | 1
        pixels = (depths[::stride] > 0).nonzero()[:, 0] * stride + first_tile * TILE_PIXELS
        sampled = self.depths.view(-1)[pixels].cpu().numpy()
        parts = self.per_camera(self.pixel_places(pixels))
        return np.concatenate([c.unproject(xy, sampled[own]) for c, own, xy in parts]), sampled


def loading_threads() -> int:
    return min(torch.get_num_threads(), _MOST_IMAGES_AT_ONCE)


def tile_counts(camera: Camera) -> tuple[int, int]:
    return math.ceil(camera.height / TILE), math.ceil(camera.width / TILE)


def tile_places(camera: Camera, index: int = 0) -> NDArray[np.int32]:
    rows, columns = tile_counts(camera)
    places = np.full((rows, columns, 3), index, np.int32)
    places[..., 1], places[..., 2] = np.arange(columns) * TILE, np.arange(rows)[:, None] * TILE
    return places.reshape(-1, 3)


def _random_share(count: int, wanted: int, seed: int) -> Any:
    """An index that keeps the order."""
    if wanted == count:
        return slice(None)
    return np.sort(np.random.default_rng(seed).choice(count, wanted, replace=False))


def _mark_unsure(rgba: Bytes, blends_in: bool) -> None:
    """Gives an alpha of 1 to pixels of the background's colour that may be part of the object,
    or of 2 if it is known to have such parts."""
    shown = rgba[..., 3] > 127
    unsure = near_thick_parts(octagon_around(shown) if blends_in else shown)
    np.maximum(rgba[..., 3], unsure * np.uint8(1 + blends_in), out=rgba[..., 3])


def _typical_colour(rgba: Bytes, hidden: Flags) -> Bytes:
    """To stand in for ignored pixels, so that they sway no statistic of the images."""
    rest = rgba[~hidden]
    if not len(rest):
        return np.full(4, 255, np.uint8)
    return np.median(rest[:: len(rest) // 1000 | 1], axis=0).astype(np.uint8)


def _training_depth(view: View, rgba: Bytes) -> Floats:
    depth = load_depth(view, rgba)
    assert depth is not None and view.depth_path
    # In our own depth maps 0 is the sky. In a sensor's, it is a hole.
    is_ours = view.depth_path.stem.endswith(".depth")
    return np.where(depth > 0, depth, np.float32(-is_ours)) * ~_behind_an_edge(depth)


def _behind_an_edge(depth: Floats) -> NDArray[np.bool_]:
    """Pixels whose colour holds some of a nearer surface than the one that gave their depth."""
    far = np.where(depth > 0, depth, np.float32(np.inf))
    limit, behind = far * np.float32(1 - _EDGE_STEP), np.zeros(depth.shape, bool)
    for values, limits, marks in ((far, limit, behind), (far.T, limit.T, behind.T)):
        marks[1:] |= values[:-1] < limits[1:]
        marks[:-1] |= values[1:] < limits[:-1]
    return behind


def tiled(image: NDArray[Any]) -> NDArray[Any]:
    """Partial tiles repeat the last row and column, as the kernels do with their rays."""
    height, width = image.shape
    if height % TILE or width % TILE:
        image = np.pad(image, ((0, -height % TILE), (0, -width % TILE)), mode="edge")
    runs = image.view(f"V{TILE * image.itemsize}")  # a tile's row is copied as one item
    tiles = runs.reshape(-1, TILE, runs.shape[1]).swapaxes(1, 2).copy()
    return tiles.view(image.dtype).reshape(-1, TILE_PIXELS)


def affordable_pixels(device: Device, with_depth: bool) -> float:
    tile_bytes = _TILE_BYTES + _DEPTH_TILE_BYTES * with_depth + SAMPLER_TILE_BYTES
    return max(_IMAGES_SHARE * gpu_memory.free_bytes(device.place) / tile_bytes, 1) * TILE_PIXELS
