"""`nerflab lightfield`: refocuses, slices, interpolates and stores the light field of a dataset."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...compute.launch import Device
from ...core.camera import Floats
from ...core.dataset import Dataset, View
from ...core.errors import explaining_memory_errors
from ...core.files.atomic import write_json
from ...core.files.folders import check_output, claim_output, locked
from ...core.monitor import SILENT, Monitor
from ...core.settings.commands import KERNELS, LightFieldSettings
from ...imaging.images import load_rgba8, to_bytes, write_png
from ...imaging.metrics import on_white, psnr
from .file_layout import Layout
from .light_field import LightField
from .overview import draw_overview
from .refocusing import (
    busiest_lines,
    epipolar_image,
    focal_stack,
    fourier_slices,
    shift_and_add,
    views_within,
)
from .storage import SUFFIX, store_light_field

Record = dict[str, Any]

_COMMAND, _RESULT, _PICTURE = "lightfield", "lightfield.json", "overview.png"
_STEPS = (16.0, 32.0, 64.0, 128.0)
_STACK_PIXELS = 4_000_000  # of the photographs that are made in one pass over the views
_EPI_HEIGHT_PX = 128
_GHOSTING_PX = 2.0


def study_light_field(
    dataset: Dataset,
    out: Path,
    settings: LightFieldSettings,
    device: Device,
    monitor: Monitor = SILENT,
) -> Record:
    training = dataset.splits.get("train", [])
    check_output(out, _COMMAND)
    held_out = dataset.splits.get("test") or dataset.splits.get("val", [])
    with locked(out), explaining_memory_errors():
        field = LightField(training, device)
        rows, columns = field.rig.shape
        aperture = views_within(field.rig, settings.aperture)
        depths = focal_stack(field, aperture, settings.focus, settings.stack)
        result: Record = {
            "folder": str(out),
            "picture": _PICTURE,
            "rig": {"rows": rows, "columns": columns, "views": len(training)},
            "depths": vars(field.depths),
            "parallax_px": field.depths.parallax_px(field.rig),
            "aperture_views": len(aperture),
            "photographs": list(_photographs(field, aperture, depths, out, monitor)),
            "epipolar": _epipolar_images(field, out),
            "kernels": _kernel_scores(field, held_out, settings, out, monitor),
            "image_bytes": sum(view.image_path.stat().st_size for view in training),
            "storage": _stored(field, settings, out, monitor) if settings.storage else [],
        }
        result["lines"] = list(_lines(result, settings))
        result["warnings"] = [*dataset.warnings, *_warnings(result)]
        claim_output(out, _COMMAND, [_PICTURE, _RESULT])
        draw_overview(result, out)
        write_json(out / _RESULT, result)
    return result


def _save(out: Path, name: str, rgba: Floats) -> str:
    claim_output(out, _COMMAND, [name])
    write_png(out / name, rgba)
    return name


def _photographs(
    field: LightField, views: Sequence[int], depths: Sequence[float], out: Path, monitor: Monitor
) -> Iterator[Record]:
    camera = field.rig.cameras[0]
    at_once = max(_STACK_PIXELS // (camera.width * camera.height), 1)
    for first in range(0, len(depths), at_once):
        some = depths[first : first + at_once]
        forms = (form(field, views, some, monitor) for form in (shift_and_add, fourier_slices))
        for index, (added, sliced) in enumerate(zip(*forms, strict=True), first):
            yield {
                "depth": depths[index],
                "image": _save(out, f"refocused/focus_{index:02d}.png", added),
                "fourier_image": _save(out, f"refocused/focus_{index:02d}.fourier.png", sliced),
                "agreement_psnr": psnr(on_white(added), on_white(sliced)),
            }


def _epipolar_images(field: LightField, out: Path) -> dict[str, Record]:
    records = {}
    for name, line in zip(("horizontal", "vertical"), busiest_lines(field), strict=True):
        image = epipolar_image(field, line, name == "vertical")
        stretch = math.ceil(_EPI_HEIGHT_PX / len(image))
        saved = _save(out, f"epipolar-{name}.png", image.repeat(stretch, axis=0))
        records[name] = {"image": saved, "line": line, "rows_per_view": stretch}
    return records


def _kernel_scores(
    field: LightField,
    views: Sequence[View],
    settings: LightFieldSettings,
    out: Path,
    monitor: Monitor,
) -> dict[str, Record]:
    """Scores every kernel, and keeps the chosen one's renders."""
    field.prefilter = settings.prefilter
    names = {view.name: f"{settings.kernel}/{view.name}.png" for view in views}
    claim_output(out, _COMMAND, names.values())
    scores: dict[str, list[float]] = {}
    for view in monitor.each(views, "Interpolating"):
        truth = on_white(load_rgba8(view))
        for kernel in KERNELS:
            field.kernel = kernel
            rgba = to_bytes(field.render(view.camera).rgba)
            scores.setdefault(kernel, []).append(psnr(on_white(rgba), truth))
            if kernel == settings.kernel:
                write_png(out / names[view.name], rgba)
    return {name: {"psnr": float(np.mean(each)), "views": each} for name, each in scores.items()}


def _stored(
    field: LightField, settings: LightFieldSettings, out: Path, monitor: Monitor
) -> list[Record]:
    steps = [settings.storage_step] if settings.storage_step else _STEPS
    paths = {step: out / f"step-{step:g}{SUFFIX}" for step in steps}
    claim_output(out, _COMMAND, [path.name for path in paths.values()])
    layout = Layout.of(field.rig, field.depths.focus)
    return store_light_field(field.sources, layout, paths, field.device, monitor)


def _lines(result: Record, settings: LightFieldSettings) -> Iterator[str]:
    yield "A rig of {rows} rows and {columns} columns, with {views} views.".format(**result["rig"])
    yield "The scene is {near:.4g} to {far:.4g} away; the focal plane is at {focus:.4g}.".format(
        **result["depths"]
    )
    stack = result["photographs"]
    agreement = min(each["agreement_psnr"] for each in stack)
    depths = " to ".join(dict.fromkeys(f"{stack[end]['depth']:.4g}" for end in (0, -1)))
    yield (
        f"Refocused at {depths} through {result['aperture_views']} of the views; the Fourier slice "
        f"matches shift-and-add to {agreement:.1f} dB or better."
    )
    if result["kernels"]:
        scores = (f"{name} {each['psnr']:.2f} dB" for name, each in result["kernels"].items())
        yield f"Held-out views: {', '.join(scores)}. The {settings.kernel} renders are saved."
    for each in result["storage"]:
        share = each["bytes"] / result["image_bytes"]
        yield "{file}: {ratio:.1f}:1 at {psnr:.1f} dB, {0:.1%} of the images.".format(share, **each)
    yield f"Overview: {Path(result['folder'], result['picture'])}"


def _warnings(result: Record) -> Iterator[str]:
    if not result["kernels"]:
        yield "The dataset has no test or val views, so the kernels were not scored."
    if result["parallax_px"] > _GHOSTING_PX:
        yield (
            f"Parts of the scene move {result['parallax_px']:.1f} pixels against the focal plane "
            "from one view to the next, and show twice between views. Export more views, or use "
            "prefilter or the method layers."
        )
