"""LLFF's poses_bounds.npy, which has a row for each image in name order, and no names."""

from __future__ import annotations

import math
import re
from pathlib import Path, PurePosixPath
from tokenize import TokenError

import numpy as np

from ..errors import NerfLabError
from .entries import Entry
from .files import files_in, subfolders
from .image_headers import image_size
from .lenses import Lens
from .limits import check_view_count
from .masks import is_mask_name

POSES_FILE = "poses_bounds.npy"


def read_entries(path: Path) -> list[Entry]:
    try:
        rows = np.lib.format.open_memmap(path, "r")  # refuses pickles, and reads nothing yet
        if rows.ndim != 2 or rows.shape[1] not in (15, 17) or rows.dtype.kind not in "fiu":
            raise ValueError(f"it holds {rows.dtype} in the shape {rows.shape}")
    except (ValueError, OSError, EOFError, SyntaxError, TypeError, TokenError) as error:
        raise NerfLabError(
            f"Cannot read {path} ({error}). It should have a row of 17 numbers for each image."
        ) from error
    check_view_count(len(rows), path)
    entries = []
    blocks = np.array(rows[:, :15], float).reshape(-1, 3, 5)
    for index, (block, image) in enumerate(zip(blocks, _images(path, len(rows)), strict=True)):
        down, right, back, position, (height, width, focal_px) = block.T
        source = f"{path}, row {index} ({image.name})"
        lens = Lens(({"w": float(width), "h": float(height), "fx": float(focal_px)},), source)
        matrix = np.column_stack([right, -down, back, position])
        entries.append(Entry(image, lens, matrix, source, apply_exif=False))  # it is COLMAP's work
    return entries


def photo_sets(project: Path) -> list[list[Path]]:
    """Those of `images` and of each smaller copy of it, in LLFF's order. The sharpest is first."""
    folders = [f for f in subfolders(project) if re.fullmatch(r"(?i)images(_\d+(x\d+)?)?", f.name)]
    sets = ([f for f in files_in(folder) if not is_mask_name(f.name)] for folder in folders)
    return sorted(filter(None, sets), key=lambda photos: -max(image_size(photos[0]) or [math.inf]))


def _images(path: Path, count: int) -> list[PurePosixPath]:
    sets = photo_sets(path.parent)
    if not sets:
        return [PurePosixPath(f"images/image{index:03d}.png") for index in range(count)]
    for photos in sets:
        if len(photos) == count:
            return [PurePosixPath(photo.parent.name, photo.name) for photo in photos]
    raise NerfLabError(
        f"{path} has {count} poses, but {sets[0][0].parent} has {len(sets[0])} images. They are "
        "paired by their order, so keep exactly the images that the poses were found for."
    )
