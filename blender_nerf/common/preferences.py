"""Which Python runs the backend. It is a preference, so that no .blend can name a program."""

from __future__ import annotations

import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import bpy

from ...backend.core.environment.location import Environment
from ...backend.core.errors import NerfLabError
from ...backend.core.jobs.job import python_command

ADDON = __name__.rsplit(".", 3)[0]
_IS_EXTENSION = ADDON.startswith("bl_ext.")
# A script that calls `nerflab.register()` has no entry in Blender's preferences.
_SCRIPT_PREFERENCES = SimpleNamespace(
    python_path="", wheel_folder="", install_folder="", build="auto"
)


def current() -> Any:
    addon = bpy.context.preferences.addons.get(ADDON)
    return addon.preferences if addon else _SCRIPT_PREFERENCES


def own_environment() -> Environment:
    chosen = current().install_folder
    return Environment.under(Path(chosen).expanduser().absolute() if chosen else None)


@cache  # panels ask on every redraw
def superseded_environments() -> list[Path]:
    """What 0.3.0 set up: in this Blender's folder, or for this Python in another version's."""
    if _IS_EXTENSION:
        own = Path(bpy.utils.extension_path_user(ADDON))
    else:
        own = Path(bpy.utils.user_resource("DATAFILES", path=ADDON))
    found = set(own.glob("environment-3.*"))
    if own.is_relative_to(user_root := Path(bpy.utils.resource_path("USER"))):
        within = own.relative_to(user_root) / "environment-{}.{}".format(*sys.version_info)
        found |= {each / within for each in user_root.parent.glob("[0-9]*")}
    return sorted(each for each in found if (each / "pyvenv.cfg").is_file())


_is_current = cache(Environment.is_current)


def forget_environments() -> None:
    """For after they have changed on disk."""
    _is_current.cache_clear()
    superseded_environments.cache_clear()


@cache
def _this_python_can_train() -> bool:
    is_bpy_module = not bpy.app.binary_path
    return is_bpy_module and all(find_spec(name) for name in ("torch", "numba"))


def has_packages() -> bool:
    """Whether Set Up has put anything on disk, whole or not."""
    own = own_environment()
    return own.folder.exists() or own.downloads.exists() or bool(superseded_environments())


def is_out_of_date() -> bool:
    """Whether another version of the add-on has set up, so that Set Up is an update."""
    own = own_environment()
    return not _is_current(own) and (own.receipt.is_file() or bool(superseded_environments()))


def backend_problem() -> str | None:
    if chosen := current().python_path:
        if not Path(chosen).expanduser().is_file():
            return f"There is no Python at {chosen}. Correct or clear Existing Python"
    elif not (_is_current(own_environment()) or _this_python_can_train()):
        if is_out_of_date():
            return "This version of NeRF Lab needs other packages. Press Update to install them"
        return "Press Set Up first: training needs PyTorch"
    return None


def backend_command() -> list[str]:
    forget_environments()  # another Blender may have removed or updated it
    if problem := backend_problem():
        raise NerfLabError(f"{problem}.")
    if chosen := current().python_path:
        return python_command(Path(chosen).expanduser())
    if _is_current(environment := own_environment()):
        environment.relink()
        return environment.command
    return python_command(sys.executable)
