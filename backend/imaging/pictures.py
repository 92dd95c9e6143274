"""Truth, result and error side by side, with labels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..core.camera import Floats
from .images import Bytes, to_bytes

FULL_ERROR = 0.25  # one fixed scale, so that pictures of different views and runs compare
HEAT_STOPS = np.array([(8, 6, 24), (92, 22, 112), (200, 60, 76), (250, 150, 24), (255, 250, 190)])
HEAT = np.stack(
    [np.interp(np.linspace(0, 4, 256), np.arange(5), channel) for channel in HEAT_STOPS.T], -1
).astype(np.uint8)
_MIN_PANEL_WIDTH = 300  # room for the labels
_OVERVIEW_WIDTH = 1500
_BAR_COLOUR, _TEXT_COLOUR = (36, 38, 44), (240, 240, 240)


# What white means in each kind of map: fixed, so that the maps of different reports compare.
FULL_SCALES = {"flip": 1.0, "depth_error": 0.05, "uncertainty": 0.05}


def side_by_side(truth: Floats, result: Floats, truth_label: str, result_label: str) -> Bytes:
    """`truth` and `result` are (H, W, 3). The error shown is the mean over the channels."""
    error = np.einsum("yxc->yx", np.abs(result - truth)) / (3 * FULL_ERROR)
    panels = np.hstack([to_bytes(truth), to_bytes(result), HEAT.take(to_bytes(error), axis=0)])
    if (zoom := -(-_MIN_PANEL_WIDTH // truth.shape[1])) > 1:
        panels = panels.repeat(zoom, axis=0).repeat(zoom, axis=1)
    labels = [truth_label, result_label, f"Error: black 0, yellow {FULL_ERROR:g} or more"]
    return np.vstack([_label_bar(labels, panels.shape[1]), panels])


def overview(title: str, pictures: Sequence[Bytes]) -> Bytes:
    """`pictures` at one width, one below the other."""
    width = min(_OVERVIEW_WIDTH, *(picture.shape[1] for picture in pictures))
    rows = [
        Image.fromarray(picture).resize((width, round(len(picture) * width / picture.shape[1])))
        for picture in pictures
    ]
    return np.vstack([_label_bar([title], width), *map(np.asarray, rows)])


def _label_bar(labels: Sequence[str], width: int) -> Bytes:
    size = max(13, width // 75)
    font = ImageFont.load_default(size)
    cells = []
    for label in labels:  # each in its own image, which cuts a long one off
        cell = Image.new("RGB", (width // len(labels), 2 * size), _BAR_COLOUR)
        ImageDraw.Draw(cell).text((size // 2, size // 3), label, _TEXT_COLOUR, font)
        cells.append(np.asarray(cell))
    return np.hstack(cells)
