"""Opens a scene file in the worker's own Blender. Nothing in the file is run or written to."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import bpy

from ...backend.core.errors import NerfLabError
from ...backend.core.monitor import SILENT, Monitor
from .caches import caches_redirected
from .cameras import own_camera
from .gltf_remedies import missing_extension, remedy_for
from .render_device import wants_gpu
from .subject import imported_results

_OLDEST_BLENDER = (4, 5)


def start_empty() -> None:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)


def open_scene(path: Path) -> None:
    if bpy.app.version < _OLDEST_BLENDER:
        raise NerfLabError(
            f"{bpy.app.binary_path or 'bpy'} is Blender {bpy.app.version_string}. Set "
            "NERFLAB_BLENDER to version 4.5 or later."
        )
    try:
        if path.suffix.lower() == ".blend":
            with caches_redirected():
                bpy.ops.wm.open_mainfile(filepath=str(path), load_ui=False, use_scripts=False)
        else:
            start_empty()
            bpy.ops.import_scene.gltf(filepath=str(path), disable_bone_shape=True)
    except RuntimeError as error:
        failure = f"Blender {bpy.app.version_string} cannot open {path}"
        if extension := missing_extension(str(error).replace(str(path), "")):
            raise NerfLabError(f"{failure}. {remedy_for(extension, path)}") from error
        # An importer's failure arrives as a whole traceback, whose last exception says why.
        lines = [line for line in str(error).splitlines() if "Error" in line] or [str(error)]
        reason = lines[-1].removeprefix("Error: ").rstrip(". ")
        raise NerfLabError(
            f"{failure} ({reason}). Check that the file is complete and not from a newer Blender."
        ) from error
    if bpy.context.mode != "OBJECT":  # a file keeps the mode it was saved in
        bpy.ops.object.mode_set(mode="OBJECT")


def evaluate_as_rendered(scene: Any, view_layer: Any) -> None:
    """Scripts can measure only the viewport's version of a scene, so make that the render's."""

    def reveal(layer: Any) -> None:
        layer.hide_viewport = False
        for child in layer.children:
            reveal(child)

    scene.camera = own_camera(scene)
    bpy.data.batch_remove(imported_results(scene))
    reveal(view_layer.layer_collection)
    for collection in bpy.data.collections:
        collection.hide_viewport = collection.hide_render
    for thing in bpy.data.objects:
        thing.hide_viewport = thing.hide_render and thing.type != "CAMERA"
        thing.show_instancer_for_viewport = thing.show_instancer_for_render
        for modifier in thing.modifiers:
            modifier.show_viewport = modifier.show_render
    for thing in list(view_layer.objects):
        thing.hide_set(False, view_layer=view_layer)
    # A camera in an excluded collection is not evaluated, so would ignore its parent.
    for camera in [each for each in scene.objects if each.type == "CAMERA"]:
        if scene.collection not in camera.users_collection:
            scene.collection.objects.link(camera)


def survey_scene(path: str, monitor: Monitor = SILENT) -> dict[str, Any]:
    """Its textures, libraries and caches, and whether Cycles would look for a GPU."""
    open_scene(Path(path))
    files = dict.fromkeys(bpy.utils.blend_paths(absolute=True))
    # Most files link Blender's own brushes, which lie elsewhere on each machine.
    bundled = Path(bpy.utils.system_resource("DATAFILES")).resolve()
    return {
        "files": [file for file in files if not Path(file).resolve().is_relative_to(bundled)],
        "gpu": wants_gpu(bpy.context.scene),
    }
