"""Which Python runs the backend. It is a preference, so that no .blend can name a program."""

from __future__ import annotations

import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import bpy
from bpy.props import EnumProperty, StringProperty

from ..backend.core.environment import Environment
from ..backend.core.errors import NerfLabError
from ..backend.core.jobs import python_command

ADDON = __name__.rsplit(".", 2)[0]
_IS_EXTENSION = ADDON.startswith("bl_ext.")
# A script that calls `nerflab.register()` has no entry in Blender's preferences.
_SCRIPT_PREFERENCES = SimpleNamespace(python_path="", wheel_folder="", build="auto")


class Preferences(bpy.types.AddonPreferences):
    bl_idname = ADDON
    __annotations__ = {
        "python_path": StringProperty(
            name="Existing Python",
            description="A Python 3.11 or later that already has the backend's packages. "
            "Leave empty to use the one that Set Up creates",
            subtype="FILE_PATH",
        ),
        "build": EnumProperty(
            name="PyTorch",
            description="Which build of PyTorch Set Up installs",
            items=[
                ("auto", "Automatic", "CUDA if there is a suitable NVIDIA GPU, else CPU"),
                ("cpu", "CPU", "The small build, which trains on the processor"),
                ("cuda", "CUDA", "A download of several gigabytes, for NVIDIA GPUs"),
            ],
        ),
        "wheel_folder": StringProperty(
            name="Wheel Folder",
            description="Set up without the internet, from a folder filled by `pip download`",
            subtype="DIR_PATH",
        ),
    }

    def draw(self, context: Any) -> None:
        from .widgets import draw_backend, draw_status

        draw_backend(self.layout)
        draw_status(self.layout)


def current() -> Any:
    addon = bpy.context.preferences.addons.get(ADDON)
    return addon.preferences if addon else _SCRIPT_PREFERENCES


def own_environment() -> Environment:
    if _IS_EXTENSION:
        return Environment.under(Path(bpy.utils.extension_path_user(ADDON)))
    return Environment.under(Path(bpy.utils.user_resource("DATAFILES", path=ADDON)))


@cache  # panels ask on every redraw; Set Up clears it
def usable_environment() -> Environment | None:
    """Ours, or the one that another version of Blender with the same Python has set up."""
    own = own_environment()
    user_root = Path(bpy.utils.resource_path("USER"))
    others = []
    if own.folder.is_relative_to(user_root):
        within = own.folder.relative_to(user_root)
        others = [Environment(each / within) for each in sorted(user_root.parent.glob("[0-9]*"))]
    return next((each for each in [own, *others] if each.is_current()), None)


@cache
def _this_python_can_train() -> bool:
    is_bpy_module = not bpy.app.binary_path
    return is_bpy_module and all(find_spec(name) for name in ("torch", "numba"))


def is_out_of_date() -> bool:
    """Whether another version of the add-on made our environment, so that Set Up only mends it."""
    return not usable_environment() and own_environment().receipt.is_file()


def backend_problem() -> str | None:
    if chosen := current().python_path:
        if not Path(chosen).expanduser().is_file():
            return f"There is no Python at {chosen}. Correct or clear Existing Python"
    elif not (usable_environment() or _this_python_can_train()):
        if is_out_of_date():
            return "This version of NeRF Lab needs more packages. Press Update to add them"
        return "Press Set Up first: training needs PyTorch"
    return None


def backend_command() -> list[str]:
    if problem := backend_problem():
        raise NerfLabError(f"{problem}.")
    if chosen := current().python_path:
        return python_command(Path(chosen).expanduser())
    if environment := usable_environment():
        if not environment.is_current():
            usable_environment.cache_clear()
            raise NerfLabError(f"{environment.folder} has gone. Press Set Up again.")
        environment.relink()
        return python_command(environment.python)
    return python_command(sys.executable)


CLASSES = (Preferences,)
