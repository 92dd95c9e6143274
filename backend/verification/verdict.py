"""Weighs features, outlines and depth against one another, and says what they found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.dataset import Dataset, View
from ..core.monitor import SILENT, Monitor
from .judging import Judgement, judge
from .matching import MatchedViews, match_views
from .neighbours import moments
from .outlines import Outlines
from .picture import draw_epipolar_lines
from .surfaces import Surfaces
from .transfer import Transfer

_FINDINGS = {
    "features": "its features are {:.2f} px from where other views put them",
    "outline": "its outline is {:.2f} px from where other views put it",
    "depth": "its depth map is {:.2f} px from the surface that other views have",
}
_FIGURES = {
    "epipolar_error_px": "Epipolar error of matched features",
    "transfer_error_px": "Three-view transfer error",
    "outline_error_px": "Epipolar error of outlines",
    "depth_error_px": "Depth reprojection error",
}
_NAMES_SHOWN = 5
_POOR_FIT_RAD, _POOR_FIT_GRAINS = np.radians(0.15), 1.5


@dataclass(frozen=True)
class _Evidence:
    matched: MatchedViews
    judgements: dict[str, Judgement]  # with the keys of _FINDINGS
    figures: dict[str, float | None]  # with the keys of _FIGURES

    def objections(self, index: int) -> dict[str, str]:
        return {
            kind: _FINDINGS[kind].format(judgement.wrong[index])
            for kind, judgement in self.judgements.items()
            if index in judgement.wrong
        }

    def confirmations(self, index: int) -> int:
        return sum(index in judgement.right for judgement in self.judgements.values())


def verify_dataset(
    dataset: Dataset, picture: Path | None, monitor: Monitor = SILENT
) -> dict[str, Any]:
    """Checks every pose against the other views, and draws epipolar lines to `picture`."""
    listed = [(split, view) for split, views in dataset.splits.items() for view in views]
    views = [view for _, view in listed]
    records = [{"split": s, "name": v.name, "image": str(v.image_path)} for s, v in listed]
    if not all(view.image_path.is_file() for view in views):
        return {
            "suspects": [], "unchecked": records, **dict.fromkeys(_FIGURES), "picture": None,
            "lines": ["Poses: they could not be checked without the images."], "warnings": [],
        }  # fmt: skip
    evidence = _gather(views, monitor)
    suspects, unchecked, warnings = {}, [], []
    for index, view in enumerate(views):
        objections, confirmations = evidence.objections(index), evidence.confirmations(index)
        reason = ", and ".join(objections.values())
        if len(objections) > confirmations:
            suspects[index] = reason
            warnings.append(
                f"The pose of {view.image_path} looks wrong: {reason}. "
                "Correct it or remove the view."
            )
        elif not confirmations:
            unchecked.append(index)
        elif objections and "features" not in objections:  # those are misled by repeats and mirrors
            warnings.append(f"The pose of {view.image_path} seems right, but {reason}.")
    warnings += _poor_fits(views, evidence)
    if picture and not draw_epipolar_lines(views, evidence.matched, list(suspects), picture):
        picture = None
    figures = evidence.figures
    lines = [
        *(f"{_FIGURES[key]}: {px:.2f} px" for key, px in figures.items() if px is not None),
        *_conclusion(views, list(suspects), unchecked),
        *([f"Epipolar lines: {picture}"] if picture else []),
    ]
    return {
        "suspects": [{**records[index], "reason": reason} for index, reason in suspects.items()],
        "unchecked": [records[index] for index in unchecked],
        **figures,
        "picture": picture and str(picture),
        "lines": lines,
        "warnings": warnings,
    }


def _gather(views: Sequence[View], monitor: Monitor) -> _Evidence:
    outlines = Outlines(views)
    matched = match_views(views, monitor, outlines.add)
    transfer = Transfer([view.camera for view in views], matched)
    measures = {
        "features": transfer.measure,
        "outline": outlines.measure,
        "depth": Surfaces(views, matched.neighbours, monitor).measure,
    }
    judgements = {kind: judge(measure, len(views), monitor) for kind, measure in measures.items()}
    epipolar = [np.median(each.errors_px) for each in matched.matches.values() if each.coherent]
    figures = {
        "epipolar_error_px": _median(epipolar),
        "transfer_error_px": _median(list(transfer.errors_px.values())),
        "outline_error_px": judgements["outline"].typical_px,
        "depth_error_px": judgements["depth"].typical_px,
    }
    return _Evidence(matched, judgements, figures)


def _median(values: Sequence[float]) -> float | None:
    return float(np.median(values)) if values else None


def _poor_fits(views: Sequence[View], evidence: _Evidence) -> Iterator[str]:
    """Errors that most views share, so that none of them stands out."""
    focal_px = np.median([view.camera.fx for view in views])
    limit = max(_POOR_FIT_RAD * focal_px, _POOR_FIT_GRAINS * np.median(evidence.matched.grains_px))
    figures = {key: px for key, px in evidence.figures.items() if px is not None}
    poor = {key: px for key, px in figures.items() if px > limit}
    depth_px = poor.pop("depth_error_px", None)
    # Outlines and depth are not misled by repeats and mirrors, so either one can clear the poses.
    cleared = any(figures.get(key, limit) < limit / 4 for key in list(_FIGURES)[2:])
    if poor and not cleared:
        key = max(poor, key=poor.__getitem__)
        yield (
            f"The views disagree throughout: the {_FIGURES[key].lower()} is {poor[key]:.1f} px. "
            "Check the poses, the focal length and the distortion. A scene that moves, reflects or "
            "repeats itself can cause this too."
        )
    elif depth_px:
        yield (
            f"The depth maps disagree with each other by {depth_px:.1f} px. Check that they hold "
            "planar depth in the units of the poses, or train with --no-depth."
        )


def _conclusion(views: Sequence[View], suspects: list[int], unchecked: list[int]) -> Iterator[str]:
    def listing(indices: list[int]) -> str:
        shown = ", ".join(views[index].name for index in indices[:_NAMES_SHOWN])
        return f"{len(indices)} ({shown}{', ...' * (len(indices) > _NAMES_SHOWN)})"

    fitting = len(views) - len(suspects) - len(unchecked)
    yield f"Poses that fit the other views: {fitting} of {len(views)}"
    if suspects:
        yield f"Poses that look wrong: {listing(suspects)}"
    if unchecked:
        moves = len(moments(views)) > 1
        lack = "views of the same time" if moves else "detail or overlap"
        yield f"Poses that could not be checked, for want of {lack}: {listing(unchecked)}"
