"""The circle of a fisheye picture that does not fill its frame. The dark around it is no scene."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.camera import FISHEYE, Camera, Floats

_DARK_LEVEL = 24
_RINGS, _RIM_RINGS = 100, 2  # the rim is blurred and vignetted


def radii(camera: Camera) -> Floats:
    """(H, W): of each pixel, in focal lengths from the principal point."""
    x = (np.arange(camera.width, dtype=np.float32) + 0.5 - camera.cx) / camera.fx
    y = (np.arange(camera.height, dtype=np.float32) + 0.5 - camera.cy) / camera.fy
    return np.asarray(np.hypot(x, y[:, None]))


def find_image_circle(cameras: Sequence[Camera], images: Sequence[np.ndarray]) -> float | None:
    """Its radius, as `radii` has them, from the RGBA bytes of a few views, or None."""
    if not cameras or any(camera.projection != FISHEYE for camera in cameras):
        return None
    own = [radii(camera).ravel() for camera in cameras]
    width = float(max(each.max() for each in own)) / _RINGS
    shares = []  # of lit pixels, by view and ring
    for radius, rgba in zip(own, images, strict=True):
        is_lit = (rgba[..., :3].max(axis=2) > _DARK_LEVEL) & (rgba[..., 3] > 127)
        rings = (radius / width).astype(int).clip(max=_RINGS - 1)
        shares.append(
            np.bincount(rings, is_lit.ravel(), _RINGS) / np.bincount(rings, None, _RINGS).clip(1)
        )
    typical = np.median(shares, axis=0)
    # An object on a dark background fades out over many rings, and a circle ends at once.
    last = int(np.flatnonzero(np.r_[True, typical > 0.5])[-1]) - 1
    beyond = typical[last + 1 + 2 * _RIM_RINGS :]
    if last < _RINGS // 3 or not len(beyond) or beyond.max() > 0.05:
        return None
    is_always_there = np.min(shares, axis=0)[last - 2 * _RIM_RINGS] > 0.25
    return (last + 1 - _RIM_RINGS) * width if is_always_there else None
