"""Saves the plots of `inspect`, over nothing but earlier ones."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from ..core.errors import NerfLabError
from ..core.files.atomic import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIGNATURE = "NeRF Lab camera plot"


def new_figure(path: Path, width_in: float, height_in: float) -> Figure:
    """Checks first that it can be saved at `path`."""
    if path.suffix.lower() != ".png":
        raise NerfLabError(f"The plot is a PNG image, so give {path} the suffix .png.")
    if path.exists():
        with Image.open(path) as existing:
            if existing.info.get("Software") != _SIGNATURE:
                raise NerfLabError(f"{path} exists and is not a camera plot. Choose another name.")
    from matplotlib.figure import Figure  # slow to import

    return Figure(figsize=(width_in, height_in), layout="constrained")


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=100, metadata={"Software": _SIGNATURE})
