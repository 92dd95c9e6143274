"""Everything that features, outlines and depth say about a list of views."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core.dataset import View
from ...core.monitor import Monitor
from ..epipolar import unit
from ..matching import MatchedViews, match_views
from ..outlines import Outlines
from .depth_check import Surfaces
from .outliers import Flags, Judgement, Measure, Misfit, Residuals, judge
from .transfer_check import Transfer

_POOR_FIT_RAD, _POOR_FIT_GRAINS = np.radians(0.15), 1.0


_FEWEST_TANGENTS = 4
_FLOOR_PX, _FLOOR_RAD = 0.15, np.radians(0.025)


@dataclass(frozen=True)
class Evidence:
    matched: MatchedViews
    judgements: dict[str, Judgement]  # by features, outline and depth
    typical_px: dict[str, float]  # whichever of epipolar, transfer, outline and depth were measured
    poor_fit_px: float  # a typical error above this is more than noise

    def objections(self, index: int) -> dict[str, float]:
        return {kind: j.wrong[index] for kind, j in self.judgements.items() if index in j.wrong}

    def confirmations(self, index: int) -> int:
        return sum(index in judgement.right for judgement in self.judgements.values())

    def fits_poorly(self, figure: str) -> bool:
        return self.typical_px.get(figure, 0) > self.poor_fit_px

    @property
    def shapes_agree(self) -> bool:
        """Outlines and depth are not misled by repeats and mirrors, as features are."""
        error_px = self.typical_px.get("depth", self.typical_px.get("outline", np.inf))
        return error_px < self.poor_fit_px / 3

    @property
    def matches_abound(self) -> bool:
        coherent = [matches.coherent for matches in self.matched.matches.values()]
        return sum(coherent) > len(coherent) / 2


def gather_evidence(views: Sequence[View], monitor: Monitor) -> Evidence:
    outlines = Outlines(views)
    matched = match_views(views, monitor, outlines.add)
    transfer = Transfer([view.camera for view in views], matched)
    measures: dict[str, Measure] = {
        "features": transfer.measure,
        "outline": partial(measure_outline, outlines),
        "depth": Surfaces(views, matched.neighbours, monitor).measure,
    }
    judgements = {kind: judge(measure, len(views), monitor) for kind, measure in measures.items()}
    accused = {index for judgement in judgements.values() for index in judgement.wrong}
    errors_px = {
        "epipolar": [
            float(np.median(matches.errors_px))
            for pair, matches in matched.matches.items()
            if matches.coherent and accused.isdisjoint(pair)
        ],
        "transfer": list(transfer.errors_px.values()),
        "outline": judgements["outline"].usual_errors_px,
        "depth": judgements["depth"].usual_errors_px,
    }
    typical_px = {figure: float(np.median(each)) for figure, each in errors_px.items() if each}
    focal_px, grain_px = np.median([view.camera.fx for view in views]), np.median(matched.grains_px)
    poor_fit_px = float(max(_POOR_FIT_RAD * focal_px, _POOR_FIT_GRAINS * grain_px))
    for kind, figure in {"features": "epipolar", "outline": "outline", "depth": "depth"}.items():
        if typical_px.get(figure, 0) > poor_fit_px:  # evidence that fits no view can judge none
            judgements[kind] = Judgement()
    return Evidence(matched, judgements, typical_px, poor_fit_px)


def measure_outline(outlines: Outlines, index: int, trusted: Flags) -> Misfit | None:
    tangents, camera = outlines.tangents(index), outlines.cameras[index]
    if tangents is None or not len(tangents.partners):
        return None
    positions = np.array([outlines.cameras[other].position for other in tangents.partners])
    normals = np.cross(unit(positions - camera.position), tangents.own_rays)
    residuals = Residuals(
        tangents.partners,
        camera.fx * tangents.gaps_rad * np.linalg.norm(normals, axis=-1),
        camera.fx * np.cross(tangents.own_rays, unit(normals)),
    )
    return residuals.misfit(trusted, 0.7, _FEWEST_TANGENTS, max(_FLOOR_PX, _FLOOR_RAD * camera.fx))
