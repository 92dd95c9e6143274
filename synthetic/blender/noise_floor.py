"""How well a perfect model would score against test views that still have Cycles' noise."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np

from ...backend.core.camera import Floats
from ...backend.core.files.atomic import write_json
from ...backend.core.noise_floor import NOISE_FILE
from ...backend.core.spacing import some_of
from ..transforms_files import COLOUR
from .image_files import read_image
from .view_rendering import Renderer

_VIEWS = 2
_LEAST_ERROR = 1 / 255**2 / 12  # of rounding to bytes


def write_noise_floor(renderer: Renderer, out: Path) -> None:
    """Two renders with different seeds differ by twice the noise of one."""
    scene = renderer.prepared.context.scene
    tests = [shot for shot in renderer.prepared.plan.shots if shot.split == "test"]
    if not tests or scene.render.engine != "CYCLES":
        return
    seed, errors = scene.cycles.seed, []
    scene.cycles.seed = seed ^ 1
    with tempfile.TemporaryDirectory(prefix="nerflab-", ignore_cleanup_errors=True) as scratch:
        for shot in (tests[index] for index in some_of(len(tests), min(len(tests), _VIEWS))):
            renderer.render(shot)
            renderer.save(shot, Path(scratch))
            first, second = (_on_white(Path(each, shot.stem + COLOUR)) for each in (out, scratch))
            errors.append(max(float(np.mean((first - second) ** 2)) / 2, _LEAST_ERROR))
    scene.cycles.seed = seed
    write_json(out / NOISE_FILE, {"psnr": {"test": round(float(-10 * np.log10(errors).mean()), 1)}})


def _on_white(path: Path) -> Floats:
    rgba = read_image(path)[0] / 255
    return (rgba[..., :3] - 1) * rgba[..., 3:] + 1
