"""Places cameras in the free space of a room.

Face normals cannot tell a room from the inside of a cupboard, since people model both as boxes.
Sight lines can: the room is the widest group of enclosed places that see one another.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from mathutils.bvhtree import BVHTree

from ...backend.core.camera import Floats, look_at
from ...backend.core.errors import NerfLabError
from ...backend.core.spacing import GOLDEN_ANGLE_RAD, farthest_first
from ..rigs import Poses, all_around, split_rng
from .subject import rendered_instances, to_world, vertex_positions

_CLEARANCE = 0.12  # of the room's smallest dimension
_FEWEST_CANDIDATES = 600
_PROBE_RAYS = 24
_NEIGHBOURS = 12
_PITCH_RAD = math.radians(30)
_HEADINGS_TRIED = 8
_MOST_TRIANGLES = 10_000_000


def interior_poses(depsgraph: Any, bounds: Floats, counts: Mapping[str, int], seed: int) -> Poses:
    surfaces = _surfaces(depsgraph)
    clearance = _CLEARANCE * np.ptp(bounds, axis=0).min()
    wanted = sum(counts.values())
    rng = split_rng(seed, "train")
    places = rng.uniform(bounds[0], bounds[1], (max(_FEWEST_CANDIDATES, 8 * wanted), 3))
    places = places[[surfaces.find_nearest(place, clearance)[0] is None for place in places]]
    places = _widest_group(surfaces, _enclosed(surfaces, places))
    if len(places) < wanted or not clearance:
        raise NerfLabError(
            f"The interior rig found no room with free space for {wanted} cameras. Make the "
            "room's walls the subject, or choose a rig that looks from outside."
        )
    # The outermost places come first and go to training, so held-out views lie among them.
    spread = (places[index] for index in farthest_first(places, places.mean(0)))
    poses: Poses = {}
    for split, count in counts.items():
        start_rad = split_rng(seed, split).uniform(0, math.tau)
        poses[split] = [
            _looking_around(surfaces, next(spread), start_rad, index, clearance)
            for index in range(count)
        ]
    return poses


def _surfaces(depsgraph: Any) -> Any:
    vertices: list[list[float]] = []
    triangles: list[list[int]] = []
    for instance, _ in rendered_instances(depsgraph):
        if instance.object.type == "MESH":
            mesh = instance.object.data
            corners = np.empty((len(mesh.loop_triangles), 3), np.int32)
            if len(triangles) + len(corners) > _MOST_TRIANGLES:
                raise NerfLabError(
                    f"The interior rig takes at most {_MOST_TRIANGLES:,} triangles. Place cameras "
                    "yourself and choose the cameras or animation rig."
                )
            mesh.loop_triangles.foreach_get("vertices", corners.ravel())
            triangles += (corners + len(vertices)).tolist()
            vertices += to_world(vertex_positions(mesh), instance.matrix_world).tolist()
    return BVHTree.FromPolygons(vertices, triangles, all_triangles=True)


def _enclosed(surfaces: Any, places: Floats) -> Floats:
    """The places that are about as walled in as any; a room may lack its ceiling or a wall."""
    rays = all_around(_PROBE_RAYS).tolist()
    hits = np.array(
        [sum(surfaces.ray_cast(p, ray)[0] is not None for ray in rays) for p in places.tolist()]
    )
    walled = hits > _PROBE_RAYS / 2
    if walled.any():
        walled &= hits >= 0.75 * np.median(hits[walled])
    return places[walled]


def _widest_group(surfaces: Any, places: Floats) -> Floats:
    group = np.arange(len(places))
    for index, place in enumerate(places):
        distances = np.linalg.norm(places - place, axis=1)
        for other in np.argsort(distances)[1 : _NEIGHBOURS + 1]:
            if group[other] != group[index]:
                blocked = surfaces.ray_cast(place, places[other] - place, distances[other])[0]
                if blocked is None:
                    group[group == group[other]] = group[index]
    groups = (places[group == label] for label in np.unique(group))
    return max(groups, key=lambda each: np.ptp(each, axis=0).prod(), default=places)


def _looking_around(
    surfaces: Any, place: Floats, start_rad: float, index: int, clearance: float
) -> Floats:
    """Successive views turn and nod evenly, and turn on rather than stare at a near wall."""
    pitch_rad = _PITCH_RAD * (2 * ((index + 0.5) * math.sqrt(2) % 1) - 1)
    headings = start_rad + GOLDEN_ANGLE_RAD * (index + np.arange(_HEADINGS_TRIED))
    rays = [np.array([math.cos(h), math.sin(h), math.tan(pitch_rad)]) for h in headings]
    far_enough = 5 * clearance
    ray = max(rays, key=lambda r: surfaces.ray_cast(place, r, far_enough)[3] or far_enough)
    return look_at(place, place + ray)
