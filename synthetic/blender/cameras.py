"""Between Blender's camera objects and the product's `Camera`."""

from __future__ import annotations

from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...backend.core.camera import Camera, Floats
from ...backend.core.errors import NerfLabError

_SENSOR_MM = 100.0  # wide, so that even extreme angles need no lens under Blender's 1 mm
_REFUSED_TYPES = {"ORTHO": "orthographic", "PANO": "panoramic"}

REPLACED_CAMERA = "nerflab_replaced"  # on a compared view's camera, while it is the scene's


def own_camera(scene: Any) -> Any:
    """The user's, even after the list of scores has jumped to another."""
    return scene.camera and (scene.camera.get(REPLACED_CAMERA) or scene.camera)


def rigid_pose(matrix_world: Any) -> Floats:
    """Drops scale, shear and mirroring, and keeps the line of sight."""
    pose = np.array(matrix_world, dtype=float)
    back = pose[:3, 2] / np.linalg.norm(pose[:3, 2])
    right = np.cross(pose[:3, 1], back)
    right /= np.linalg.norm(right)
    pose[:3, :3] = np.stack([right, np.cross(back, right), back], axis=1)
    return pose


def read_camera(evaluated: Any, render: Any, size: tuple[int, int] | None = None) -> Camera:
    """What Blender would render through an evaluated camera object, at `size` or the scene's."""
    lens = evaluated.data
    if evaluated.type != "CAMERA" or lens.type != "PERSP":
        kind = _REFUSED_TYPES.get(getattr(lens, "type", ""), "not a perspective camera")
        raise NerfLabError(
            f'The camera "{evaluated.name}" is {kind}, which NeRF datasets cannot describe. '
            "Set its type to Perspective, or choose another rig."
        )
    if evaluated.matrix_world.determinant() == 0:
        raise NerfLabError(f'The camera "{evaluated.name}" has a scale of zero. Set it to one.')
    width, height = size or (
        render.resolution_x * render.resolution_percentage // 100,
        render.resolution_y * render.resolution_percentage // 100,
    )
    aspect = render.pixel_aspect_y / render.pixel_aspect_x
    fit = lens.sensor_fit
    sensor_mm = lens.sensor_height if fit == "VERTICAL" else lens.sensor_width
    horizontal = fit == "HORIZONTAL" or (fit == "AUTO" and width >= height * aspect)
    sensor_px = width if horizontal else height * aspect
    fx = lens.lens / sensor_mm * sensor_px
    cx = width / 2 - lens.shift_x * sensor_px
    cy = height / 2 + lens.shift_y * sensor_px / aspect
    return Camera(width, height, fx, fx / aspect, cx, cy, rigid_pose(evaluated.matrix_world))


def add_camera(scene: Any, clip_start: float, clip_end: float) -> Any:
    """A plain camera object: no parent, constraint, animation or depth of field."""
    lens = bpy.data.cameras.new("NeRF Lab")
    lens.sensor_fit, lens.sensor_width = "HORIZONTAL", _SENSOR_MM
    lens.clip_start, lens.clip_end = clip_start, clip_end
    camera_object = bpy.data.objects.new("NeRF Lab", lens)
    camera_object.rotation_mode = "QUATERNION"  # Euler angles lose precision near their poles
    scene.collection.objects.link(camera_object)
    return camera_object


def set_lens(lens: Any, camera: Camera) -> None:
    """Its sensor must be fitted to the image's width."""
    lens.lens = camera.fx / camera.width * lens.sensor_width
    lens.shift_x = 0.5 - camera.cx / camera.width
    lens.shift_y = (camera.cy - camera.height / 2) * (camera.fx / camera.fy) / camera.width


def aim(camera_object: Any, render: Any, camera: Camera) -> None:
    """Makes an object from `add_camera`, and the render size, match `camera`."""
    aspect = camera.fx / camera.fy
    camera_object.matrix_world = Matrix(camera.camera_to_world.tolist())
    set_lens(camera_object.data, camera)
    for name, value in {
        "resolution_x": camera.width,
        "resolution_y": camera.height,
        "resolution_percentage": 100,
        "pixel_aspect_x": max(1.0, 1 / aspect),
        "pixel_aspect_y": max(1.0, aspect),
    }.items():
        if getattr(render, name) != np.float32(value):  # any assignment re-evaluates the scene
            setattr(render, name, value)
