"""A dataset as the rest of the product sees it, whatever format it was read from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # numpy would slow down enabling the add-on
    from .camera import Camera

SPLITS = ("train", "val", "test")
HOLD_OUT_EVERY = 8
DATASET_FORMAT = 1  # of NeRF Lab's own exports
TRAIN_FILE = "transforms_train.json"  # an export writes it last


@dataclass(frozen=True)
class View:
    name: str  # a file stem, unique within its split
    camera: Camera
    image_path: Path
    depth_path: Path | None = None
    depth_scale: float = 1.0  # stored value to scene units
    mask_path: Path | None = None
    time: float | None = None
    hdr_path: Path | None = None  # linear light, of which the image is a clipped copy
    hdr_gain: float = 1.0  # that light to the image's: 2 to the power of its exposure
    orientation: int = 1  # the EXIF turn that the view's files need to match the camera
    mask_hint: str = ""  # "ignore" if the format says that its masks mark pixels to leave out
    mask_is_inverted: bool = False  # white marks what to leave out


@dataclass(frozen=True)
class Dataset:
    path: Path
    splits: dict[str, list[View]]  # only splits that have views
    warnings: list[str] = field(default_factory=list)

    def interpreted(self, reading: Mapping[str, Any]) -> Dataset:
        """`reading` is what training found out about the images, as fields of every view."""
        splits = {name: [replace(v, **reading) for v in each] for name, each in self.splits.items()}
        return replace(self, splits=splits)

    def downscaled(self, factor: int) -> Dataset:
        """Images are loaded at their camera's size."""
        scale = Fraction(1, factor)  # exact, since a float could round a size the other way
        splits = {
            name: [replace(view, camera=view.camera.scaled(scale)) for view in views]
            for name, views in self.splits.items()
        }
        return replace(self, splits=splits)
