"""How much of one view others show too, where their cameras say that they should.

Images are small and square, so cameras must be from `small_camera`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..core.camera import NO_DISTORTION, Camera, Floats
from ..core.dataset import View
from ..imaging.images import load_depth, load_rgba8

Pictures = Callable[[int], Floats]  # a view's number to its small colour or depth image

_DETAIL_PX, SIDE_PX = 40, 160
_PATCHES = 48
_PATCH = np.array([(x, y) for x in (-6, 0, 6) for y in (-6, 0, 6)])
_BASELINES_OVER_DEPTH = np.linspace(0.02, 1, 48) ** 1.5
_LEAST_CONTRAST = 0.02
_MATCH_ERROR = 0.25  # of a patch's own variance
_DEPTH_ERROR = 0.02


def small_camera(camera: Camera) -> Camera:
    """Without distortion, which folds points from far outside the image back into it."""
    return replace(camera, distortion=NO_DISTORTION).resized(SIDE_PX, SIDE_PX)


def project(camera: Camera, points: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Pixels, and which of them the camera sees."""
    with np.errstate(all="ignore"):
        pixels, depth = camera.project(points)
    return pixels, (depth > 0) & (np.abs(pixels - SIDE_PX / 2).max(-1) < SIDE_PX / 2)


def small_picture(view: View) -> Floats:
    """Blurred, premultiplied RGBA."""
    image = Image.fromarray(load_rgba8(view)).convert("RGBa")
    blurred = image.resize((_DETAIL_PX, _DETAIL_PX), Image.Resampling.BILINEAR, reducing_gap=2)
    smooth = blurred.resize((SIDE_PX, SIDE_PX), Image.Resampling.BILINEAR)
    return np.asarray(smooth, np.float32) / 255


def small_depth(view: View) -> Floats:
    depth = Image.fromarray(np.asarray(load_depth(view)))
    return np.asarray(depth.resize((SIDE_PX, SIDE_PX), Image.Resampling.NEAREST))


def depth_share(cameras: list[Camera], group: list[int], depths: Pictures) -> float:
    """The share of the first view's surface that lies where another view's depth map has it."""
    reference, *others = group
    depth, pixels = depths(reference)[::4, ::4], cameras[reference].pixel_centres()[::4, ::4]
    points = cameras[reference].unproject(pixels[depth > 0], depth[depth > 0])
    agreed = np.zeros(len(points), bool)
    for other in others:
        there, seen = project(cameras[other], points)
        column, row = there[seen].astype(int).T
        expected = cameras[other].project(points[seen])[1]
        agreed[seen] |= np.isclose(depths(other)[row, column], expected, rtol=_DEPTH_ERROR, atol=0)
    return float(agreed.sum() / max(len(points), 1))


def matched_share(cameras: list[Camera], group: list[int], pictures: Pictures) -> float:
    """The share of the first view's detailed patches that the others show too, at some depth."""
    reference, *others = group
    camera, margin = cameras[reference], _PATCH.max()
    rng = np.random.default_rng(reference)
    pixels = rng.integers(margin, SIDE_PX - margin, (8 * _PATCHES, 1, 2)) + _PATCH
    patches = _patches(pictures(reference), pixels)
    variance = np.square(patches).mean((-2, -1))
    chosen = np.argsort(variance)[-_PATCHES:]
    chosen = chosen[variance[chosen] > _LEAST_CONTRAST**2]
    baseline = max(float(np.linalg.norm(cameras[i].position - camera.position)) for i in others)
    depths = (baseline or 1.0) / _BASELINES_OVER_DEPTH
    points = camera.unproject(pixels[chosen] + 0.5, depths[:, None, None])
    errors = []
    for other in others:
        there, seen = project(cameras[other], points)
        found = _patches(pictures(other), np.where(seen[..., None], there, 0).astype(int))
        error = np.square(found - patches[chosen]).mean((-2, -1))
        errors.append(np.where(seen.all(-1), error, np.inf))
    matched = np.mean(errors, axis=0).min(0) < _MATCH_ERROR * variance[chosen]
    return float(matched.sum() / _PATCHES)


def _patches(picture: Floats, pixels: NDArray[np.int_]) -> Floats:
    """Less their means, since exposure varies."""
    colours = picture[pixels[..., 1], pixels[..., 0]]
    return colours - colours.mean(-2, keepdims=True)
