"""Keeps the monitor, the preview and the run folder up to date while a model learns."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np

from ..core.camera import Floats
from ..core.dataset import Dataset
from ..core.errors import InUseError
from ..core.method_table import Method
from ..core.monitor import Monitor
from ..core.run import PREVIEW_FILE, Run
from ..imaging.images import load_rgba8, write_png
from ..imaging.metrics import on_white, psnr
from .interface import Budget, Trainer
from .model_file import diverged

_REPORT_SECONDS = 0.2
_PREVIEW_SECONDS = 3.0
_PREVIEW_SHARE = 0.05  # of the time, at most
_FIRST_CHECKPOINT_SECONDS = 1.0
_CHECKPOINT_SECONDS = 22.0  # with a rebuild and the saving itself, still under 30
_COLLAPSE = 0.55  # of the saved model's PSNR; healthy training never falls this far


_VIEWS = 2
_LONGEST_SIDE_PX, _LONGEST_SIDE_PX_IF_SLOW = 270, 64


class Recorder:
    def __init__(
        self, run: Run, trainer: Trainer, budget: Budget, validation: Validation, monitor: Monitor
    ) -> None:
        self._run, self._trainer, self._budget = run, trainer, budget
        self._validation, self._monitor = validation, monitor
        self._earlier_steps = run.statistics.get("total_steps", 0) - budget.steps
        self._earlier_seconds = run.curve[-1]["seconds"] - budget.skipped if run.curve else 0.0
        self._next_report = 0.0
        self._next_preview = self._next_checkpoint = budget.skipped + _FIRST_CHECKPOINT_SECONDS

    def report(self) -> None:
        now = self._budget.seconds
        if now >= min(self._next_preview, self._next_checkpoint):
            try:
                self._record(now, saves=now >= self._next_checkpoint)
            except InUseError as error:  # it may be free by the next checkpoint
                self._monitor.note(f"A checkpoint was skipped. {error}")
        elif now >= self._next_report:
            self._next_report = now + _REPORT_SECONDS
            self._show()

    def finish(self) -> None:
        self._record(self._budget.seconds, saves=True)

    def _record(self, now: float, saves: bool) -> None:
        run, budget = self._run, self._budget
        score, preview = self._validation.check(self._trainer.field)
        cost = budget.seconds - now
        self._next_preview = now + max(_PREVIEW_SECONDS, now / 200, cost / _PREVIEW_SHARE)
        seconds, step = self._earlier_seconds + now, self._earlier_steps + budget.steps
        run.curve.append({"seconds": seconds, "step": step, "psnr": score})
        if saves:
            self._next_checkpoint = now + _CHECKPOINT_SECONDS
            self._save(now, step, score)
        with suppress(InUseError):  # by a viewer, on Windows; the next preview may get through
            write_png(run.folder / PREVIEW_FILE, preview, patience_seconds=_REPORT_SECONDS)
        self._show(psnr=score, curve=run.curve, preview=str(run.folder / PREVIEW_FILE))

    def _show(self, **details: Any) -> None:
        share, total = min(self._budget.share, 1), self._budget.total
        self._monitor.progress("Training", share * total, total, **details)

    def _save(self, seconds: float, step: int, score: float) -> None:
        run, budget = self._run, self._budget
        if not score >= _COLLAPSE * run.statistics.get("psnr", 0):
            raise diverged(run.model_path)
        run.bounds = self._trainer.field.bounds.tolist()
        run.statistics |= self._trainer.save(run.model_path) | {
            "finished": budget.share >= 1,
            "training_seconds": seconds,
            "steps": budget.steps,
            "total_steps": step,
            "rays": budget.rays,
            "total_rays": budget.earlier_rays + budget.rays,
            "psnr": score,
            "psnr_split": self._validation.split,
        }
        run.save()


class Validation:
    """Every n-th pixel of a few validation views, or of training views if there are none."""

    def __init__(self, dataset: Dataset, renders_slowly: bool) -> None:
        longest_px = _LONGEST_SIDE_PX_IF_SLOW if renders_slowly else _LONGEST_SIDE_PX
        self.split = "val" if "val" in dataset.splits else "train"
        views = dataset.splits[self.split]
        self._cameras, self._truths = [], []
        for view in views[:: math.ceil(len(views) / _VIEWS)]:
            camera = view.camera
            stride = math.ceil(max(camera.width, camera.height) / longest_px)
            truth = on_white(load_rgba8(view)[::stride, ::stride])
            self._truths.append(truth)
            self._cameras.append(camera.strided(stride))

    def check(self, field: Method) -> tuple[float, Floats]:
        """The mean PSNR, and the first view's RGBA."""
        frames = [field.render(camera, antialias=False).rgba for camera in self._cameras]
        scores = [psnr(on_white(f), truth) for f, truth in zip(frames, self._truths, strict=True)]
        return float(np.mean(scores)), frames[0]
