"""Points of one view beside their epipolar lines in another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.camera import Camera, Floats
from ...core.dataset import View
from ...core.spacing import some_of
from ...imaging.images import load_rgba8
from ...imaging.plots import new_figure, save_figure
from ..epipolar import fundamental_matrix, homogeneous, ray_directions
from ..matching import MatchedViews
from ..neighbours import ordered

_MOST_ROWS, _LINES = 3, 10
_SHOWN_SIDE_PX = 1000
_POINTS_PER_LINE = 200
_GRID = np.array([(x, y) for x in (0.35, 0.5, 0.65) for y in (0.3, 0.5, 0.7)])


def draw_epipolar_lines(
    views: Sequence[View], matched: MatchedViews, suspects: Sequence[int], path: Path
) -> bool:
    """A row for each of the first suspects, or else for a view that fits well. False if none."""

    def pairing(index: int, other: int) -> tuple[Floats, Floats, Floats]:
        matches = matched.matches[ordered(index, other)]
        own, theirs = matches.spots.T if index < other else matches.spots.T[::-1]
        return matched.pixels[index][own], matched.pixels[other][theirs], matches.errors_px

    def merit(index: int, other: int) -> tuple[bool, float]:
        errors = pairing(index, other)[2]
        shown = np.log1p(errors) if index in suspects else errors < matched.grains_px[index]
        return other not in suspects, float(shown.sum())

    def partners(index: int) -> list[tuple[int, int]]:
        apart = (i for i in matched.neighbours[index] if _stand_apart(views[index], views[i]))
        return [(index, other) for other in apart]

    everyone = [pair for index in range(len(views)) for pair in partners(index)]
    choices = [partners(index) for index in suspects[:_MOST_ROWS]] or [everyone]
    rows = [max(pairs, key=lambda pair: merit(*pair)) for pairs in choices if pairs]
    if not rows:
        return False
    figure = new_figure(path, 12, 6.2 * len(rows))
    for (left, right), (index, other) in zip(
        figure.subplots(len(rows), 2, squeeze=False), rows, strict=True
    ):
        own, theirs, errors = pairing(index, other)
        fit = f"{np.median(errors):.2f} px from their matches" if len(errors) else "no matches"
        _show(left, views[other], f"Points of {views[other].name}")
        _show(right, views[index], f"Their lines in {views[index].name}: {fit}")
        _draw_pair(left, right, views[other].camera, views[index].camera, theirs, own)
    save_figure(figure, path)
    return True


def _stand_apart(first: View, second: View) -> bool:
    return not np.array_equal(first.camera.position, second.camera.position)


def _show(axes: Any, view: View, title: str) -> None:
    width, height = view.camera.width, view.camera.height
    small = view.camera.fitted(min(max(width, height), _SHOWN_SIDE_PX))
    axes.imshow(load_rgba8(replace(view, camera=small)), extent=(0, width, height, 0))
    axes.set(facecolor="0.8", xticks=[], yticks=[], autoscale_on=False)
    axes.set_title(title, parse_math=False)


def _draw_pair(
    left: Any, right: Any, source: Camera, target: Camera, points: Floats, matches: Floats
) -> None:
    if not len(points):
        points = _GRID * [source.width, source.height]
    chosen = np.argsort(points[:, 1])[some_of(len(points), _LINES)]
    lines = homogeneous(points) @ fundamental_matrix(source, target).T
    for number, index in enumerate(chosen):
        ring = {"marker": "o", "color": f"C{number}", "fillstyle": "none", "ms": 9, "mew": 2}
        left.plot(*_as_seen(source, points[index]), **ring)
        if source.is_angular or target.is_angular:
            curve = _ray_as_seen(source, target, points[index])
        else:
            curve = _as_seen(target, _along(lines[index], target))
        right.plot(*curve.T, color=ring["color"], lw=1)
        if len(matches):
            right.plot(*_as_seen(target, matches[index]), **ring)


def _along(line: Floats, camera: Camera) -> Floats:
    """Points of a line, and NaN well outside the image, where distortion would fold them back."""
    size = np.array([camera.width, camera.height])
    a, b, c = line / np.linalg.norm(line[:2])
    nearest = size / 2 - (size / 2 @ [a, b] + c) * np.array([a, b])
    points = nearest + np.linspace(-1, 1, _POINTS_PER_LINE)[:, None] * [-b, a] * size.max()
    return np.where(np.abs(points / size - 0.5) < 0.6, points, np.nan)


def _ray_as_seen(source: Camera, target: Camera, pixel: Floats) -> Floats:
    """With NaN where it goes behind the camera or leaps across the image."""
    baseline = np.linalg.norm(source.position - target.position)
    distances = baseline * np.geomspace(0.01, 1000, _POINTS_PER_LINE)[:, None]
    pixels, depth = target.project(source.position + distances * ray_directions(source, pixel))
    leaps = np.abs(np.diff(pixels, axis=0, prepend=pixels[:1])).max(axis=1) > target.width / 4
    return np.where((leaps | (depth <= 0))[:, None], np.nan, pixels)


def _as_seen(camera: Camera, ideal: Floats) -> Floats:
    if camera.is_angular:
        return ideal
    return camera.project(camera.undistorted().unproject(ideal, np.ones(ideal.shape[:-1])))[0]
