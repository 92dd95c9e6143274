"""What the scene's camera sees, and what stands around it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...backend.core.camera import Camera, Floats
from ...backend.core.spacing import lattice
from .cameras import read_camera

_FRAME_RAYS = 16  # along each side
_RAYS_AROUND = 96
_ENCLOSED_SHARE = 0.8
_MOST_PASSED_THROUGH = 8


@dataclass(frozen=True)
class Hit:
    distance: float = np.inf
    owner: str = ""


class Sight:
    def __init__(self, depsgraph: Any, camera: Camera) -> None:
        self._depsgraph, self.camera = depsgraph, camera
        pixels = camera.resized(_FRAME_RAYS, _FRAME_RAYS)
        rays = pixels.unproject(pixels.pixel_centres(), np.ones(1)).reshape(-1, 3) - camera.position
        self.frame_rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
        self.rays_around = lattice(_RAYS_AROUND)

    @classmethod
    def of(cls, scene: Any, depsgraph: Any) -> Sight | None:
        """None unless the scene has a perspective camera."""
        thing = scene.camera and scene.camera.evaluated_get(depsgraph)
        if not thing or getattr(thing.data, "type", "") != "PERSP":
            return None
        if not thing.matrix_world.determinant():
            return None
        return cls(depsgraph, read_camera(thing, scene.render))

    def cast(self, origin: Floats, direction: Floats) -> Hit:
        """The first surface that a render would show. `direction` has length 1."""
        travelled = 0.0
        for _ in range(_MOST_PASSED_THROUGH):
            start = origin + direction * travelled
            found, point, _, _, thing, _ = self._depsgraph.scene.ray_cast(
                self._depsgraph, start, direction
            )
            if not found:
                break
            travelled += float(np.linalg.norm(np.array(point) - start))
            if _stops_light(thing.original):
                return Hit(travelled, thing.original.name_full)
            travelled += 1e-4 * max(travelled, float(np.abs(start).max()))
        return Hit()

    @cached_property
    def in_frame(self) -> list[Hit]:
        return [self.cast(self.camera.position, ray) for ray in self.frame_rays]

    @cached_property
    def around(self) -> list[Hit]:
        return [self.cast(self.camera.position, ray) for ray in self.rays_around]

    @property
    def is_enclosed(self) -> bool:
        return bool(np.mean([bool(hit.owner) for hit in self.around]) >= _ENCLOSED_SHARE)

    def running_out_of_frame(self) -> set[str]:
        """The objects that reach at least two edges of the picture."""
        owners = np.array([hit.owner for hit in self.in_frame]).reshape(_FRAME_RAYS, -1)
        edges = owners[0], owners[-1], owners[:, 0], owners[:, -1]
        counts = Counter(str(name) for edge in edges for name in set(edge) if name)
        return {name for name, count in counts.items() if count >= 2}

    def frames(self, points: Floats) -> Any:
        """Which of the points lie within the picture, hidden or not."""
        with np.errstate(all="ignore"):
            pixels, depth = self.camera.project(points)
        size = [self.camera.width, self.camera.height]
        return (depth > 0) & ((pixels >= 0) & (pixels <= size)).all(axis=-1)


def _stops_light(thing: Any) -> bool:
    """A box that only holds fog does not."""
    if thing.hide_render or not thing.visible_camera:
        return False
    trees = [slot.material and slot.material.node_tree for slot in thing.material_slots]
    outputs = [tree and tree.get_output_node("CYCLES") for tree in trees]
    return not outputs or any(not each or each.inputs["Surface"].is_linked for each in outputs)
