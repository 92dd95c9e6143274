"""The user's Cycles Render Devices, carried to a worker, which starts with factory settings."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import bpy

from ..userpref import read_addon_preferences

# JSON values by property name. What is left out has Blender's default.
Preferences = dict[str, Any]

_FILE = "userpref.blend"
_VERSION = re.compile(r"\d+\.\d+")
_NOT_SETTINGS = ("rna_type", "bl_idname")


def live_preferences() -> Preferences:
    """This Blender's, saved or not. Listing the devices would change them, so this does not."""
    addon = bpy.context.preferences.addons.get("cycles")
    return _values(addon.preferences) if addon else {}


def saved_preferences() -> Preferences | None:
    """None if the user has never saved any."""
    path = _saved_file()
    return read_addon_preferences(path, "cycles") if path else None


def adopt(preferences: Preferences) -> tuple[Any, str]:
    """Makes them the worker's own. Returns those, and the backend, which this build may lack."""
    own = bpy.context.preferences.addons["cycles"].preferences
    for declared in _settings(own):
        own.property_unset(declared.identifier)
    values = dict(preferences)
    backend = values.pop("compute_device_type", own.compute_device_type)
    if isinstance(backend, int):  # backends are numbered as the types of device are
        kinds = own.bl_rna.properties["devices"].fixed_type.properties["type"]
        backend = _identifier(kinds, backend)
    _assign(own, values)
    return own, "CPU" if backend in ("NONE", "") else backend


def _saved_file() -> Path | None:
    config = Path(bpy.utils.user_resource("CONFIG"))
    if (config / _FILE).is_file():
        return config / _FILE
    if not (bpy.app.module and _VERSION.fullmatch(config.parent.name)):
        return None
    # The bpy module has no window to choose in, and is seldom the version of the user's Blender.
    others = {
        tuple(map(int, path.parents[1].name.split("."))): path
        for path in config.parents[1].glob(f"*/{config.name}/{_FILE}")
        if _VERSION.fullmatch(path.parents[1].name)
    }
    return others[max(others)] if others else None


def _settings(struct: Any) -> list[Any]:
    return [each for each in struct.bl_rna.properties if each.identifier not in _NOT_SETTINGS]


def _values(struct: Any) -> Preferences:
    values = {}
    for declared in _settings(struct):
        name = declared.identifier
        if declared.type != "POINTER" and struct.is_property_set(name):
            value = getattr(struct, name)
            values[name] = list(map(_values, value)) if declared.type == "COLLECTION" else value
    return values


def _assign(struct: Any, values: Preferences) -> None:
    for declared in _settings(struct):
        name = declared.identifier
        if (value := values.get(name)) is None:
            continue
        if declared.type == "COLLECTION":
            for item in value:
                _assign(getattr(struct, name).add(), item)
        elif declared.type != "ENUM":
            setattr(struct, name, value)
        elif known := _identifier(declared, value):  # another version may have other choices
            setattr(struct, name, known)


def _identifier(enum: Any, value: int | str) -> str:
    return next((i.identifier for i in enum.enum_items if value in (i.value, i.identifier)), "")
