"""SIFT features, and their matches between two views."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..core.camera import Camera, Floats
from ..imaging.images import Bytes
from .epipolar import (
    epipolar_error_px,
    epipolar_error_rad,
    essential_matrix,
    fundamental_matrix,
    ideal_pixels,
    ray_directions,
    world_to_camera,
)

Indices = NDArray[np.intp]

TOLERANCE_GRAINS = 1.5  # how far a true match may be from where it belongs
_MOST_ENLARGEMENT = 2.0
_MARGIN = 0.03  # around the subject, as a share of the image
_LEAST_CONTRAST = 0.01
_NO_MASK: Any = None
_CLEARANCE = np.ones((13, 13), np.uint8)
_DESCRIPTOR_LENGTH = 128
_TWIN_DISTANCE = 170  # between descriptors, whose norm is 512
_TWIN_CANDIDATES, _SAME_PLACE_GRAINS = 4, 3
_DISTINCT_RATIO = 0.8
_FEWEST_TO_FIT = 20  # any seven matches fit some fundamental matrix, and a few more by chance
_PLAUSIBLE_RAD = np.radians(2)
_RANSAC_ROUNDS, _RANSAC_SAMPLE = 200, 8


@dataclass(frozen=True)
class Effort:
    working_pixels: int
    most_features: int


QUICK = Effort(320 * 320, 500)
EXACT = Effort(480 * 480, 1500)  # takes three times as long, and places cameras three times as well


@dataclass(frozen=True)
class Features:
    pixels: Floats  # (spots, 2), ideal
    spots: Indices  # of each descriptor; SIFT describes some spots in several orientations
    descriptors: Bytes
    grain_px: float  # the size of the pixels that they were found in


@dataclass(frozen=True)
class Matches:
    spots: Indices  # (matches, 2): in the first view and in the second
    errors_px: Floats  # from the epipolar lines of the given poses
    coherent: bool  # whether the images alone vouch for them, whatever the poses


def find_features(
    camera: Camera, rgba: Bytes, effort: Effort = QUICK, ignored: NDArray[np.bool_] | None = None
) -> Features:
    """At a fixed cost: the subject is cut out and brought to one working size.

    None is on or beside an `ignored` pixel: a frame's edge would match itself in every view.
    """
    image = Image.fromarray(rgba)
    corners = np.reshape(image.getbbox() or (0, 0, *image.size), (2, 2))
    margin = round(_MARGIN * max(image.size))
    low, high = np.clip(corners + margin * np.array([[-1], [1]]), 0, image.size)
    scale = min(np.sqrt(effort.working_pixels / np.prod(high - low)), _MOST_ENLARGEMENT)
    size = np.ceil((high - low) * scale).astype(int)
    grey = Image.new("L", image.size, "grey")
    grey.paste(image.convert("L"), mask=image)
    if ignored is not None and 0 < ignored.mean() < 1:
        # SIFT keeps the strongest before it applies a mask, and a hard edge would use them up.
        grey.paste(int(np.asarray(grey)[~ignored].mean()), mask=Image.fromarray(ignored))
    small = grey.resize(tuple(size), Image.Resampling.BICUBIC, box=(*low, *high))
    sift = cv2.SIFT.create(
        effort.most_features, contrastThreshold=_LEAST_CONTRAST, enable_precise_upscale=True
    )
    allowed = _NO_MASK
    if ignored is not None and ignored.any():
        hidden = Image.fromarray(ignored).resize(tuple(size), box=(*low, *high))
        allowed = cv2.erode((~np.asarray(hidden)).astype(np.uint8), _CLEARANCE)
    keypoints, descriptors = sift.detectAndCompute(np.asarray(small), allowed)
    found = np.reshape([keypoint.pt for keypoint in keypoints], (-1, 2))
    descriptors = np.reshape(descriptors if keypoints else [], (-1, _DESCRIPTOR_LENGTH))
    kept = ~_repeated(found, descriptors)
    distinct, spots = np.unique(found[kept], axis=0, return_inverse=True)
    return Features(
        ideal_pixels(camera, low + (distinct + 0.5) * (high - low) / size),
        spots.ravel(),
        descriptors[kept].astype(np.uint8),
        grain_px=max(1 / float(scale), 1.0),
    )


def _repeated(places: Floats, descriptors: NDArray[Any]) -> NDArray[np.bool_]:
    """Features with a twin elsewhere in the image. Tiles match each other, and coherently so."""
    if len(places) < _TWIN_CANDIDATES:
        return np.zeros(len(places), bool)
    distances, nearest = _nearest(descriptors, descriptors, _TWIN_CANDIDATES)
    apart = np.abs(places[nearest] - places[:, None]).max(-1) > _SAME_PLACE_GRAINS
    return np.any(apart & (distances < _TWIN_DISTANCE), axis=1)


def _nearest(wanted: NDArray[Any], offered: NDArray[Any], count: int) -> tuple[Any, Any]:
    """The distances and numbers of each descriptor's nearest others."""
    wanted, offered = wanted.astype(np.float32), offered.astype(np.float32)
    return cv2.batchDistance(wanted, offered, cv2.CV_32F, normType=cv2.NORM_L2, K=count)


