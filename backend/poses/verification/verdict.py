"""Which poses are wrong, which could not be checked, and the sentences that say so."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...core.dataset import Dataset, View
from ...core.monitor import SILENT, Monitor
from ..neighbours import moments
from ..orientation_check import AS_STORED, fit_as_stored
from .epipolar_plot import draw_epipolar_lines
from .evidence import Evidence, gather_evidence

_OBJECTIONS = {
    "features": "its features are {:.2f} px from where other views put them",
    "outline": "its outline is {:.2f} px from where other views put it",
    "depth": "its depth map is {:.2f} px from the surface that other views have",
}
_FIGURES = {
    "epipolar": "Epipolar error of matched features",
    "transfer": "Three-view transfer error",
    "outline": "Epipolar error of outlines",
    "depth": "Depth reprojection error",
}
_NAMES_SHOWN = 5


def verify_dataset(
    dataset: Dataset, picture: Path | None, monitor: Monitor = SILENT
) -> dict[str, Any]:
    """Checks every pose against the other views, and draws epipolar lines to `picture`."""
    listed = [(split, view) for split, views in dataset.splits.items() for view in views]
    views = [view for _, view in listed]
    records = [{"split": s, "name": v.name, "image": str(v.image_path)} for s, v in listed]
    suspects: dict[int, str] = {}
    if all(view.image_path.is_file() for view in views):
        if is_stale := fit_as_stored(views):
            views = [replace(view, orientation=1) for view in views]
        evidence = gather_evidence(views, monitor)
        suspects, unchecked, warnings = _weigh(views, evidence)
        warnings += [*_shared_faults(evidence), *[AS_STORED] * is_stale]
        typical_px = evidence.typical_px
        lines = [*_figures(evidence), *_counts(views, list(suspects), unchecked)]
        drawn = picture and draw_epipolar_lines(views, evidence.matched, list(suspects), picture)
    else:
        unchecked, warnings, typical_px, drawn = list(range(len(views))), [], {}, False
        lines = ["The poses could not be checked without the images."]
    return {
        "suspects": [{**records[index], "reason": reason} for index, reason in suspects.items()],
        "unchecked": [records[index] for index in unchecked],
        **{f"{figure}_error_px": typical_px.get(figure) for figure in _FIGURES},
        "picture": str(picture) if drawn else None,
        "lines": [*lines, f"Epipolar lines: {picture}"] if drawn else lines,
        "warnings": warnings,
    }


def _weigh(
    views: Sequence[View], evidence: Evidence
) -> tuple[dict[int, str], list[int], list[str]]:
    """By majority: the suspects with their reasons, the unchecked views, and warnings."""
    suspects, unchecked, warnings = {}, [], []
    for index, view in enumerate(views):
        objections, confirmations = evidence.objections(index), evidence.confirmations(index)
        reason = ", and ".join(_OBJECTIONS[kind].format(px) for kind, px in objections.items())
        subject = f"The pose of {view.image_path}"
        if len(objections) > confirmations:
            suspects[index] = reason
            warnings.append(f"{subject} looks wrong: {reason}. Correct it or remove the view.")
        elif not confirmations:
            unchecked.append(index)
        elif objections and "features" not in objections:  # those are misled by repeats and mirrors
            warnings.append(f"{subject} seems right, but {reason}. Check the view's files.")
    return suspects, unchecked, warnings


def _shared_faults(evidence: Evidence) -> Iterator[str]:
    """Errors that most views have, so that none of them stands out."""
    telling = ["epipolar", "outline"] if evidence.matches_abound else ["outline"]
    poor = next(filter(evidence.fits_poorly, telling), None)
    if poor and not evidence.shapes_agree:
        yield (
            f"The views disagree throughout: the {_FIGURES[poor].lower()} is "
            f"{evidence.typical_px[poor]:.1f} px. Check the poses, the focal length and the "
            "distortion, and that nothing moves."
        )
    elif evidence.fits_poorly("depth"):
        yield (
            f"The depth maps disagree with each other by {evidence.typical_px['depth']:.1f} px. "
            "Check that they hold planar depth in the units of the poses, or train with --no-depth."
        )


def _figures(evidence: Evidence) -> Iterator[str]:
    for figure, px in evidence.typical_px.items():
        by_features = figure in ("epipolar", "transfer")
        misled = by_features and evidence.fits_poorly(figure) and evidence.shapes_agree
        yield f"{_FIGURES[figure]}: {px:.2f} px" + " (misled by repeats or reflections)" * misled


def _counts(views: Sequence[View], suspects: list[int], unchecked: list[int]) -> Iterator[str]:
    def listing(indices: list[int]) -> str:
        shown = ", ".join(views[index].name for index in indices[:_NAMES_SHOWN])
        return f"{len(indices)} ({shown}{', ...' * (len(indices) > _NAMES_SHOWN)})"

    fitting = len(views) - len(suspects) - len(unchecked)
    yield f"Poses that fit the other views: {fitting} of {len(views)}"
    if suspects:
        yield f"Poses that look wrong: {listing(suspects)}"
    if unchecked:
        lack = "views of the same time" if len(moments(views)) > 1 else "detail or overlap"
        yield f"Poses that could not be checked, for want of {lack}: {listing(unchecked)}"
