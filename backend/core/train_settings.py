"""What a user chooses about training."""

from __future__ import annotations

from dataclasses import dataclass

from .errors import NerfLabError
from .method import TRAINED_METHODS
from .options import Settings, option

QUALITY_SECONDS = {"draft": 15.0, "standard": 60.0, "best": 300.0}
DEVICES = {
    "auto": "An NVIDIA GPU if there is one that passes a quick check, else the CPU",
    "cpu": "The processor",
    "cuda": "An NVIDIA GPU",
}


@dataclass(frozen=True)
class TrainSettings(Settings):
    quality: str = option(
        "standard",
        "How long to train, unless seconds or steps are given",
        choices={name: f"{seconds:g} seconds" for name, seconds in QUALITY_SECONDS.items()},
    )
    seconds: float | None = option(
        None, "Time for initialisation and optimisation", float, low=0.1, high=1e6
    )
    steps: int | None = option(
        None, "Train for this many steps instead of a time; repeatable", int, low=1, high=1e9
    )
    method: str = option("fast", "The kind of field", choices=TRAINED_METHODS)
    device: str = option("auto", "Where to compute", choices=DEVICES)
    depth: bool = option(True, "Let the dataset's depth maps guide training")
    refine_poses: bool = option(False, "Correct small errors in the training cameras' poses")
    downscale: int | None = option(
        None,
        "Train and score on images this many times smaller (automatic: large JPEG photos only)",
        int,
        low=1,
        high=64,
    )
    seed: int = option(0, "Seed of the random choices", low=0, high=2**31 - 1)
    resume: bool = option(False, "Train the run's model further")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seconds is not None and self.steps is not None:
            raise NerfLabError("Give seconds or steps, not both.")

    @property
    def budget_seconds(self) -> float:
        return self.seconds or QUALITY_SECONDS[self.quality]
