"""Built-in procedural scenes: the demo, five objects that are each hard in their own way, and
two whole scenes."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ....backend.core.camera import look_at
from ....backend.core.errors import NerfLabError
from ....backend.core.monitor import SILENT, Monitor
from ...scene_exports import OBJECT_SCENES
from ..cameras import add_camera
from ..lighting import add_studio_light
from ..loading import start_empty
from .cabinet import cabinet
from .modelling import (
    BLUE,
    CREAM,
    GREEN,
    NAVY,
    ORANGE,
    PURPLE,
    RAINBOW,
    RED,
    TEAL,
    YELLOW,
    ball,
    box,
    cone,
    monkey,
    patterned,
    plain,
    ring,
    wires,
)
from .whole_scenes import landscape, room


def save_scene(name: str, path: str | Path, monitor: Monitor = SILENT) -> dict[str, Any]:
    """A worker's task: it replaces whatever this Blender has open."""
    path = Path(path).absolute()
    if name not in SCENES:
        raise NerfLabError(f'No built-in scene is named "{name}"; there are {", ".join(SCENES)}.')
    if path.exists():
        raise NerfLabError(f"{path} already exists. Choose another name.")
    monitor.progress("Building", 0, 1)
    start_empty()
    scene = bpy.context.scene
    scene.render.engine, scene.view_settings.view_transform = "CYCLES", "Standard"
    scene.cycles.samples, scene.cycles.diffuse_bounces = 32, 2
    scene.cycles.caustics_reflective = scene.cycles.use_denoising = False
    scene.camera = add_camera(scene, 0.1, 100)
    scene.camera.name, scene.camera.data.lens = "Camera", 110
    scene.camera.matrix_world = Matrix(look_at(np.array([2, -4, 2.4]), np.array([0, 0, 0.5])))
    if name in OBJECT_SCENES:
        add_studio_light(scene)
    SCENES[name](scene)
    path.parent.mkdir(parents=True, exist_ok=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(path))
    monitor.progress("Building", 1, 1)
    return {"scene": str(path)}


def _around(radius: float, turn: float, height: float) -> tuple[float, float, float]:
    return radius * math.cos(math.tau * turn), radius * math.sin(math.tau * turn), height


def _tray(material: Any) -> None:
    cone((0, 0, -0.12), (1.2, 1.2), 0.12, material)


def _demo(scene: Any) -> None:
    """Toys on a tray."""
    scene.cycles.max_bounces = 3
    _tray(plain((0.3, 0.42, 0.55)))
    ring((0, 0, -0.04), 1.2, 0.075, plain(NAVY))
    cone((0, 0, 0), (0.34, 0.26), 0.5, patterned("Wave", 1.6, (CREAM, RED)))
    monkey((-0.07, 0.17, 0.96), 1.05, plain(ORANGE, 0.45))
    for level, colour in enumerate((BLUE, TEAL, GREEN, YELLOW)):
        ring(_around(0.78, 0.52, 0.075 + 0.135 * level), 0.22 - 0.045 * level, 0.075, plain(colour))
    ball(_around(0.78, 0.52, 0.61), 0.1, plain(RED))
    ball(_around(0.8, 0.72, 0.22), 0.22, patterned("Checker", 4.5, (BLUE, CREAM)))
    box(_around(0.8, 0.97, 0.18), 0.36, plain(PURPLE), 0.5)
    box(_around(0.8, 0.97, 0.48), 0.24, plain(YELLOW), 1.1)
    ball(_around(0.92, 0.85, 0.11), 0.11, plain(RED, 0.35))
    cone(_around(0.8, 0.16, 0), (0.06, 0.06), 0.2, plain((0.25, 0.1, 0.03)))
    for level in range(3):
        cone(
            _around(0.8, 0.16, 0.17 + 0.19 * level), (0.28 - 0.06 * level, 0.02), 0.32, plain(GREEN)
        )
    ball(_around(0.8, 0.34, 0.2), 0.2, patterned("Voronoi", 7, RAINBOW))


