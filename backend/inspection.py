"""What a dataset holds, as data, as sentences and as a plot of its cameras."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .core.camera import PERSPECTIVE, Camera
from .core.dataset import Dataset, View
from .imaging.plots import new_figure, save_figure

_SPLIT_COLOURS = {"train": "tab:blue", "val": "tab:green", "test": "tab:orange"}
_FRUSTUM_STROKE = [0, 1, 2, 0, 3, 4, 0, 1, 4, 3, 2]  # the apex is 0 and the corners 1 to 4


def describe_dataset(dataset: Dataset) -> dict[str, Any]:
    return {
        "splits": {
            split: list(map(_view_record, views)) for split, views in dataset.splits.items()
        },
        "warnings": dataset.warnings,
        "summary": _summary(dataset),
    }


def plot_cameras(dataset: Dataset, path: Path) -> None:
    """In perspective, from above and from the front, coloured by split."""
    figure = new_figure(path, 15, 5.4)
    positions = np.array([view.camera.position for view in _all_views(dataset)])
    length = 0.06 * (float(np.ptp(positions, axis=0).max()) or 1.0)
    figure.suptitle(dataset.path.name, parse_math=False)
    panels = [("Perspective", [0, 1, 2]), ("From above", [0, 1]), ("From the front", [0, 2])]
    for index, (title, shown) in enumerate(panels, start=1):
        axes = figure.add_subplot(1, 3, index, projection="3d" if len(shown) == 3 else None)
        for split, views in dataset.splits.items():
            strokes = np.concatenate([_frustum(view.camera, length) for view in views])
            label = f"{split} ({len(views)})"
            axes.plot(*strokes.T[shown], color=_SPLIT_COLOURS[split], linewidth=0.7, label=label)
        axes.set(title=title, **{f"{a}label": "XYZ"[b] for a, b in zip("xyz", shown, strict=False)})
        axes.set_aspect("equal", adjustable="datalim")
    axes.legend()
    save_figure(figure, path)


def _frustum(camera: Camera, length: float) -> np.ndarray:
    """One stroke, ending with NaN to lift the pen."""
    rays = camera.undistorted().corners() - camera.position
    rays *= length / np.linalg.norm(rays, axis=1).max()
    points = camera.position + np.vstack([np.zeros(3), rays])
    return np.vstack([points[_FRUSTUM_STROKE], np.full(3, np.nan)])


def _view_record(view: View) -> dict[str, Any]:
    return {
        "name": view.name,
        "image": str(view.image_path),
        **view.camera.to_json(),
        "depth": view.depth_path and str(view.depth_path),
        "mask": view.mask_path and str(view.mask_path),
        "time": view.time,
        "orientation": view.orientation,
    }


def _all_views(dataset: Dataset) -> list[View]:
    return [view for views in dataset.splits.values() for view in views]


def _summary(dataset: Dataset) -> list[str]:
    views = _all_views(dataset)
    cameras = [view.camera for view in views]
    sizes = sorted({f"{camera.width}x{camera.height}" for camera in cameras})
    fov_x_deg = [np.degrees(_fov_x_rad(camera)) for camera in cameras]
    projections = sorted({camera.projection for camera in cameras})
    positions = np.array([camera.position for camera in cameras])
    extent = [f"{axis} {_span(values)}" for axis, values in zip("XYZ", positions.T, strict=True)]
    return [
        "Views: " + ", ".join(f"{len(each)} {split}" for split, each in dataset.splits.items()),
        f"Size: {', '.join(sizes) if len(sizes) <= 4 else f'{len(sizes)} different sizes'}",
        f"Focal length: {_span([camera.fx for camera in cameras])} px, "
        f"{_span(fov_x_deg)} degrees across",
        *([f"Projection: {', '.join(projections)}"] if projections != [PERSPECTIVE] else []),
        f"Lens distortion: {_share(any(camera.distortion) for camera in cameras)}",
        f"Depth: {_share(view.depth_path is not None for view in views)}",
        f"Masks: {_share(view.mask_path is not None for view in views)}",
        f"Camera positions: {', '.join(extent)}",
    ]


def _fov_x_rad(camera: Camera) -> float:
    half = camera.width / 2 / camera.fx
    return 2 * float(half if camera.is_angular else np.arctan(half))


def _span(values: Sequence[float]) -> str:
    low, high = f"{min(values):.5g}", f"{max(values):.5g}"
    return low if low == high else f"{low} to {high}"


def _share(flags: Iterable[bool]) -> str:
    listed = list(flags)
    return "all views" if all(listed) else f"{sum(listed)} views" if any(listed) else "none"
