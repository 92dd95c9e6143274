"""The run folder: a trained model and the record of how it was made."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .dataset import HOLD_OUT_EVERY, Dataset
from .errors import NerfLabError
from .files.atomic import read_json, write_json
from .method_table import IMAGE_BASED_METHODS

RUN_FORMAT = 1
RECORD_FILE = "run.json"
MODEL_FILE = "model.safetensors"
SCORES_FILE = "scores.json"
PREVIEW_FILE = "preview.png"
POSES_FOLDER = "poses"  # of bare photos; inside the run, so that the photos are left alone


@dataclass
class Run:
    folder: Path
    dataset: Path
    settings: dict[str, Any]  # a TrainSettings
    image_size: tuple[int, int]  # width and height of the first training view
    bounds: list[list[float]] = field(default_factory=list)  # lowest and highest corner
    statistics: dict[str, Any] = field(default_factory=dict)
    curve: list[dict[str, float]] = field(default_factory=list)  # seconds, step, psnr
    checksums: list[str] = field(default_factory=list)  # of the training views

    @property
    def method(self) -> str:
        return str(self.settings["method"])

    @property
    def downscale(self) -> int:
        return int(self.settings.get("downscale") or 1)

    @property
    def model_path(self) -> Path:
        return self.folder / MODEL_FILE

    def scores_path(self, split: str) -> Path:
        """The rest of that split's comparison lies beside it."""
        return self.folder / "compare" / split / SCORES_FILE

    def read_dataset(self) -> Dataset:
        """At the size that the run was trained at."""
        from .readers import read_dataset  # numpy would slow down `--help` and the add-on

        if not self.dataset.exists():
            raise NerfLabError(f"The dataset of {self.folder} is gone. Restore {self.dataset}.")
        dataset = read_dataset(self.dataset, holdout=self.settings.get("holdout", HOLD_OUT_EVERY))
        return dataset.interpreted(self.statistics.get("reading", {})).downscaled(self.downscale)

    def check_method(self, name: str | None) -> None:
        if name not in (None, self.method, *IMAGE_BASED_METHODS):
            raise NerfLabError(
                f"The method {name!r} is not available. Choose {self.method}, which {self.folder} "
                f"was trained with, or one of {', '.join(IMAGE_BASED_METHODS)}."
            )

    def save(self) -> None:
        record = {**asdict(self), "dataset": str(self.dataset.resolve())}
        del record["folder"]
        # The relative path finds the dataset after both folders have moved together.
        if self.dataset.resolve().drive == self.folder.resolve().drive:
            relative = os.path.relpath(self.dataset.resolve(), self.folder.resolve())
            record["dataset_relative"] = Path(relative).as_posix()
        write_json(self.folder / RECORD_FILE, {"format": RUN_FORMAT, **record})

    @classmethod
    def open(cls, folder: Path) -> Run:
        path = folder / RECORD_FILE
        if not path.is_file():
            raise NerfLabError(f"{folder} is not a run: it has no {RECORD_FILE}. Train one first.")
        record = read_json(path)
        try:
            if record["format"] > RUN_FORMAT:
                raise NerfLabError(f"{path} is from a newer NeRF Lab. Upgrade to open it.")
            nearby = (folder / record.get("dataset_relative", record["dataset"])).resolve()
            width, height = record["image_size"]
            return cls(
                folder=folder,
                dataset=nearby if nearby.exists() else Path(record["dataset"]),
                settings={**record["settings"], "method": record["settings"]["method"]},
                image_size=(int(width), int(height)),
                bounds=record["bounds"],
                statistics=dict(record["statistics"]),
                curve=list(record["curve"]),
                checksums=list(record.get("checksums", [])),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise NerfLabError(f"{path} is damaged ({error!r}). Train the run again.") from error
