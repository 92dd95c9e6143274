"""Keeps simulations from writing where a file tells them to.

Blender fills and clears disk caches whenever it evaluates a scene, even while opening one. So
each is pointed at a temporary copy before that.
"""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy

from ...backend.core.errors import NerfLabError

_FLUID_PARTS = ("config", "data", "noise", "mesh", "particles", "guiding")
_COPY_NAME = "cache"


@contextmanager
def caches_redirected() -> Iterator[None]:
    """For the file that is opened inside this block."""
    failures: list[OSError] = []
    scratch = Path(bpy.app.tempdir, f"caches-{uuid.uuid4().hex}")  # it goes when the worker does

    def copied(files: Iterator[tuple[Path, str]], name: str) -> str:
        # Blender would swallow an error, and go on with the remaining caches as they were saved.
        try:
            for file, relative in files:
                if file.is_file():
                    (scratch / name / relative).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, scratch / name / relative)
        except OSError as error:
            failures.append(error)
        return str(scratch / name)

    def redirect(*_: Any) -> None:
        for number, domain in enumerate(_fluid_domains()):
            domain.cache_directory = copied(_fluid_files(domain), f"fluid-{number}")
        for number, cache in enumerate(_point_caches()):
            # A baked one is only ever read.
            if (cache.use_disk_cache or cache.use_external) and not cache.is_baked:
                folder = copied(_point_files(cache), f"points-{number}")
                cache.use_external = True  # first, or renaming it would rename the saved files
                cache.name, cache.filepath = _COPY_NAME, folder

    bpy.app.handlers.load_post.append(bpy.app.handlers.persistent(redirect))
    try:
        yield
    finally:
        bpy.app.handlers.load_post.remove(redirect)
    if failures:
        raise _no_copy(failures[0])


def copy_point_caches(blend: Path, copy: Path) -> None:
    """Blender finds them by the name of the open file."""
    try:
        if _cache_folder(blend).is_dir():
            shutil.copytree(_cache_folder(blend), _cache_folder(copy))
    except OSError as error:
        raise _no_copy(error) from error


def _cache_folder(blend: Path) -> Path:
    return blend.with_name(f"blendcache_{blend.stem}")


def _no_copy(error: OSError) -> NerfLabError:
    return NerfLabError(
        f"Cannot make a working copy of a simulation's cache ({error}). Check its "
        f"permissions, and the free space in {bpy.app.tempdir}."
    )


def _modifiers() -> Iterator[Any]:
    return (modifier for thing in bpy.data.objects for modifier in thing.modifiers)


def _fluid_domains() -> list[Any]:
    return [m.domain_settings for m in _modifiers() if m.type == "FLUID" and m.domain_settings]


def _point_caches() -> list[Any]:
    owners = [scene.rigidbody_world for scene in bpy.data.scenes]
    owners += [system for thing in bpy.data.objects for system in thing.particle_systems]
    for modifier in _modifiers():
        canvas = getattr(modifier, "canvas_settings", None)
        owners += canvas.canvas_surfaces if canvas else [modifier]
    return [owner.point_cache for owner in owners if getattr(owner, "point_cache", None)]


def _fluid_files(domain: Any) -> Iterator[tuple[Path, str]]:
    """Each file, and its path in the copy."""
    for part in _FLUID_PARTS:
        for file in _path(domain.cache_directory, domain.id_data).glob(f"{part}/*_[0-9]*.*"):
            yield file, f"{part}/{file.name}"


def _point_files(cache: Any) -> Iterator[tuple[Path, str]]:
    owner = cache.id_data
    if cache.use_external:
        folder, prefix = _path(cache.filepath, owner), f"{cache.name}_"
    else:
        linked = owner.library and cache.use_library_path
        blend = _path(owner.library.filepath, None) if linked else Path(bpy.data.filepath)
        folder = _cache_folder(blend)
        prefix = f"{cache.name or owner.name.encode().hex().upper()}_"
    for file in folder.glob("*.bphys"):
        if file.name.startswith(prefix):
            yield file, f"{_COPY_NAME}_{file.name.removeprefix(prefix)}"


def _path(saved: str, owner: Any) -> Path:
    return Path(bpy.path.abspath(saved, library=owner and owner.library))
