"""PNG and EXR files, through the OpenImageIO that comes with Blender."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import bpy
import numpy as np
from numpy.typing import NDArray

from ...backend.core.errors import NerfLabError
from ...backend.core.files.atomic import replacing

bpy.utils.expose_bundled_modules()
import OpenImageIO as oiio  # noqa: E402 (the bpy module hides it until asked)

_PNG_END = b"IEND\xaeB`\x82"


def read_image(path: Path) -> tuple[NDArray[Any], Any]:
    """(H, W, C) as stored, and the file's description."""
    straight = oiio.ImageSpec()
    straight.attribute("oiio:UnassociatedAlpha", 1)
    file = oiio.ImageInput.open(str(path), straight)
    pixels = file.read_image(oiio.UNKNOWN) if file else None
    if pixels is None:
        raise NerfLabError(f"Cannot read {path}. Delete it, and export with resume.")
    spec = oiio.ImageSpec(file.spec())
    file.close()
    return pixels, spec


def is_whole(path: Path) -> bool:
    """Whether a PNG or EXR file is there up to its very end."""
    if not path.is_file():
        return False
    if path.suffix == ".png":
        with path.open("rb") as png:
            png.seek(max(path.stat().st_size - len(_PNG_END), 0))
            return png.read() == _PNG_END
    file = oiio.ImageInput.open(str(path))
    oiio.geterror()  # or it prints the reason on exit
    return bool(file) and file.read_scanline(file.spec().height - 1, 0) is not None


def write_image(path: Path, pixels: NDArray[Any], channels: str) -> None:
    height, width, count = pixels.shape
    kind = {"float32": "float", "float16": "half"}.get(pixels.dtype.name, pixels.dtype.name)
    spec = oiio.ImageSpec(width, height, count, kind)
    spec.channelnames = tuple(channels)
    spec.attribute("oiio:UnassociatedAlpha", int(path.suffix == ".png" and "A" in channels))
    spec.attribute("compression", "zip:1")
    spec.attribute("png:compressionLevel", 2)
    spec.attribute("DateTime", "")  # the same render gives the same bytes
    with replacing(path) as scratch:
        file = oiio.ImageOutput.create(str(scratch))
        pixels = np.ascontiguousarray(pixels)
        written = file.open(str(scratch), spec) and file.write_image(pixels) and file.close()
        # OpenImageIO does not notice when the disk refuses a file's last bytes.
        if not (written and is_whole(scratch)):
            raise OSError("it was refused or cut short")
