"""What a user chooses about an export."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TypeVar

from ..backend.core.errors import NerfLabError
from ..backend.core.settings.options import Settings, option

RIGS = {
    "hemisphere": "Evenly spread above the subject",
    "sphere": "Evenly spread all around the subject",
    "band": "Evenly spread between two elevations",
    "orbit": "One ring around the subject",
    "spiral": "A rising path around the subject",
    "grid": "Parallel cameras on a plane, facing the way the scene's camera does",
    "interior": "In the free space of a room, looking around",
    "animation": "Every Nth frame of the scene's animated camera",
    "cameras": "The scene's own camera objects, all as training views",
    "file": "The poses of an existing transforms file",
    "auto": "Hemisphere, around, front or viewpoint, by what the scene's camera sees",
    "front": "Around a subject, on the open side of its backdrop, and near the scene's camera",
    "viewpoint": "Near the scene's camera, and throughout the space that it stands in",
    "around": "Evenly spread above the subject, and close on it from near the scene's camera",
}
# The rigs that circle the subject, with their lowest and highest elevation in degrees.
ELEVATIONS_DEG = {
    "hemisphere": (5.0, 90.0),
    "sphere": (-90.0, 90.0),
    "band": (10.0, 60.0),
    "orbit": (30.0, 30.0),
    "spiral": (5.0, 70.0),
    "around": (5.0, 90.0),
}
# Cycles' backends and their titles, in the order in which they are tried.
GPU_BACKENDS = {
    "optix": "OptiX",
    "cuda": "CUDA",
    "hip": "HIP",
    "metal": "Metal",
    "oneapi": "oneAPI",
}
MAX_VIEWS = 10_000
MIN_SIDE_PX, MAX_SIDE_PX = 4, 8192
MAX_AUTOMATIC_SAMPLES, MAX_DENOISED_SAMPLES = 64, 16
DEFAULT_SIDE_PX = 400
NERF_SYNTHETIC_SIDE_PX = 800


MAX_SHARDS = 100_000
View = TypeVar("View")


@dataclass(frozen=True)
class ExportSettings(Settings):
    rig: str = option("auto", "Where the cameras go", choices=RIGS)
    train_views: int = option(100, "Number of training views", low=1, high=MAX_VIEWS)
    val_views: int = option(5, "Number of validation views", low=0, high=MAX_VIEWS)
    test_views: int = option(10, "Number of test views", low=0, high=MAX_VIEWS)
    resolution: tuple[int, int] | None = option(
        None,
        f"Width and height in pixels; automatic is {DEFAULT_SIDE_PX} square, or the size that "
        "the scene's or the file's own cameras have",
        int,
        count=2,
        low=MIN_SIDE_PX,
        high=MAX_SIDE_PX,
    )
    samples: int | None = option(
        None,
        f"Render samples per pixel; automatic is the scene's, at most {MAX_AUTOMATIC_SAMPLES}",
        int,
        low=1,
        high=65_536,
    )
    subject: str = option(
        "scene",
        "What the cameras frame",
        choices={
            "scene": "Everything that renders, apart from a huge floor or wall",
            "selection": "The selected objects and their children",
            "collection": "The objects of one collection",
        },
    )
    collection: str = option("", "Name of the collection, when that is the subject")
    isolate: bool = option(False, "Show the subject alone; the rest still lights and shades it")
    elevation_deg: tuple[float, float] | None = option(
        None, "Lowest and highest elevation of the cameras", float, count=2, low=-90, high=90
    )
    fov_deg: float | None = option(
        None, "Field of view across the image's longer side", float, low=1, high=160
    )
    distance: float | None = option(
        None, "From the subject's centre to the cameras, in scene units", float, low=1e-5, high=1e7
    )
    frame_step: int = option(1, "The animation rig takes every Nth frame", low=1, high=100_000)
    poses: str = option("", "For the file rig: a transforms file, or a dataset folder")
    engine: str = option(
        "cycles",
        "The renderer",
        choices={
            "cycles": "Consistent between views, and quick without a GPU",
            "eevee": "Needs a GPU to be quick; its screen-space effects differ between views",
        },
    )
    device: str = option(
        "auto",
        "What Cycles renders on",
        choices={
            "auto": "The devices chosen in Blender's preferences, or the CPU if they cannot render",
            "cpu": "The CPU",
            "gpu": "A GPU, even if the preferences choose none; stop if there is none",
            **{name: f"A GPU through {title}" for name, title in GPU_BACKENDS.items()},
        },
    )
    sampling: str = option(
        "auto",
        "How many samples the training views get, unless samples is given",
        choices={
            "auto": "Quick in Make a NeRF; otherwise clean",
            "clean": "Enough for any use",
            "quick": "Enough for a field trained here, which averages the noise of many views",
        },
    )
    denoise: bool | None = option(None, "Denoise Cycles' images; automatic is the scene's", bool)
    denoiser: str = option(
        "auto",
        "How carefully to denoise",
        choices={
            "auto": "As in the scene if denoise is given, and otherwise quick",
            "quick": "A fraction of a second for each view",
            "scene": "With the scene's quality and prefilter",
        },
    )
    holdouts: bool = option(False, "Let holdouts and shadow catchers hide what is behind them")
    background: str = option(
        "auto",
        "What is behind the subject",
        choices={
            "transparent": "Nothing",
            "world": "The scene's world",
            "auto": "With the front and viewpoint rigs, as in the scene; otherwise nothing",
        },
    )
    view_transform: str = option(
        "exposed",
        "How light becomes PNG colour",
        choices={
            "standard": "Plain sRGB, at an exposure of 0",
            "scene": "Bake the scene's own, such as AgX",
            "exposed": "Plain sRGB, at the scene's exposure",
        },
    )
    exposure: float | None = option(
        None, "Of the PNGs, in stops; automatic is the view transform's", float, low=-32, high=32
    )
    hdr: bool = option(True, "Also write linear HDR colour, from which a field learns highlights")
    time: bool = option(False, "Let the scene's animation play, and give each view a time")
    preset: str = option(
        "none",
        "Match a well-known dataset",
        choices={
            "none": "The scene's own units and origin",
            "nerf-synthetic": "800 pixels square, with the subject alone in a box of 1.5",
        },
    )
    allow_missing: bool = option(False, "Render even though textures or libraries are missing")
    seed: int = option(0, "Seed of the camera placement and the noise", low=0, high=2**31 - 1)
    resume: bool = option(False, "Finish the folder's interrupted export, with its own settings")
    shard: str = option(
        "", "I/N: render every Nth view, as one of N jobs. I runs from 0 to N-1, or from 1 to N"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shard:
            Shard.parse(self.shard)
        if self.elevation_deg and self.elevation_deg[0] > self.elevation_deg[1]:
            raise NerfLabError(f"elevation_deg is {self.elevation_deg}; give the lowest first.")
        if (self.rig == "file") != bool(self.poses):
            raise NerfLabError("The file rig and poses, a transforms file, go together. Set both.")
        if (self.subject == "collection") != bool(self.collection):
            raise NerfLabError(
                "To frame a collection, set subject to collection and collection to its name."
            )
        if self.normalised and (
            self.rig not in ("auto", *ELEVATIONS_DEG) or self.distance or self.fov_deg
        ):
            raise NerfLabError(
                "The nerf-synthetic preset sets distance and fov_deg itself, and needs one of "
                f"these rigs: {', '.join(ELEVATIONS_DEG)}."
            )

    @property
    def joins(self) -> bool:
        """Whether the folder may already hold views of the same export."""
        return self.resume or bool(self.shard)

    @property
    def placed(self) -> bool:
        """Whether the rig chooses the cameras, rather than the scene or a file."""
        return self.rig not in ("cameras", "animation", "file")

    @property
    def follows_camera(self) -> bool:
        return self.rig in ("front", "viewpoint")

    @property
    def normalised(self) -> bool:
        return self.preset == "nerf-synthetic"

    @property
    def subject_alone(self) -> bool:
        return self.isolate or self.normalised

    @property
    def image_size(self) -> tuple[int, int]:
        """For cameras that have no size of their own."""
        side = NERF_SYNTHETIC_SIDE_PX if self.normalised else DEFAULT_SIDE_PX
        return self.resolution or (side, side)

    @property
    def view_counts(self) -> dict[str, int]:
        return {"train": self.train_views, "val": self.val_views, "test": self.test_views}


@dataclass(frozen=True)
class Shard:
    """The default is the whole export."""

    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Shard:
        """N/N is 0/N, so that counting from 0 and counting from 1 both cover every view."""
        typed = re.fullmatch(r"\s*(\d{1,9})\s*(?:/|of)\s*(\d{1,9})\s*", text)
        if not typed or not 1 <= int(typed[2]) <= MAX_SHARDS:
            raise NerfLabError(
                f"shard is {text!r}; give I/N, such as 0/4, with N from 1 to {MAX_SHARDS:,} and I "
                "from 0 to N-1, or from 1 to N."
            )
        index, count = map(int, typed.groups())
        if index > count:
            raise NerfLabError(
                f"shard is {text!r}; of {count} shards, I runs from 0 to {count - 1}, or from 1 "
                f"to {count}."
            )
        return cls(index % count, count)

    def share(self, views: list[View]) -> list[View]:
        """Every Nth view, since neighbours take about as long to render."""
        return views[self.index :: self.count]
