"""A depth map as a mesh that is torn, not stretched, where one surface hides another."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backend.core.camera import Camera, Floats

_MOST_VERTICES_A_SIDE = 400
_STEEPEST_SLOPE = 4.0  # depth per unit across: about 76 degrees from facing the camera


def relief(camera: Camera, depth: Floats, rgba: Floats) -> tuple[Floats, NDArray[Any], Floats]:
    """Vertices (V, 3), quads (F, 4) facing the camera, and sRGB colours (V, 3). Rows top-down."""
    stride = -(-max(depth.shape) // _MOST_VERTICES_A_SIDE)
    pixels, depth, rgba = (a[::stride, ::stride] for a in (camera.pixel_centres(), depth, rgba))
    index = np.arange(depth.size).reshape(depth.shape)
    corners = [index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]]
    quads = np.stack(corners, -1).reshape(-1, 4)
    quad_depths = np.where(rgba[..., 3] >= 0.5, depth, 0).ravel()[quads]
    nearest = quad_depths.min(1)
    spacing = stride / min(camera.fx, camera.fy) * (1 if camera.orthographic else nearest)
    steepest = np.abs(quad_depths - np.roll(quad_depths, 1, axis=1)).max(1)
    quads = quads[(nearest > 0) & (steepest <= _STEEPEST_SLOPE * spacing)]
    used = np.zeros(depth.size, bool)
    used[quads] = True
    vertices = camera.unproject(pixels.reshape(-1, 2)[used], depth.ravel()[used])
    return vertices, (used.cumsum() - 1)[quads], rgba.reshape(-1, 4)[used, :3]