def match_features(cameras: tuple[Camera, Camera], first: Features, second: Features) -> Matches:
    """Those that fit some epipolar geometry or, if too few to tell, roughly the given one."""
    spots = _distinct_matches(first, second)
    pixels = first.pixels[spots[:, 0]], second.pixels[spots[:, 1]]
    rays = None
    if any(camera.is_angular for camera in cameras):
        rays = [
            ray_directions(camera, own) @ world_to_camera(camera).T
            for camera, own in zip(cameras, pixels, strict=True)
        ]
        errors = cameras[0].fx * epipolar_error_rad(essential_matrix(*cameras), *rays)
    else:
        errors = epipolar_error_px(fundamental_matrix(*cameras), *pixels)
    if len(spots) >= _FEWEST_TO_FIT:
        tolerance = TOLERANCE_GRAINS * max(first.grain_px, second.grain_px)
        with suppress(cv2.error):  # how it answers some degenerate sets of points
            if rays:
                inliers = _coherent_rays(rays[0], rays[1], tolerance / cameras[0].fx)
            else:
                inliers = cv2.findFundamentalMat(*pixels, cv2.USAC_DEFAULT, tolerance, 0.99, 200)[1]
            if np.count_nonzero(inliers) >= _FEWEST_TO_FIT:
                kept = inliers.ravel() > 0
                return Matches(spots[kept], errors[kept], coherent=True)
    kept = errors < _PLAUSIBLE_RAD * cameras[0].fx
    return Matches(spots[kept], errors[kept], coherent=False)


def _coherent_rays(first: Floats, second: Floats, tolerance_rad: float) -> NDArray[Any]:
    """RANSAC on the eight-point algorithm. OpenCV's takes only what lies on one image plane."""
    equations = (second[:, :, None] * first[:, None]).reshape(-1, 9)

    def inliers(rows: Floats) -> NDArray[np.bool_]:
        solutions = np.linalg.eigh(rows.swapaxes(1, 2) @ rows)[1][..., 0].reshape(-1, 3, 3)
        fits = epipolar_error_rad(solutions, first, second) < tolerance_rad
        return np.asarray(fits[fits.sum(axis=1).argmax()])

    drawn = np.random.default_rng(0).integers(len(first), size=(_RANSAC_ROUNDS, _RANSAC_SAMPLE))
    return inliers(equations[None, inliers(equations[drawn])])


def _distinct_matches(first: Features, second: Features) -> Indices:
    """By Lowe's ratio test, with no spot matched to two."""
    if min(len(first.spots), len(second.spots)) < 2:
        return np.zeros((0, 2), np.intp)
    distances, nearest = _nearest(first.descriptors, second.descriptors, 2)
    distinct = distances[:, 0] < _DISTINCT_RATIO * distances[:, 1]
    pairs = np.unique(np.column_stack([first.spots, second.spots[nearest[:, 0]]])[distinct], axis=0)
    return pairs[np.all([np.bincount(side)[side] == 1 for side in pairs.T], axis=0)]
