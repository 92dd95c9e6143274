"""The memory that the warping kernels share.

Inverse depth is 1 / planar depth: it is linear across the image of a plane, and 0 is infinitely
far. A source's is stored negated beside a depth edge. Positions are in scene units, from a point
among the cameras, so that float32 is enough wherever the scene is.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ....compute.cameras import CAMERA_COLUMNS
from ....compute.jit import Array

# A camera's column after the usual ones: the error of its depth, as a multiple of exported depth's.
SLACK, COLUMNS = CAMERA_COLUMNS, CAMERA_COLUMNS + 1
# Columns of a chosen view: its weight in the frame as a whole; the factor on its per-pixel
# weights; and how nearly it stands where the target does, which makes depth irrelevant.
WEIGHT, FADE, TRUST = range(3)

BORDER = 2  # pixels repeated around a colour image, so that sampling needs no tests
SPLAT = 128  # in a map of spans: this pixel also makes a square of its own


class Chosen(NamedTuple):
    """The source views of one frame."""

    cameras: Array  # (views, COLUMNS)
    weights: Array  # (views, 3)
    slots: Array  # (views,) int32: each one's row in the two arrays below
    colours: Array  # (slots, pixels * 4) uint8: sRGB with straight alpha, and a BORDER
    inverse_depth: Array  # (slots, pixels)


class Canvas(NamedTuple):
    rgba: Array  # (H, W, 4): straight alpha, or premultiplied while the pixel is partly unseen
    depth: Array  # (H, W)
    unseen: Array  # (H, W): the share of each pixel that no view sees


class Blend(NamedTuple):
    by_pixel: bool  # weigh each view by its own ray to the point, not by its WEIGHT
    clear: bool  # the sources have a transparent background
    backdrop: Any  # float32: how much shows of what the sources have at infinity
