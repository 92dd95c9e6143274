"""Holdouts and shadow catchers, which cut holes in a picture and so would carve a field."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..plan import Plan

_ON_THE_FLOOR = 0.02  # of the subject's diagonal


def is_holdout(thing: Any, view_layer: Any) -> bool:
    """By its own switches, its collection's, or its materials."""
    if thing.is_holdout or thing.is_shadow_catcher or thing.holdout_get(view_layer=view_layer):
        return True
    return {node and node.type for node in surface_shaders(thing)} == {"HOLDOUT"}


def surface_shaders(thing: Any) -> list[Any]:
    """For each material, the node that gives its surface; None if it has none, as fog has none."""
    trees = [slot.material and slot.material.node_tree for slot in thing.material_slots]
    outputs = [tree and tree.get_output_node("CYCLES") for tree in trees]
    return [
        next((link.from_node for link in each.inputs["Surface"].links), None) if each else thing
        for each in outputs
    ]


def hide_holdouts(depsgraph: Any, plan: Plan) -> list[str]:
    """They still shade the subject. A floor that only catches its shadow stays."""
    lowest = min(plan.bounds[0, 2], *(shot.camera.position[2] for shot in plan.shots))
    floor = lowest + _ON_THE_FLOOR * np.linalg.norm(np.ptp(plan.bounds, axis=0))
    hidden = []
    for thing in depsgraph.view_layer.objects:
        if thing.hide_render or not thing.visible_camera:
            continue
        if not is_holdout(thing, depsgraph.view_layer):
            continue
        evaluated = thing.evaluated_get(depsgraph)
        top = (np.c_[evaluated.bound_box, np.ones(8)] @ evaluated.matrix_world[2]).max()
        if not (thing.is_shadow_catcher and top <= floor):
            hidden.append(thing)
    for thing in hidden:
        thing.visible_camera = thing.is_shadow_catcher = False
    names = ", ".join(sorted(thing.name for thing in hidden))
    return [f"Hidden, since they would cut holes in the subject: {names}."] if hidden else []
