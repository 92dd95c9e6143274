"""The Blender add-on. Nothing is imported until it is registered, so workers can load one part.

Blender waits for `register`, so the parts named here import numpy, the readers and the exporter
only inside the functions that need them.
"""

from types import ModuleType


def _parts() -> list[ModuleType]:
    """In the order of registration. Each may have `CLASSES`, `HANDLERS`, `start` and `stop`."""
    from .common import thumbnails
    from .engine import connection, render_engine
    from .operators import activity, background, instant
    from .properties import portable_paths, scene_properties
    from .ui import backend_panel, overlay, panels

    return [
        *(backend_panel, portable_paths, scene_properties, thumbnails, connection, activity),
        *(background, instant, render_engine, overlay, panels),
    ]


def register() -> None:
    import bpy

    for part in _parts():
        for each in getattr(part, "CLASSES", ()):
            bpy.utils.register_class(each)
        for event, handler in getattr(part, "HANDLERS", {}).items():
            getattr(bpy.app.handlers, event).append(bpy.app.handlers.persistent(handler))
        if hasattr(part, "start"):
            part.start()


def unregister() -> None:
    import bpy

    for part in reversed(_parts()):
        if hasattr(part, "stop"):
            part.stop()
        for event, handler in getattr(part, "HANDLERS", {}).items():
            getattr(bpy.app.handlers, event).remove(handler)
        for each in reversed(getattr(part, "CLASSES", ())):
            bpy.utils.unregister_class(each)
