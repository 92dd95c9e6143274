"""Compiles every kernel, or loads it from the cache, by training and rendering a tiny ball."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..core.camera import Camera, look_at
from ..core.errors import NerfLabError
from ..core.method import Frame
from ..core.monitor import SILENT, Monitor
from ..core.train_settings import TrainSettings
from ..kernels.launch import Device
from ..kernels.layout import TILE_PIXELS
from .budget import Budget
from .checkpoint import load_field
from .devices import choose_device
from .photos import Photos, tile_places
from .recipe import Recipe
from .recorder import Start
from .trainer import Trainer


def warm_up(device: str = "auto", monitor: Monitor = SILENT) -> dict[str, Any]:
    notes: list[str] = []

    class Listener(Monitor):
        def note(self, message: str) -> None:
            notes.append(message)

    chosen = choose_device(device, Listener())
    compile_kernels(chosen, monitor)
    return {"device": chosen.name, "notes": notes}


def prepare_fast(
    device: Device,
    photos: Photos,
    settings: TrainSettings,
    checkpoint: Path | None,
    may_grow: bool,
    monitor: Monitor,
) -> Start:
    """Everything that comes before the budget starts."""
    resumed = load_field(checkpoint, device) if checkpoint else None
    before, now = len(resumed.corrections) if resumed else 0, len(photos.cameras)
    if resumed and (before > now or (before < now and not may_grow)):
        raise NerfLabError(
            f"{checkpoint} was trained on {before} views, but its dataset now has {now}. "
            "Train a new run."
        )
    photos = photos.pinned(resumed.pins) if resumed else photos
    compile_kernels(device, monitor, settings.refine_poses and any(photos.are_free))
    return lambda budget, seed: Trainer(
        device, photos, budget, seed, resumed, settings.refine_poses
    )


def compile_kernels(device: Device, monitor: Monitor = SILENT, refine_poses: bool = False) -> Frame:
    """Returns a view of the ball."""

    def reached(done: int) -> None:
        monitor.raise_if_stopped()
        monitor.progress("Compiling", done, 4)

    reached(0)
    photos = _ball_photos(device)
    trainer = Trainer(
        device,
        photos,
        Budget(0, steps=2),
        seed=0,
        refine_poses=refine_poses,
        recipe=Recipe(batch=64),
    )
    reached(1)
    for _ in trainer.steps():
        reached(2)
    frame = trainer.field.render(photos.cameras[0])
    reached(3)
    trainer.field.grid.resampled(trainer.field.grid.active, zoom=1.25)
    reached(4)
    return frame


def _ball_photos(device: Device) -> Photos:
    cameras = [Camera(12, 12, 16.0, 16.0, 6.0, 6.0, look_at(p, np.zeros(3))) for p in np.eye(3)]
    places = torch.from_numpy(np.concatenate([tile_places(c, i) for i, c in enumerate(cameras)]))
    covered = (places[:, 1:] == 4).all(dim=1)
    colours = (covered.byte() * 255)[:, None, None].repeat(1, TILE_PIXELS, 4)
    arrays = places, colours, torch.zeros(0, TILE_PIXELS), covered
    return Photos(cameras, *arrays, list(covered.view(3, 3, 3))).moved_to(device)
