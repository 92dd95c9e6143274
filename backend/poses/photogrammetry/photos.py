"""A photo as structure from motion takes it: small and grey, with what its EXIF tells."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from ...core.camera import Floats
from ...core.readers.image_headers import Size
from ...core.readers.orientation import STORED_UP
from ...imaging.images import read_rgba8

WORKING_SIDE_PX = 1000


@dataclass(frozen=True)
class Photo:
    path: Path
    size: Size
    working_copy: Path  # small and grey, and named by its place in the list
    lens: tuple[Any, ...]  # photos that agree in this share their intrinsics
    up: tuple[int, int, int]
    thumbnail: Floats


def prepare(path: Path, working_copy: Path) -> Photo:
    rgba = Image.fromarray(read_rgba8(path))
    grey = Image.new("L", rgba.size, "white")
    grey.paste(rgba.convert("L"), mask=rgba)
    grey.thumbnail((WORKING_SIDE_PX, WORKING_SIDE_PX), Image.Resampling.LANCZOS)
    grey.save(working_copy, compress_level=0)
    with Image.open(path) as original:
        exif, tag = original.getexif(), ExifTags.Base
        focal_mm = exif.get_ifd(ExifTags.IFD.Exif).get(tag.FocalLength)
    thumbnail = np.asarray(grey.resize((12, 12)), float).ravel()
    return Photo(
        path,
        rgba.size,
        working_copy,
        lens=(rgba.size, exif.get(tag.Model), str(focal_mm)),
        up=STORED_UP.get(exif.get(tag.Orientation, 1), STORED_UP[1]),  # pixels are read as stored
        thumbnail=(thumbnail - thumbnail.mean()) / (thumbnail.std() + 1),
    )
