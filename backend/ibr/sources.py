"""The training views that image-based methods draw on, read when they are asked for."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence

import numpy as np

from ..core.camera import Floats
from ..core.dataset import View
from ..core.errors import NerfLabError
from ..core.method import Method
from ..images import Bytes, load_depth, load_rgba8

_BOUNDS_VIEWS, _BOUNDS_SAMPLES_ACROSS, _BOUNDS_MARGIN = 8, 100, 0.05


class Sources:
    """Keeps no pixels: each method holds what it needs, in its own form. Any thread may call."""

    def __init__(self, views: Sequence[View], field: Callable[[], Method] | None) -> None:
        self.views, self.cameras = list(views), [view.camera for view in views]
        self._open_field = functools.cache(field) if field else None
        self._field_lock = threading.Lock()  # a field paints on one canvas

    def __len__(self) -> int:
        return len(self.views)

    @property
    def has_depth(self) -> bool:
        return self._open_field is not None or all(view.depth_path for view in self.views)

    def require_depth(self, method: str) -> None:
        if not self.has_depth:
            bare = next(view for view in self.views if view.depth_path is None)
            raise NerfLabError(
                f"{method} needs depth, and {bare.image_path} has none. Export the dataset with "
                "depth, or train a run on it, whose depth is then used."
            )

    def rgba(self, index: int) -> Bytes:
        """(H, W, 4) sRGB with straight alpha, at the camera's size."""
        return load_rgba8(self.views[index])

    def depth(self, index: int) -> Floats:
        """(H, W) planar z, 0 where nothing was hit: the dataset's, else the trained field's."""
        depth = load_depth(self.views[index])
        if depth is not None:
            return depth
        assert self._open_field, "require_depth comes first"
        with self._field_lock:
            return self._open_field().render(self.cameras[index], antialias=False).depth

    @functools.cached_property
    def bounds(self) -> Floats:
        """(2, 3): a box around what a few views see, or around the cameras if they see nothing."""
        if self._open_field and not all(view.depth_path for view in self.views):
            return self._open_field().bounds
        chosen = np.unique(np.linspace(0, len(self) - 1, _BOUNDS_VIEWS).astype(int))
        seen = [self._surface_points(index) for index in chosen if self.has_depth]
        points = np.concatenate([np.empty((0, 3)), *seen])
        if not len(points):
            points = np.array([camera.position for camera in self.cameras])
        low, high = points.min(0), points.max(0)
        margin = _BOUNDS_MARGIN * ((high - low).max() or 1.0)
        return np.array([low - margin, high + margin])

    def _surface_points(self, index: int) -> Floats:
        camera = self.cameras[index]
        step = max(max(camera.width, camera.height) // _BOUNDS_SAMPLES_ACROSS, 1)
        depth = self.depth(index)[::step, ::step]
        rows, columns = np.nonzero(depth)
        return camera.unproject(np.stack([columns, rows], -1) * step + 0.5, depth[rows, columns])
