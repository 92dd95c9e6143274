"""Opens a run, or the images of a dataset, as a way of making views."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from importlib import import_module

from .core.dataset import View
from .core.errors import NerfLabError
from .core.method import IMAGE_BASED_METHODS, TRAINED_METHODS, Method
from .core.run import Run
from .nerf.checkpoint import load_field
from .nerf.classic.field import ClassicField
from .nerf.devices import choose_device, torch_device

_IMAGE_BASED = {
    "nearest": (".ibr.nearest", "Nearest"),
    "warp": (".ibr.warp", "Warp"),
    "lumigraph": (".ibr.lumigraph", "Lumigraph"),
    "layers": (".ibr.lightfield.layers", "Layers"),
    "lightfield": (".ibr.lightfield.rendering", "LightField"),
}


def open_method(run: Run, device: str = "auto", name: str | None = None) -> Method:
    """The run's own model, or the image-based method `name` on the run's training views."""
    run.check_method(name)
    if name in IMAGE_BASED_METHODS:
        own = functools.cache(lambda: open_method(run, device))
        return open_image_based(name, run.read_dataset().splits.get("train", []), device, own)
    if run.method not in TRAINED_METHODS:
        raise NerfLabError(f"{run.folder} uses the method {run.method!r}. Upgrade NeRF Lab.")
    if run.method == "classic":
        return ClassicField.load(run.model_path, torch_device(device))
    return load_field(run.model_path, choose_device(device))


def open_image_based(
    name: str, views: Sequence[View], device: str, field: Callable[[], Method] | None = None
) -> Method:
    """`field` opens a trained model, whose depth stands in where the views have none."""
    if not views:
        raise NerfLabError(f"{name} needs training views, and the dataset has none.")
    module, kind = _IMAGE_BASED[name]
    method: Method = getattr(import_module(module, __package__), kind)(
        views, choose_device(device), field
    )
    return method
