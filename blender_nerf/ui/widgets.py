"""The pieces that the panels and the preferences are drawn from."""

from __future__ import annotations

import math
from typing import Any

import bpy

from ...backend.core.settings.options import Settings
from ..common import thumbnails
from ..common.screen import paragraph
from ..operators import instant
from ..operators.activity import Activity
from ..properties.setting_groups import relevant_options

_MOST_MESSAGE_LINES = 8
_UNIT_PX = 20  # of `template_icon`'s scale
_MARGINS_PX = 60


def button(layout: Any, operator: Any, icon: str = "NONE") -> None:
    layout.row(align=True).operator(operator.bl_idname, icon=icon)


def section(layout: Any, title: str, key: str) -> Any:
    """The layout of a part that starts closed, or None while it is closed."""
    header, body = layout.panel(f"nerflab_{key}", default_closed=True)
    header.label(text=title)
    return body


def draw_settings(layout: Any, settings: type[Settings], group: Any, main: tuple[str, ...]) -> None:
    options = {name: default for name, (default, _) in relevant_options(settings, group).items()}

    def draw(target: Any, names: list[str]) -> None:
        column = target.column()
        column.use_property_split, column.use_property_decorate = True, False
        for name in names:
            if name == "collection":
                column.prop_search(group, name, bpy.data, "collections")
            elif options[name] is not None:
                column.prop(group, name)
            else:
                row = column.row(align=True, heading=group.bl_rna.properties[name].name)
                row.prop(group, f"use_{name}", text="")
                value = row.row(align=True)
                value.active, value.use_property_split = getattr(group, f"use_{name}"), False
                value.prop(group, name, text="")

    draw(layout, [name for name in main if name in options])
    more = [name for name in options if name not in main]
    if more and (body := section(layout, "More Settings", f"more_{settings.__name__}")):
        draw(body, more)


def draw_thumbnails(layout: Any, captions: dict[str, str]) -> None:
    shown = {name: caption for name, caption in captions.items() if thumbnails.icon(name)}
    if not shown:
        return
    width_px = bpy.context.region.width / bpy.context.preferences.system.ui_scale - _MARGINS_PX
    row = layout.row(align=True)
    for name, caption in shown.items():
        column = row.column(align=True)
        column.template_icon(thumbnails.icon(name), scale=width_px / len(captions) / _UNIT_PX)
        if caption:
            label = column.row()
            label.alignment = "CENTER"
            label.label(text=caption)


def draw_status(layout: Any) -> None:
    activity = Activity.latest
    if activity is None:
        return
    box = layout.box()
    if activity.running:
        text = "Stopping" if activity.stop_requested else activity.stage
        if activity.seconds_left is not None and not activity.stop_requested:
            text += ", {}:{:02} left".format(*divmod(round(activity.seconds_left), 60))
        row = box.row(align=True)
        row.progress(factor=activity.fraction, text=text)
        row.operator(instant.Stop.bl_idname, text="", icon="CANCEL")
        if activity.seconds_afterwards and activity.seconds_left is not None:
            minutes = math.ceil((activity.seconds_left + activity.seconds_afterwards) / 60)
            box.label(text=f"About {minutes} min to go in all", icon="TIME")
    else:
        _draw_ending(box, activity)
    if activity.notes:
        header, body = box.panel("nerflab_notes")
        header.label(text=f"Notes ({len(activity.notes)})", icon="INFO")
        for note in activity.notes if body else ():
            paragraph(body, note)


def _draw_ending(layout: Any, activity: Activity) -> None:
    lines = activity.message.strip().splitlines()
    if activity.failed and len(lines) > _MOST_MESSAGE_LINES:  # a log, whose last line says the most
        lines = [lines[0], lines[-1]]
    message = layout.column()
    message.alert = activity.failed
    is_well = not (activity.failed or activity.is_alarming)
    paragraph(message, "\n".join(lines), "CHECKMARK" if is_well else "ERROR")
    if activity.picture:
        draw_thumbnails(layout, {"finding": ""})
    if activity.failed or activity.details or len(lines) > 1:
        row = layout.row(align=True)
        if activity.picture:
            button(row, instant.OpenFinding, "FULLSCREEN_ENTER")
        else:
            button(row, instant.CopyMessage, "COPYDOWN")
        row.operator(instant.Dismiss.bl_idname, text="", icon="X")
    if activity.details and (body := section(layout, "Details", "details")):
        for line in activity.details:
            paragraph(body, line)
