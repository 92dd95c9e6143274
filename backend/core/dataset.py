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
CUT_OUT, IGNORE = "cut-out", "ignore"  # what a mask may mean
LEFT_OUT, WRONG_DEPTH = "left_out", "wrong_depth"  # keys of a reading that name training views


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
    # What training found out; see `Dataset.interpreted`.
    mask_meaning: str = CUT_OUT
    background: tuple[int, ...] | None = None  # the plain colour behind an object, as 8-bit sRGB
    background_tolerance: int = 0  # in levels
    blends_in: bool = False  # much of the object has that colour too
    clip_end: float | None = None  # a depth, in scene units, that means that nothing was hit
    has_stray_depth: bool = False  # there is depth where the image is transparent
    image_circle: float | None = None  # its radius in focal lengths; beyond it is no scene
    is_legacy: bool = False  # masks and depth are read as in 0.3.0


@dataclass(frozen=True)
class Dataset:
    path: Path
    splits: dict[str, list[View]]  # only splits that have views
    warnings: list[str] = field(default_factory=list)

    def interpreted(self, reading: Mapping[str, Any]) -> Dataset:
        """`reading` is what training found out about the images, as fields of every view.

        It also names the training views that were left out, and those whose depth was set aside.
        A run from 0.3.0 has an empty one.
        """
        shared: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in reading.items()
        }
        left_out, wrong_depth = shared.pop(LEFT_OUT, ()), shared.pop(WRONG_DEPTH, ())
        shared = shared if reading else {"is_legacy": True}
        splits = {name: [replace(v, **shared) for v in each] for name, each in self.splits.items()}
        if "train" in splits:
            splits["train"] = [
                replace(view, depth_path=None) if view.name in wrong_depth else view
                for view in splits["train"]
                if view.name not in left_out
            ]
        return replace(self, splits=splits)

    def downscaled(self, factor: int) -> Dataset:
        """Images are loaded at their camera's size."""
        scale = Fraction(1, factor)  # exact, since a float could round a size the other way
        splits = {
            name: [replace(view, camera=view.camera.scaled(scale)) for view in views]
            for name, views in self.splits.items()
        }
        return replace(self, splits=splits)
