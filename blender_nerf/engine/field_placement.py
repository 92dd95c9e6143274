"""Where the field stands in the scene, and Blender's cameras and viewports as it sees them."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any

import bpy
import numpy as np

from ...backend.core.camera import Camera, Floats
from ...backend.core.errors import NerfLabError
from ...backend.core.run import Run
from ..common.dataset_transform import Origin, moved, origin_of, scale_of

_PIVOT = "nerflab_pivot"  # the point of the field that sits at the empty's origin
_CUBE_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


def box_corners(bounds: Floats) -> Floats:
    return bounds.mean(0) + _CUBE_CORNERS * (bounds[1] - bounds[0]) / 2


@dataclass(frozen=True)
class Placement:
    world_to_field: Floats  # (4, 4)
    scale: float  # scene units per unit of the field
    crop: Floats | None  # (2, 3), in the field

    @classmethod
    def of(cls, depsgraph: Any, origin: Origin) -> Placement:
        settings = depsgraph.scene.nerflab
        placing, crop = np.eye(4), None
        if empty := settings.field_object:
            placing = np.array(empty.evaluated_get(depsgraph).matrix_world, float)
            linear, scale = placing[:3, :3], scale_of(placing)
            placing[:3, 3] -= linear @ np.array(empty.get(_PIVOT, (0, 0, 0)))
            if scale <= 0 or not np.allclose(linear.T @ linear / scale**2, np.eye(3), atol=1e-3):
                raise NerfLabError(f"Give {empty.name} the same positive scale on all three axes.")
        world_to_field = np.linalg.inv(placing @ origin.to_scene)
        if box := settings.crop_object:
            box_to_field = world_to_field @ np.array(box.evaluated_get(depsgraph).matrix_world)
            corners = _CUBE_CORNERS * box.empty_display_size @ box_to_field[:3, :3].T
            crop = np.stack([corners.min(0), corners.max(0)]) + box_to_field[:3, 3]
        return cls(world_to_field, 1 / scale_of(world_to_field), crop)

    def in_field(self, camera: Camera) -> Camera:
        return moved(camera, self.world_to_field)


def add_empties(scene: Any, run: Run) -> None:
    """Adds whichever of the two empties is missing, where it changes nothing."""
    to_scene = origin_of(run.dataset).to_scene
    bounds = np.array(run.bounds) @ to_scene[:3, :3].T + to_scene[:3, 3]
    settings, centre, half = scene.nerflab, bounds.mean(0), (bounds[1] - bounds[0]) / 2
    if not _is_in(scene, settings.field_object):
        empty = settings.field_object = bpy.data.objects.new("NeRF Field", None)
        empty.empty_display_type, empty.empty_display_size = "ARROWS", half.max()
        empty.location = empty[_PIVOT] = centre.tolist()
        scene.collection.objects.link(empty)
    if not _is_in(scene, settings.crop_object):
        box = settings.crop_object = bpy.data.objects.new("NeRF Crop", None)
        box.empty_display_type, box.empty_display_size = "CUBE", 1.0
        box.parent, box.scale, box.lock_rotation = settings.field_object, half, (True,) * 3
        box.location = centre - np.array(settings.field_object.get(_PIVOT, (0, 0, 0)))
        scene.collection.objects.link(box)


def _is_in(scene: Any, candidate: Any) -> bool:
    return candidate is not None and scene.objects.get(candidate.name) == candidate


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
