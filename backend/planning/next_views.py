"""Greedy choice of the next views, from a model's uncertainty and its training views' coverage.

A *site* is a point of the model's surface, as one candidate camera sees it. No image is read: only
the model and the training cameras count.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter, uniform_filter

from ..core.camera import Camera, Floats
from ..core.errors import NerfLabError
from ..core.method_table import Frame, Method
from ..core.monitor import SILENT, Monitor
from ..core.run import Run
from ..methods.registry import open_method
from .candidates import candidate_cameras

_PROBE_SIDE_PX = 64
_LEAST_CANDIDATES, _CANDIDATES_PER_VIEW = 320, 4
_SITES = 16_000
_FAR_SIZES = 8  # of the model's bounds
_DEPTH_SLACK_PX = 1.0  # of a probe
_CLOSE_ANGLE_RAD = 0.135  # a view this far round from a site's own is 1/e as close
_UNSEEN_ERROR = 2.0  # what no view has seen may look plain in the model, and be anything
_FULL_CONTRAST = 0.01  # squared colour difference from the neighbouring pixels of a probe
_MOST_UNCERTAINTY = 4.0  # times the mean


@dataclass(frozen=True)
class Sites:
    points: Floats  # (sites, 3)
    towards_camera: Floats  # (sites, 3), of length 1
    owners: NDArray[np.intp]  # (sites,): the candidate that sees each, in rising order
    contrast: Floats  # (sites,), from 0 to 1
    doubt: Floats  # (sites,): uncertainty, relative to the mean
    on_outline: NDArray[np.bool_]

    def expected_error(self, witnesses: Floats, closeness: Floats) -> Floats:
        """Squared error, in hundredths, given the sums of `_coverage` over the training views.

        Surfaces that few views see are guessed; the rest are interpolated between angles; and
        noise stays. The numbers are fitted to held-out views of shelves full of objects.
        """
        guessing = 1.5 * self.contrast * self.doubt**1.35 / (3.4 + witnesses**2)
        interpolation = (0.04 * self.contrast + 0.025 * self.on_outline) / (0.075 + closeness)
        return np.where(witnesses == 0, _UNSEEN_ERROR, guessing + interpolation + 0.0124)


def plan_next_views(
    run: str, count: int, device: str = "auto", monitor: Monitor = SILENT
) -> dict[str, Any]:
    """A worker's task. The cameras have the dataset's full size, whatever the run's."""
    opened = Run.open(Path(run))
    method = open_method(opened, device)
    cameras = [view.camera for view in opened.training_views(full_size=True)]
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
        small = camera.fitted(_PROBE_SIDE_PX)
        frame = method.render(small, antialias=False)
        # Opaque with no depth is the sky, or a wall that no view has seen yet.
        far = _FAR_SIZES * np.ptp(method.bounds, axis=0).max()
        is_far = (frame.depth == 0) & (frame.opacity > 0.5)
        return small, replace(frame, depth=np.where(is_far, far, frame.depth))

    probes = [probe(camera, done) for done, camera in enumerate(candidates)]
    sites = _find_sites(probes, rng)
    gains = np.stack([_coverage(sites, *each) for each in probes], axis=1)
    covered = np.zeros((2, 1, len(sites.points)), np.float32)
    for done, camera in enumerate(cameras, start=len(candidates)):
        covered[:, 0] += _coverage(sites, *probe(camera, done))
    starts = np.unique(sites.owners, return_index=True)[1]
    chosen: list[int] = []
    for _ in range(count):
        monitor.raise_if_stopped()
        errors = np.add.reduceat(sites.expected_error(*(covered + gains)), starts, axis=1)
        costs = np.log(errors).sum(axis=1)
        costs[chosen] = np.inf
        chosen.append(int(costs.argmin()))
        covered += gains[:, chosen[-1:]]
    return [candidates[index] for index in chosen]


def _find_sites(probes: Sequence[tuple[Camera, Frame]], rng: np.random.Generator) -> Sites:
    share = _SITES / max(sum(np.count_nonzero(frame.depth) for _, frame in probes), 1)
    parts = []
    for owner, (camera, frame) in enumerate(probes):
        assert frame.uncertainty is not None
        taken = (frame.depth > 0) & (rng.random(frame.depth.shape) < share)
        points = camera.unproject(camera.pixel_centres()[taken], frame.depth[taken])
        colour, alpha = frame.rgba[..., :3], frame.rgba[..., 3:]
        sums, cover = (uniform_filter(each, (3, 3, 1))[taken] for each in (colour * alpha, alpha))
        parts.append((
            points, _towards(camera, points), np.full(len(points), owner),
            np.square(colour[taken] - sums / cover.clip(1e-6)).sum(axis=1),
            frame.uncertainty[taken] / frame.depth[taken],
            maximum_filter(frame.depth == 0, 3)[taken],
        ))  # fmt: skip
    points, towards, owners, contrast, spread, on_outline = map(
        np.concatenate, zip(*parts, strict=True)
    )
    if not len(points):
        raise NerfLabError("The model shows no surface to plan views of. Train it for longer.")
    contrast = np.sqrt(np.clip(contrast / _FULL_CONTRAST, 1e-3, 1))
    doubt = np.minimum(spread / (spread.mean() or 1), _MOST_UNCERTAINTY)
    return Sites(points, towards, owners, contrast, doubt, on_outline)


def _coverage(sites: Sites, camera: Camera, frame: Frame) -> Floats:
    """(2, sites): whether a view sees each site, and how closely from the site's own angle."""
    pixels, depth = camera.project(sites.points)
    size = camera.width, camera.height
    inside = (depth > 0) & ((pixels >= 0) & (pixels < size)).all(axis=1)
    x, y = np.where(inside[:, None], pixels, 0).astype(int).T
    farthest = maximum_filter(frame.depth, 2)[y, x]
    seen = inside & (depth <= farthest * (1 + _DEPTH_SLACK_PX / camera.fx))
    cosines = np.einsum("ni,ni->n", sites.towards_camera, _towards(camera, sites.points))
    closeness = np.exp(-np.arccos(cosines.clip(-1, 1)) / _CLOSE_ANGLE_RAD)
    return np.array([seen, seen * closeness], np.float32)


def _towards(camera: Camera, points: Floats) -> Floats:
    offsets = camera.position - points
    return offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
