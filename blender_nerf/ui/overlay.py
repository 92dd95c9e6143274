"""Draws the planned cameras and the subject's bounds while the NeRF tab is open."""

from __future__ import annotations

import sys
import threading
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

import bpy

from ...backend.core.errors import NerfLabError
from ..common import screen

if TYPE_CHECKING:
    from ...backend.core.camera import Floats

TAB = "NeRF"
COLOURS = {
    "train": (0.25, 0.55, 1.0, 0.9),
    "val": (0.3, 0.9, 0.4, 0.9),
    "test": (1.0, 0.55, 0.1, 0.9),
    "bounds": (1.0, 1.0, 1.0, 0.6),
}
_SETTLE_SECONDS = 0.15  # planning waits until a drag pauses


@dataclass
class Sketch:
    lines: dict[str, Floats] = field(default_factory=dict)  # pairs of points, by key of COLOURS
    rig: str = ""
    problem: str = ""
    stale: bool = True
    shown_in: set[int] = field(default_factory=set)  # areas


sketch = Sketch()
_handle: Any = None


def prepare_and_replan() -> float | None:
    """A timer. The first plan's imports each take a turn of their own."""
    for name in ("numpy", f"{__package__}.rig_lines"):
        if name not in sys.modules:
            import_module(name)
            return 0.0
    replan()
    return None


def replan() -> None:
    from .rig_lines import plan_lines

    try:
        (sketch.lines, sketch.rig), sketch.problem = plan_lines(bpy.context), ""
    except NerfLabError as error:
        sketch.lines, sketch.rig, sketch.problem = {}, "", str(error)
    bpy.context.view_layer.update()  # or planning's own scratch scene would count as a change
    sketch.stale = False
    screen.redraw_viewports()


def notice_tab(context: Any) -> None:
    """Opening the tab redraws only the sidebar."""
    if context.area.as_pointer() not in sketch.shown_in and _is_wanted(context):
        sketch.shown_in.add(context.area.as_pointer())
        screen.start_timer(screen.redraw_viewports)


def _is_wanted(context: Any) -> bool:
    space = context.space_data
    sidebar = next(region for region in context.area.regions if region.type == "UI")
    return bool(
        context.scene.nerflab.show_plan
        and space.show_region_ui
        and sidebar.active_panel_category == TAB
        and space.overlay.show_overlays
        and space.shading.type != "RENDERED"
        and space.region_3d.view_perspective != "CAMERA"
    )


def _draw() -> None:
    import gpu
    from gpu_extras.batch import batch_for_shader

    if not _is_wanted(bpy.context):
        sketch.shown_in.discard(bpy.context.area.as_pointer())
        return
    if sketch.stale:
        screen.start_timer(prepare_and_replan, _SETTLE_SECONDS)
    shader = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR")
    shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
    shader.uniform_float("lineWidth", bpy.context.preferences.system.pixel_size)
    gpu.state.blend_set("ALPHA")
    gpu.state.depth_test_set("LESS_EQUAL")
    for key, lines in sketch.lines.items():
        shader.uniform_float("color", COLOURS[key])
        batch_for_shader(shader, "LINES", {"pos": lines}).draw(shader)
    gpu.state.depth_test_set("NONE")
    gpu.state.blend_set("NONE")


def _invalidate(*_: Any) -> None:
    sketch.stale = True
    if threading.current_thread() is threading.main_thread():  # renders change frame in another
        screen.stop_timer(prepare_and_replan)


HANDLERS = dict.fromkeys(
    ("depsgraph_update_post", "frame_change_post", "load_post", "undo_post", "redo_post"),
    _invalidate,
)


def start() -> None:
    global _handle
    _handle = bpy.types.SpaceView3D.draw_handler_add(_draw, (), "WINDOW", "POST_VIEW")


def stop() -> None:
    bpy.types.SpaceView3D.draw_handler_remove(_handle, "WINDOW")
    _invalidate()
    screen.stop_timer(screen.redraw_viewports)
