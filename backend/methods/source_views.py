"""The training views that image-based methods draw on, read when they are asked for."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from ..compute.launch import Task
from ..core.camera import Camera, Floats
from ..core.dataset import View
from ..core.errors import NerfLabError
from ..core.method_table import Method
from ..core.spacing import some_of
from ..imaging.images import Bytes, load_depth, load_ignored, load_rgba8, to_bytes

_BOUNDS_VIEWS, _BOUNDS_SAMPLES_ACROSS, _BOUNDS_MARGIN = 8, 100, 0.05
_FIELD_DEPTH_PIXELS, _FIELD_DEPTHS_KEPT = 160_000, 128
_FIELD_SLACK = 3.0
_SMOOTH_DEPTH_CHANGE = 0.01


class Sources:
    """Keeps no decoded file: each method holds what it needs."""

    def __init__(self, views: Sequence[View], field: Callable[[], Method] | None) -> None:
        self.views, self.cameras = list(views), [view.camera for view in views]
        # Otherwise a field renders it on the device's threads, so none of those may ask.
        self.has_own_depth = all(view.depth_path for view in views)
        self._open_field = functools.cache(field) if field else None
        self._field_lock = threading.Lock()  # a field paints on one canvas
        self._field_depth = functools.lru_cache(_FIELD_DEPTHS_KEPT)(self._render_depth)

    def __len__(self) -> int:
        return len(self.views)

    @property
    def has_depth(self) -> bool:
        return self._open_field is not None or self.has_own_depth

    def require_depth(self, method: str) -> None:
        if not self.has_depth:
            bare = next(view for view in self.views if view.depth_path is None)
            raise NerfLabError(
                f"{method} needs depth, and {bare.image_path} has none. Export the dataset with "
                "depth, or train a run on it, whose depth is then used."
            )

    def rgba(self, index: int) -> Bytes:
        """(H, W, 4) sRGB with straight alpha, at the camera's size.

        A field that stands in for depth also fills in the pixels that are to be ignored.
        """
        view = self.views[index]
        rgba = load_rgba8(view)
        if self._open_field and not self.has_own_depth and (ignored := load_ignored(view)).any():
            with self._field_lock:
                frame = self._open_field().render(view.camera, antialias=False)
                rgba[ignored] = to_bytes(frame.rgba[ignored])
        return rgba

    def depth(self, index: int) -> Floats:
        """(H, W) planar z, 0 where nothing was hit: the dataset's, else the trained field's."""
        depth = load_depth(self.views[index])
        if depth is not None:
            return depth
        with self._field_lock:
            return _enlarged(self._field_depth(index), self.cameras[index])

    def depth_slack(self, index: int) -> float:
        """How many times less exact a view's depth is than exported depth."""
        if self.views[index].depth_path:
            return 1.0
        return _FIELD_SLACK / _field_depth_scale(self.cameras[index])

    def distance_from(self, camera: Camera) -> float:
        """To the middle of the scene: a depth to assume where none is known."""
        return float(np.linalg.norm(self.bounds.mean(axis=0) - camera.position)) or 1.0

    @functools.cached_property
    def bounds(self) -> Floats:
        """(2, 3): a box around what a few views see, or around the cameras if they see nothing."""
        if self._open_field and not self.has_own_depth:
            return self._open_field().bounds
        chosen = some_of(len(self), _BOUNDS_VIEWS)
        seen = [self._surface_points(index) for index in chosen if self.has_depth]
        points = np.concatenate([np.empty((0, 3)), *seen])
        if not len(points):
            points = np.array([camera.position for camera in self.cameras])
        low, high = points.min(0), points.max(0)
        margin = _BOUNDS_MARGIN * ((high - low).max() or 1.0)
        return np.array([low - margin, high + margin])

    def _render_depth(self, index: int) -> Floats:
        assert self._open_field, "require_depth comes first"
        camera = self.cameras[index]
        small = camera.scaled(_field_depth_scale(camera))
        return self._open_field().render(small, antialias=False).depth

    def _surface_points(self, index: int) -> Floats:
        camera = self.cameras[index]
        step = max(max(camera.width, camera.height) // _BOUNDS_SAMPLES_ACROSS, 1)
        depth = self.depth(index)[::step, ::step]
        camera = camera.strided(step)
        return camera.unproject(camera.pixel_centres()[depth > 0], depth[depth > 0])


def _field_depth_scale(camera: Camera) -> float:
    return min(math.sqrt(_FIELD_DEPTH_PIXELS / (camera.width * camera.height)), 1)


def _enlarged(depth: Floats, camera: Camera) -> Floats:
    """Interpolated on surfaces, but never across an edge."""
    blocky, smooth = (
        np.asarray(Image.fromarray(depth).resize((camera.width, camera.height), way))
        for way in (Image.Resampling.NEAREST, Image.Resampling.BILINEAR)
    )
    return np.where(np.abs(smooth - blocky) < _SMOOTH_DEPTH_CHANGE * blocky, smooth, blocky)


def in_turn(tasks: Sequence[Task]) -> None:
    for task in tasks:
        task()


class Slots:
    """The view that was used longest ago makes room."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.held: dict[int, int] = {}  # slots by view, in order of use

    def fill(
        self,
        views: Sequence[int],
        read: Callable[[int, int], None],
        run: Callable[[Sequence[Task]], None] = in_turn,
    ) -> list[int]:
        """The views' slots. `run` calls `read(view, slot)` for each that is not held yet."""
        held = self.held
        absent = [view for view in views if view not in held]
        for view in set(views).difference(absent):
            held[view] = held.pop(view)
        while len(held) + len(absent) > self.capacity:
            del held[next(iter(held))]

        def bring(view: int, slot: int) -> None:
            read(view, slot)
            held[view] = slot  # only now, so that a failed read leaves nothing half there

        free = sorted(set(range(self.capacity)).difference(held.values()))
        run([functools.partial(bring, *pair) for pair in zip(absent, free, strict=False)])
        return [held[view] for view in views]
