"""Improve: plans views where a run is weakest, renders them, and trains on.

The command and the button take the same steps. The command does each at once, and the button hands
each to a worker.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from .backend.core.camera import Camera
from .backend.core.jobs.tasks import Task
from .backend.core.run import Run
from .backend.core.settings.train import TrainSettings
from .synthetic.requests import adding_request

Step = TypeVar("Step")


def improve_steps(
    run: Run,
    views: int,
    training: Mapping[str, Any],
    backend: Callable[..., Step],
    add_views: Callable[[Path, Sequence[Camera]], Step],
) -> Generator[Step, Any, tuple[dict[str, Any], dict[str, Any]]]:
    """Yields each step, and is sent its result. Returns the results of adding and of training.

    `training` holds the train settings that the user gave. `backend` takes a task and its keywords.
    """
    device = TrainSettings.resuming(run.settings, training).device
    added: dict[str, Any] = {"added": [], "lines": []}
    if views:
        adding_request(run.dataset, [])  # a dataset that cannot grow fails now, not after planning
        planned = yield backend(Task.PLAN_VIEWS, run=run.folder, count=views, device=device)
        added = yield add_views(run.dataset, [Camera.from_json(c) for c in planned["cameras"]])
    return added, (yield backend(Task.TRAIN_ON, run=run.folder, training=training))
