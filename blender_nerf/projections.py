"""Blender's viewports and render cameras, as the product's `Camera`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..backend.core.camera import Camera, Floats
from ..backend.core.errors import NerfLabError
from .placement import box_corners


def camera_from_projection(
    projection: Any, camera_to_world: Any, width: int, height: int
) -> Camera:
    """`projection` is an OpenGL matrix, as viewports and `calc_matrix_camera` give it."""
    matrix = np.array(projection, float)
    orthographic = bool(matrix[3, 3])
    shift_x, shift_y = matrix[:2, 3] if orthographic else -matrix[:2, 2]
    return Camera(
        width=width,
        height=height,
        fx=matrix[0, 0] * width / 2,
        fy=matrix[1, 1] * height / 2,
        cx=(1 + shift_x) * width / 2,
        cy=(1 - shift_y) * height / 2,
        camera_to_world=np.array(camera_to_world, float),
        orthographic=orthographic,
    )


def scene_camera(depsgraph: Any, camera_object: Any, width: int, height: int) -> Camera:
    if camera_object.data.type not in ("PERSP", "ORTHO"):
        raise NerfLabError(f"Make {camera_object.name} a perspective or orthographic camera.")
    render = depsgraph.scene.render
    evaluated = camera_object.evaluated_get(depsgraph)
    projection = evaluated.calc_matrix_camera(
        depsgraph, x=width, y=height, scale_x=render.pixel_aspect_x, scale_y=render.pixel_aspect_y
    )
    return camera_from_projection(projection, evaluated.matrix_world.normalized(), width, height)


def behind(camera: Camera, bounds: Floats) -> Camera:
    """An orthographic viewport sees what is behind its own position too, so step back."""
    nearest = ((box_corners(bounds) - camera.position) @ camera.forward).min()
    pose = camera.camera_to_world.copy()
    pose[:3, 3] += camera.forward * (nearest - 0.01 * np.linalg.norm(bounds[1] - bounds[0]))
    return replace(camera, camera_to_world=pose)
