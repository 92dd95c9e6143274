"""Greedy choice of the next views, from a model's uncertainty and its training views' coverage.

A *site* is a point of the model's surface, as one candidate camera sees it. Its expected error is
its difficulty over its coverage. No image is read: only the model and the training cameras count.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter, uniform_filter

from ..core.camera import Camera, Floats
from ..core.errors import NerfLabError
from ..core.method import Frame, Method
from ..core.monitor import SILENT, Monitor
from ..core.readers import read_dataset
from ..core.run import Run
from ..evaluation.metrics import on_white
from ..methods import open_method
from .candidates import candidate_cameras

_PROBE_SIDE_PX = 64
_LEAST_CANDIDATES, _CANDIDATES_PER_VIEW = 192, 4
_SITES = 20_000
_DEPTH_SLACK_PX = 1.0  # of a probe
_HELPFUL_ANGLE_RAD = 0.5  # a view this far round from a site's own counts for 1/e
_UNSEEN_COVERAGE = 0.05
_PLAIN_DIFFICULTY = 0.05  # of a surface with no contrast and no uncertainty; the mean is about 1
_MOST_DIFFICULTY = 6.0
_ERROR_FLOOR = 0.15  # what no further view removes: the images' noise and the model's limits


@dataclass(frozen=True)
class Sites:
    points: Floats  # (sites, 3)
    towards_camera: Floats  # (sites, 3), of length 1
    owners: NDArray[np.intp]  # (sites,): the candidate that sees each, in rising order
    difficulty: Floats  # (sites,)


def plan_next_views(
    run: str, count: int, device: str = "auto", monitor: Monitor = SILENT
) -> dict[str, Any]:
    """A worker's task. The cameras have the dataset's full size, whatever the run's."""
    opened = Run.open(Path(run))
    method = open_method(opened, device)
    cameras = [view.camera for view in read_dataset(opened.dataset).splits["train"]]
    rng = np.random.default_rng([opened.settings.get("seed", 0), len(cameras)])
    wanted = max(_LEAST_CANDIDATES, _CANDIDATES_PER_VIEW * count)
    candidates = candidate_cameras(cameras, wanted, rng)
    chosen = choose_views(method, cameras, candidates, count, rng, monitor)
    return {"cameras": [camera.to_json() for camera in chosen]}


def choose_views(
    method: Method,
    cameras: Sequence[Camera],
    candidates: Sequence[Camera],
    count: int,
    rng: np.random.Generator,
    monitor: Monitor = SILENT,
) -> list[Camera]:
    """Each choice most raises the mean PSNR that is expected over all the candidates."""

    def probe(camera: Camera, done: int) -> tuple[Camera, Frame]:
        monitor.raise_if_stopped()
        monitor.progress("Planning", done, len(candidates) + len(cameras))
        scale = _PROBE_SIDE_PX / max(camera.width, camera.height)
        small = camera.resized(*(math.ceil(n * scale) for n in (camera.width, camera.height)))
        return small, method.render(small, antialias=False)

    probes = [probe(camera, done) for done, camera in enumerate(candidates)]
    sites = _find_sites(probes, rng)
    gains = np.stack([_coverage(sites, *each) for each in probes])
    covered = np.full(len(sites.points), _UNSEEN_COVERAGE, np.float32)
    for done, camera in enumerate(cameras, start=len(candidates)):
        covered += _coverage(sites, *probe(camera, done))
    # What no view has seen may look plain in the model, and be anything in the scene.
    difficulty = np.maximum(sites.difficulty, _UNSEEN_COVERAGE / covered)
    _, starts, counts = np.unique(sites.owners, return_index=True, return_counts=True)
    chosen: list[int] = []
    for _ in range(count):
        monitor.raise_if_stopped()
        errors = np.add.reduceat(difficulty / (covered + gains), starts, axis=1)
        costs = np.log(errors / counts + _ERROR_FLOOR).sum(axis=1)
        costs[chosen] = np.inf
        chosen.append(int(costs.argmin()))
        covered += gains[chosen[-1]]
    return [candidates[index] for index in chosen]


def _find_sites(probes: Sequence[tuple[Camera, Frame]], rng: np.random.Generator) -> Sites:
    share = _SITES / max(sum(np.count_nonzero(frame.depth) for _, frame in probes), 1)
    parts = []
    for owner, (camera, frame) in enumerate(probes):
        assert frame.uncertainty is not None
        taken = (frame.depth > 0) & (rng.random(frame.depth.shape) < share)
        points = camera.unproject(camera.pixel_centres()[taken], frame.depth[taken])
        colour = on_white(frame.rgba)
        contrast = np.square(colour - uniform_filter(colour, (3, 3, 1))).sum(axis=2)[taken]
        uncertainty = frame.uncertainty[taken] / frame.depth[taken]
        owners = np.full(len(points), owner)
        parts.append((points, _towards(camera, points), owners, contrast, uncertainty))
    points, towards, owners, *signs = map(np.concatenate, zip(*parts, strict=True))
    if not len(points):
        raise NerfLabError("The model shows no surface to plan views of. Train it for longer.")
    relative = [np.minimum(each / (each.mean() or 1), _MOST_DIFFICULTY) for each in signs]
    difficulty = _PLAIN_DIFFICULTY + np.mean(relative, axis=0)
    return Sites(points, towards, owners, difficulty.astype(np.float32))


def _coverage(sites: Sites, camera: Camera, frame: Frame) -> Floats:
    """How much a view tells about each site: nothing if it is hidden, most from its own angle."""
    pixels, depth = camera.project(sites.points)
    size = camera.width, camera.height
    inside = (depth > 0) & ((pixels >= 0) & (pixels < size)).all(axis=1)
    x, y = np.where(inside[:, None], pixels, 0).astype(int).T
    farthest = maximum_filter(frame.depth, 2)[y, x]
    seen = inside & (depth <= farthest * (1 + _DEPTH_SLACK_PX / camera.fx))
    cosines = np.einsum("ni,ni->n", sites.towards_camera, _towards(camera, sites.points))
    return (seen * np.exp(-np.arccos(cosines.clip(-1, 1)) / _HELPFUL_ANGLE_RAD)).astype(np.float32)


def _towards(camera: Camera, points: Floats) -> Floats:
    offsets = camera.position - points
    return offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