def _texture(scene: Any) -> None:
    """Plain shapes under dense patterns."""
    _tray(patterned("Voronoi", 20, (NAVY, TEAL, CREAM, ORANGE)))
    ball((0, 0.15, 0.55), 0.55, patterned("Voronoi", 24, RAINBOW))
    box(_around(0.8, 0.62, 0.24), 0.48, patterned("Checker", 19, (RED, CREAM)), 0.4)
    cone(_around(0.8, 0.88, 0), (0.25, 0.18), 0.8, patterned("Wave", 6, (NAVY, YELLOW)))
    ball(_around(0.9, 0.13, 0.22), 0.22, patterned("Noise", 16, (BLUE, CREAM, GREEN, NAVY)))


def _thin(scene: Any) -> None:
    """A tower of straight rods, a coil and a tuft, a pixel or two thick at 400 pixels."""
    turns = np.arange(20) / 20
    for twist, colour in ((0.3, RED), (-0.3, BLUE)):
        rods = [np.array([_around(0.75, t, 0), _around(0.55, t + twist, 1.4)]) for t in turns]
        wires(rods, 0.008, plain(colour))
    ring((0, 0, 0), 0.75, 0.025, plain(NAVY))
    ring((0, 0, 1.4), 0.55, 0.02, plain(NAVY))
    coil = np.array([_around(1 - 0.25 * t, 5 * t, 1.1 * t) for t in np.linspace(0, 1, 400)])
    wires([coil], 0.012, plain(ORANGE))
    along = np.linspace(0, 1, 16)[:, None]
    tips = np.random.default_rng(0).uniform((-0.5, -0.5, 1.5), (0.5, 0.5, 2), (24, 3))
    wires([tip * along ** np.array([4, 4, 1]) for tip in tips], 0.006, plain(GREEN))


def _metal(scene: Any) -> None:
    """Polished and brushed metal, with a patterned tray and bright balls to reflect."""
    scene.cycles.samples = 64
    _tray(patterned("Checker", 2.5, (NAVY, CREAM)))
    monkey((0, 0.1, 0.62), 1.15, plain((1.0, 0.72, 0.25), 0.22, Metallic=1))
    ball(_around(0.8, 0.62, 0.32), 0.32, plain((0.9, 0.9, 0.92), 0.05, Metallic=1))
    ring(_around(0.8, 0.9, 0.33), 0.24, 0.09, plain((0.95, 0.45, 0.3), 0.15, Metallic=1), 1.57)
    cone(_around(0.85, 0.28, 0), (0.22, 0.22), 0.6, plain((0.4, 0.55, 0.9), 0.3, Metallic=1))
    for turn, colour in ((0.08, RED), (0.45, GREEN), (0.76, BLUE)):
        ball(_around(0.95, turn, 0.13), 0.13, plain(colour))


def _glass(scene: Any) -> None:
    """Clear and tinted solids that refract a coloured tray and one another."""
    scene.cycles.samples, scene.cycles.blur_glossy, scene.cycles.sample_clamp_indirect = 64, 2, 3

    def glass(tint: tuple[float, float, float]) -> Any:
        return plain(tint, 0, Transmission_Weight=1, IOR=1.45, Specular_IOR_Level=0.5)

    _tray(patterned("Voronoi", 3.5, (TEAL, CREAM, ORANGE, NAVY)))
    ball((0, 0.1, 0.505), 0.5, glass((1, 1, 1)))
    box(_around(0.8, 0.62, 0.225), 0.44, glass((0.6, 0.85, 1)), 0.5)
    ring(_around(0.8, 0.88, 0.345), 0.24, 0.1, glass((1, 0.7, 0.6)), 1.57)
    cone(_around(0.88, 0.15, 0), (0.2, 0.02), 0.8, plain(RED))
    ball(_around(0.9, 0.38, 0.18), 0.18, plain(YELLOW))


SCENES: dict[str, Callable[[Any], None]] = {
    "demo": _demo,
    "texture": _texture,
    "thin": _thin,
    "metal": _metal,
    "glass": _glass,
    "cabinet": cabinet,
    "room": room,
    "landscape": landscape,
}
