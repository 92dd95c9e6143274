import itertools
import json
from pathlib import Path

import bpy
import numpy as np
import OpenEXR
import pytest
from nerflab.backend.core.monitor import SILENT
from nerflab.backend.core.readers import read_cameras
from nerflab.synthetic.blender.export import export_open
from nerflab.synthetic.blender.loading import open_scene, start_empty
from nerflab.synthetic.blender.shading import node_tree_of
from nerflab.synthetic.export_settings import ExportSettings
from nerflab.synthetic.record import settings_for
from PIL import Image


class Exported:
    """A dataset folder, read with other libraries than wrote it."""

    def __init__(self, folder, result):
        self.folder, self.result = folder, result
        self.notes = " ".join(result["notes"])
        self.record = self.json("nerflab/export.json")

    def json(self, name="transforms_train.json"):
        return json.loads((self.folder / name).read_text())

    def cameras(self, split="train"):
        return [view.camera for view in read_cameras(self.folder / f"transforms_{split}.json")]

    def image(self, index=0, suffix=".png", split="train"):
        path = self.folder / f"{split}/{split}_{index:04d}{suffix}"
        if path.suffix == ".png":
            return np.asarray(Image.open(path))
        (channel,) = OpenEXR.File(str(path)).channels().values()
        return channel.pixels.astype(np.float32)

    def surface(self, index=0):
        """The points that one training view's depth map describes."""
        camera, depth = self.cameras()[index], self.image(index, ".depth.exr")
        return camera.unproject(camera.pixel_centres(), depth)[depth > 0]


class Workshop:
    """Builds small scenes and exports them."""

    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count()

    @property
    def scene(self):
        return bpy.context.scene

    def add(self, shape, name=None, glow=None, **arguments):
        getattr(bpy.ops.mesh, f"primitive_{shape}_add")(**arguments)
        thing = bpy.context.view_layer.objects.active
        thing.name = name or thing.name
        if glow:
            material = bpy.data.materials.new("Glow")
            tree = node_tree_of(material)
            emission = tree.nodes.new("ShaderNodeEmission")
            emission.inputs["Color"].default_value = (*glow, 1)
            tree.links.new(emission.outputs[0], tree.nodes["Material Output"].inputs[0])
            thing.data.materials.append(material)
        return thing

    def paint(self, thing, image):
        tree = thing.active_material.node_tree
        texture = tree.nodes.new("ShaderNodeTexImage")
        texture.image = image
        tree.links.new(texture.outputs["Color"], tree.nodes["Emission"].inputs["Color"])
        return texture

    def camera(self, location=(0, 0, 6), rotation=(0, 0, 0), name="Camera", **lens):
        camera = bpy.data.objects.new(name, bpy.data.cameras.new(name))
        camera.location, camera.rotation_euler = location, rotation
        for key, value in lens.items():
            setattr(camera.data, key, value)
        self.scene.collection.objects.link(camera)
        self.scene.camera = camera
        return camera

    def collection(self, name, *members):
        collection = bpy.data.collections.new(name)
        self.scene.collection.children.link(collection)
        for member in members:
            member.users_collection[0].objects.unlink(member)
            collection.objects.link(member)
        return collection

    def animate(self, owner, path, values_by_frame):
        for frame, value in values_by_frame.items():
            setattr(owner, path, value)
            owner.keyframe_insert(path, frame=frame)
        self.scene.frame_start, self.scene.frame_end = min(values_by_frame), max(values_by_frame)
        self.scene.frame_set(self.scene.frame_start)

    def options(self, **options):
        tiny = {"train_views": 2, "val_views": 0, "test_views": 0, "samples": 2}
        return {**tiny, "resolution": (24, 24), "denoise": False, **options}  # for exact colours

    def settings(self, **options):
        return ExportSettings(**self.options(**options))

    def save(self, name="scene.blend"):
        bpy.ops.wm.save_as_mainfile(filepath=str(self.folder / name))
        return self.folder / name

    def reopen(self):
        open_scene(self.folder / "scene.blend")
        return self

    def export(self, out=None, monitor=SILENT, **options):
        """In this process, which is quick but uses the scene up."""
        out = out or self.folder / f"dataset{next(self._numbers)}"
        settings = self.settings(**options)
        return self.read(export_open(bpy.context, out, settings, monitor, "the scene"))

    def resume(self, out, **given):
        """With the export's own settings, on the saved scene."""
        self.reopen()
        settings = settings_for(out, {"resume": True, **given})
        return self.read(export_open(bpy.context, out, settings, SILENT, "the scene"))

    def read(self, result):
        return Exported(Path(result["dataset"]), result)

    def files(self, folder):
        found = (path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


@pytest.fixture
def shop(tmp_path):
    start_empty()
    return Workshop(tmp_path)
