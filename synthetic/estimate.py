"""What a scene needs, in figures and in words, from the sampling bound and measured costs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .export_settings import MAX_VIEWS, ExportSettings
from .plan import Plan
from .sampling_bound import LAYER_COUNTS, DepthRange, Layout

_LISTING_BYTES_PER_VIEW = 2000  # in the transforms files, the COLMAP model and the record
_LEAST_DISPARITY_PX_PER_REACH = 0.01  # a flat scene seen head on has only rounding errors
_BYTES = (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3))
_SECONDS = (("days", 86_400), ("h", 3600), ("min", 60), ("s", 1))


@dataclass(frozen=True)
class Costs:
    seconds: float
    bytes: float


def describe_needs(
    plan: Plan, settings: ExportSettings, ranges: list[DepthRange], per_view: Costs, fixed: Costs
) -> dict[str, Any]:
    """Lengths are in the scene's units. The view with the most disparity sets the bound."""
    training = plan.cameras["train"]
    worst = max(ranges, key=lambda each: each.disparity_px_per_unit)
    least = _LEAST_DISPARITY_PX_PER_REACH / plan.reach(plan.bounds)
    rate = max(worst.disparity_px_per_unit, least)
    layout = Layout.measure(np.array([camera.position for camera in training]), settings.rig)

    def dataset_of(train_views: int | None) -> dict[str, Any]:
        if train_views is None:
            return {"train_views": None, "bytes": None, "seconds": None}
        views = train_views + len(plan.shots) - len(training)
        return {
            "train_views": train_views,
            "bytes": round(fixed.bytes + views * (per_view.bytes + _LISTING_BYTES_PER_VIEW)),
            "seconds": fixed.seconds + views * per_view.seconds,
        }

    chosen = dataset_of(len(training)) | {
        "spacing": layout.spacing if layout else None,
        "disparity_px": layout.spacing * rate if layout else None,
        "layers": math.ceil(layout.spacing * rate) if layout else None,
    }
    bounds = [
        {"layers": layers, "spacing": layers / rate}
        | dataset_of(layout.views_for(layers / rate) if layout else None)
        for layers in LAYER_COUNTS
    ]
    return {
        "near": worst.near,
        "far": worst.far if math.isfinite(worst.far) else None,
        "focal_px": worst.focal_px,
        "disparity_px_per_unit": rate,
        "chosen": chosen,
        "bounds": bounds,
        "lines": [
            f"These settings: {_cost_in_words(chosen)}.",
            _spacing_in_words(chosen, worst),
            *map(_bound_in_words, bounds),
            "The bound is for blending views. A trained field finds depth itself and needs fewer.",
        ],
    }


def _spacing_in_words(chosen: dict[str, Any], worst: DepthRange) -> str:
    far = f"{worst.far:.3g}" if math.isfinite(worst.far) else "the sky"
    depth = f"Depth runs from {worst.near:.3g} to {far}"
    if chosen["spacing"] is None:
        return f"{depth}. The cameras are all in one place, so they have no spacing."
    return (
        f"{depth}. Cameras {chosen['spacing']:.3g} apart differ by {chosen['disparity_px']:.1f} px "
        f"of disparity, which takes {_layers_in_words(chosen['layers'])}."
    )


def _bound_in_words(bound: dict[str, Any]) -> str:
    method = "A pure light field" if bound["layers"] == 1 else _layers_in_words(bound["layers"])
    need = f"{method}: cameras {bound['spacing']:.3g} apart"
    if bound["train_views"] is None:
        return f"{need}."
    beyond = f" (an export holds at most {MAX_VIEWS:,})" * (bound["train_views"] > MAX_VIEWS)
    return f"{need}, {_cost_in_words(bound)}{beyond}."


def _layers_in_words(layers: int) -> str:
    return f"{layers:,} depth layer{'s' * (layers != 1)}"


def _cost_in_words(dataset: dict[str, Any]) -> str:
    size, time = _in_units(dataset["bytes"], _BYTES), duration_in_words(dataset["seconds"])
    return f"{dataset['train_views']:,} training views, about {size} and {time}"


def duration_in_words(seconds: float) -> str:
    return _in_units(seconds, _SECONDS)


def _in_units(amount: float, units: tuple[tuple[str, float], ...]) -> str:
    name, size = next((unit for unit in units if amount >= unit[1]), units[-1])
    return f"{amount / size:,.{int(amount < 10 * size)}f} {name}"
