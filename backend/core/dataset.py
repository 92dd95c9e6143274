"""A dataset as the rest of the product sees it, whatever format it was read from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # numpy would slow down enabling the add-on
    from .camera import Camera

SPLITS = ("train", "val", "test")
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


@dataclass(frozen=True)
class Dataset:
    path: Path
    splits: dict[str, list[View]]  # only splits that have views
    warnings: list[str] = field(default_factory=list)

    def downscaled(self, factor: int) -> Dataset:
        """Images are loaded at their camera's size."""
        scale = Fraction(1, factor)  # exact, since a float could round a size the other way
        splits = {
            name: [replace(view, camera=view.camera.scaled(scale)) for view in views]
            for name, views in self.splits.items()
        }
        return replace(self, splits=splits)
