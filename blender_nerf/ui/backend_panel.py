"""The add-on's preferences, and Set Up's buttons beside them."""

from __future__ import annotations

from typing import Any

import bpy
from bpy.props import EnumProperty, StringProperty

from ..common import preferences
from ..common.preferences import ADDON
from ..common.screen import paragraph
from ..operators import background
from .widgets import button, draw_status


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
        "install_folder": StringProperty(
            name="Install Folder",
            description="Where Set Up makes its folder, nerflab. Leave empty for your user's "
            "folder for application data",
            subtype="DIR_PATH",
        ),
        "wheel_folder": StringProperty(
            name="Wheel Folder",
            description="Set up without the internet, from a folder filled by `pip download`",
            subtype="DIR_PATH",
        ),
    }

    def draw(self, context: Any) -> None:

        draw_backend(self.layout)
        draw_status(self.layout)


CLASSES = (Preferences,)


def draw_backend(layout: Any) -> None:
    if problem := preferences.backend_problem():
        paragraph(layout, f"{problem}.", "INFO")
        if not (bpy.app.online_access or preferences.current().wheel_folder):
            layout.prop(bpy.context.preferences.system, "use_online_access")
    row = layout.row(align=True)
    row.scale_y = 1.3
    label = "Update" if preferences.is_out_of_date() else background.SetUp.bl_label
    row.operator(background.SetUp.bl_idname, text=label, icon="IMPORT")
    button(row, background.Doctor, "VIEWZOOM")
    if isinstance(chosen := preferences.current(), Preferences):
        column = layout.column()
        column.use_property_split, column.use_property_decorate = True, False
        for name in ("build", "install_folder", "wheel_folder", "python_path"):
            column.prop(chosen, name)
    if preferences.has_packages():
        button(layout, background.RemovePackages, "TRASH")
