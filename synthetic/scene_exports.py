"""The built-in scenes' names, each with the export settings that suit it. Needs no Blender."""

from __future__ import annotations

from .export_settings import ExportSettings

OBJECT_SCENES = ("demo", "texture", "thin", "metal", "glass", "cabinet")
LANDMARK_COLLECTION = "Landmark"

SCENE_EXPORTS: dict[str, ExportSettings] = {
    **dict.fromkeys(OBJECT_SCENES, ExportSettings()),
    "room": ExportSettings(rig="interior", background="world"),
    "landscape": ExportSettings(
        rig="band",
        elevation_deg=(3, 25),
        fov_deg=60,
        subject="collection",
        collection=LANDMARK_COLLECTION,
        background="world",
    ),
}
