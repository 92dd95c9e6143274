"""A quick score and picture of a field while it trains."""

from __future__ import annotations

import math

import numpy as np

from ..core.camera import Floats
from ..core.dataset import Dataset
from ..core.method import Method
from ..evaluation.metrics import on_white, psnr
from ..images import load_rgba8

_VIEWS = 2
_LONGEST_SIDE_PX, _LONGEST_SIDE_PX_IF_SLOW = 270, 64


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
