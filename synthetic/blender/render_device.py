"""Chooses what Cycles renders on, and says so.

Left to itself, Cycles takes the CPU without a word when the GPU it was asked for is not there.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import bpy

from ...backend.core.errors import NerfLabError
from ..export_settings import GPU_BACKENDS
from .cycles_preferences import Preferences, adopt, saved_preferences

_WHERE = "Preferences > System > Cycles Render Devices"


@dataclass
class RenderDevice:
    backend: str = "CPU"  # or one of Blender's compute device types
    names: list[str] = field(default_factory=list)  # of the devices that a GPU backend uses
    notes: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        if self.backend == "CPU":
            return "the CPU"
        return f"{' and '.join(self.names)} ({_title(self.backend)})"


def select_device(scene: Any, wanted: str, preferences: Preferences | None) -> RenderDevice:
    """`wanted` is the export's setting. Without `preferences`, the user's saved ones count."""
    notes = []
    if preferences is None and wanted != "cpu":
        try:
            preferences = saved_preferences()
        except NerfLabError as error:
            notes.append(f"{error} Save them again in Blender, or set device.")
    own, preferred = adopt(preferences or {})
    backends = _backends_to_try(wanted, preferred, scene, has_preferences=preferences is not None)
    device = RenderDevice()
    for backend in backends:
        if names := _enable(own, backend, insist=wanted != "auto", notes=notes):
            device = RenderDevice(backend, names)
            break
    if device.backend == "CPU" and wanted not in ("auto", "cpu"):
        kind = "" if wanted == "gpu" else f" for {GPU_BACKENDS[wanted]}"
        raise NerfLabError(
            f"device is {wanted}, but Cycles finds no GPU{kind} on this machine. Update the "
            "graphics driver, or set device to auto or cpu."
        )
    _activate(scene, device.backend)
    used = f"Cycles renders on {device.label}."
    if device.backend == "CPU" and wanted == "auto":
        used += (
            f" To use a GPU, choose it in Blender's {_WHERE}, or set device to gpu."
            if preferred == "CPU"
            else f" No GPU for {_title(preferred)} is both present and ticked in {_WHERE}."
        )
    device.notes = [*notes, used]
    return device


def wants_gpu(scene: Any) -> bool:
    """Whether the automatic device looks for a GPU. Asks nothing of this machine's hardware."""
    try:
        preferences = saved_preferences()
    except NerfLabError:  # the export says so
        preferences = None
    _, preferred = adopt(preferences or {})
    return bool(_backends_to_try("auto", preferred, scene, preferences is not None))


def fall_back_to_cpu(scene: Any, device: RenderDevice, failure: str) -> str:
    """Returns the note that it adds to `device`."""
    device.backend, device.names = "CPU", []
    device.notes.append(f"{failure} Cycles renders the rest on the CPU.")
    _activate(scene, "CPU")
    return device.notes[-1]


def _backends_to_try(wanted: str, preferred: str, scene: Any, has_preferences: bool) -> list[str]:
    every = [name.upper() for name in GPU_BACKENDS]
    if wanted == "gpu":
        return sorted(every, key=lambda backend: backend != preferred)
    if wanted != "auto":
        return [] if wanted == "cpu" else [wanted.upper()]
    if preferred != "CPU":
        return [preferred]
    # On a render farm's node nobody has chosen, and only the scene can speak for the user.
    return every if not has_preferences and scene.cycles.device == "GPU" else []


def _enable(own: Any, backend: str, insist: bool, notes: list[str]) -> list[str]:
    """The names of the devices that will render; none unless a GPU is among them."""
    ticked = {each.id: each.name for each in own.devices if each.use and each.type == backend}
    built_in = any(kind == backend for kind, *_ in own.get_device_types(None))
    # As in Blender's own list, a card that the preferences have never seen is ticked.
    listed = own.get_devices_for_type(backend) if built_in else []
    present = [each for each in listed if getattr(each, "meets_driver_requirement", True)]
    cards = [each for each in present if each.type == backend]
    for missing in sorted(ticked.keys() - {card.id for card in cards}):
        notes.append(
            f"{ticked[missing]} is ticked in Blender's preferences, but {_title(backend)} cannot "
            "use it here: it is absent, or its driver is too old."
        )
    if insist and not any(card.use for card in cards):
        for card in cards:
            card.use = True
    if not any(card.use for card in cards):
        return []
    return [each.name for each in present if each.use]


def _activate(scene: Any, backend: str) -> None:
    own = bpy.context.preferences.addons["cycles"].preferences
    own.compute_device_type = "NONE" if backend == "CPU" else backend  # the denoiser's device too
    scene.cycles.device = "CPU" if backend == "CPU" else "GPU"
    # A kept session stays on its device, and after a failure "finishes" with no picture.
    keep, scene.render.use_persistent_data = scene.render.use_persistent_data, False
    scene.render.use_persistent_data = keep


def _title(backend: str) -> str:
    return GPU_BACKENDS.get(backend.lower(), backend)
