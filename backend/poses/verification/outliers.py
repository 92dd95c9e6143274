"""From each view's misfit against other views, to which of them are at fault."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ...core.camera import Floats
from ...core.monitor import Monitor
from ..features import Indices

Flags = NDArray[np.bool_]

TURN_RAD = np.radians(1)  # a view counts as checked if any turn of this size would show
_TIMES_UPPER_QUARTILE = 2.7
_TYPICAL_SAMPLE = 60
_SAFETY = 1.25
_FEWEST_WITNESSES = 2  # of two views that disagree, either may be wrong


@dataclass(frozen=True)
class Misfit:
    error_px: float
    least_turn_px: float  # the error that the least visible turn by TURN_RAD would cause
    floor_px: float  # an error below this is never a fault
    weight: float  # how much evidence stands behind the error


Measure = Callable[[int, Flags], Misfit | None]  # a view, against the views that are flagged


@dataclass(frozen=True)
class Residuals:
    """One view's signed distances from where other views say that things are."""

    witnesses: Indices
    errors_px: Floats
    levers_px: Floats  # (n, 3): each error's derivative by a turn of the view, in radians

    def misfit(self, trusted: Flags, quantile: float, fewest: int, floor: float) -> Misfit | None:
        used = trusted[self.witnesses]
        if used.sum() < fewest or len(np.unique(self.witnesses[used])) < _FEWEST_WITNESSES:
            return None
        witnesses = self.witnesses[used]

        def size(values: Floats) -> float:
            """Without the witness that objects most, which may itself be the wrong one."""
            large = values >= np.quantile(values, quantile)
            loudest = np.bincount(witnesses[large]).argmax()
            return float(np.quantile(values[witnesses != loudest], quantile))

        error = size(np.abs(self.errors_px[used]))
        return Misfit(error, size(least_visible_turn_px(self.levers_px[used])), floor, weight=error)


@dataclass(frozen=True)
class Judgement:
    """What one kind of evidence says. It cannot tell about a view that is in none of these."""

    right: set[int] = field(default_factory=set)
    wrong: dict[int, float] = field(default_factory=dict)  # with the error in pixels
    usual_errors_px: list[float] = field(default_factory=list)  # of a sample of the sound views


def least_visible_turn_px(levers_px: Floats) -> Floats:
    """How each residual changes under the turn that changes them least. Levers are (..., 3)."""
    flat = levers_px.reshape(-1, 3)
    axis = np.linalg.eigh(flat.T @ flat)[1][:, 0]
    return np.abs(levers_px @ axis) * TURN_RAD


def judge(measure: Measure, count: int, monitor: Monitor) -> Judgement:
    """A wrong view makes its neighbours look wrong too, so the worst are set aside first."""
    trusted = np.ones(count, bool)

    def measured(indices: Iterable[int], witnesses: Flags) -> dict[int, Misfit]:
        misfits = {}
        for index in indices:
            monitor.raise_if_stopped()
            if misfit := measure(index, witnesses):
                misfits[index] = misfit
        return misfits

    misfits = measured(range(count), trusted)
    if not misfits:
        return Judgement()
    worst_first = sorted(misfits, key=lambda index: -misfits[index].weight)
    # Among a few views, one wrong one would spoil the misfit of all.
    sound = ~np.isin(np.arange(count), worst_first[: 1 + len(misfits) // 10])
    sample = measured(np.flatnonzero(sound)[:: 1 + count // _TYPICAL_SAMPLE].tolist(), sound)
    errors = [misfit.error_px for misfit in (sample or misfits).values()]
    quartile_px = float(np.quantile(errors, 0.75))

    def limit_px(misfit: Misfit) -> float:
        return max(misfit.floor_px, _TIMES_UPPER_QUARTILE * quartile_px)

    def fails(misfit: Misfit | None) -> bool:
        return misfit is not None and misfit.error_px > limit_px(misfit)

    failing = [index for index in worst_first if fails(misfits[index])]
    for index in failing:
        trusted[index] = not fails(measure(index, trusted))
    misfits = {i: m for i, m in misfits.items() if not fails(m)} | measured(failing, trusted)
    wrong = {index: misfit.error_px for index, misfit in misfits.items() if fails(misfit)}
    telling = {i for i, m in misfits.items() if m.least_turn_px > _SAFETY * limit_px(m)}
    return Judgement(telling - set(wrong), wrong, errors)
