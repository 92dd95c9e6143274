"""Make a NeRF and then F12, against Cycles, from each scene's own camera and with its own look.

python benchmarks/artist_scenes.py OUT SCENE.blend... [--small] [--export JSON]

Converged renders are kept in OUT and used again. OUT/sheet.png has Cycles beside the field.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path

import bpy
import nerflab
import numpy as np
from PIL import Image

REFERENCE_SAMPLES = 256  # and denoised


def render(scene, engine, path, size):
    """sRGB on white."""
    settings = scene.render
    settings.engine, settings.filepath, settings.dither_intensity = engine, str(path), 0
    settings.resolution_x, settings.resolution_y, settings.resolution_percentage = *size, 100
    settings.image_settings.color_mode = "RGBA"
    if engine != "CYCLES" or not path.exists():
        bpy.ops.render.render(write_still=True)
    rgba = np.asarray(Image.open(path).convert("RGBA")) / 255
    return (rgba[..., :3] - 1) * rgba[..., 3:] + 1, rgba[..., 3] > 0.5


def measure(blend, out, small, export):
    size, name = ((160, 100) if small else (480, 300)), blend.stem
    bpy.ops.wm.open_mainfile(filepath=str(blend))
    scene, state = bpy.context.scene, bpy.context.scene.nerflab
    scene.render.resolution_x, scene.render.resolution_y = size
    state.output_path = str(out / name)
    if small:
        state.export.train_views, state.export.val_views, state.export.test_views = 50, 1, 2
        state.export.resolution, state.train.steps = (128, 128), 600
    for setting, value in export.items():
        setattr(state.export, setting, value)
    began = time.time()
    bpy.ops.nerflab.run_all()
    seconds = Path(state.run_path, "model.safetensors").stat().st_mtime - began
    result, _ = render(scene, "NERFLAB", out / f"{name}-field.png", size)
    scene.cycles.samples, scene.cycles.use_denoising = REFERENCE_SAMPLES, True
    truth, covered = render(scene, "CYCLES", out / f"{name}-cycles-{size[0]}.png", size)
    brightest = [
        np.sort(each[covered].mean(1))[-covered.sum() // 100 :] for each in (result, truth)
    ]
    cells = (
        name,
        f"{-10 * np.log10(np.mean((result - truth) ** 2)):.1f}",
        f"{255 * np.abs((result - truth)[covered].mean(0)).max():.1f}",
        f"{brightest[0].mean() / brightest[1].mean() - 1:+.0%}",
        f"{seconds:.0f}",
    )
    print("|", " | ".join(cells), "|", file=sys.stderr, flush=True)
    return np.hstack([truth, result])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("scenes", nargs="+", type=Path)
    parser.add_argument("--small", action="store_true", help="50 views of 128x128, and 600 steps")
    parser.add_argument("--export", type=json.loads, default={}, help="settings of the export")
    options = parser.parse_args()
    nerflab.register()
    out, pairs = options.out.resolve(), []
    print(
        "| Scene | dB | Mean colour (/255) | Brightest 1% | Seconds to the field |", file=sys.stderr
    )
    for blend in options.scenes:
        pairs.append(measure(blend.resolve(), out, options.small, options.export))
        padded = pairs + [np.ones_like(pairs[0])] * (-len(pairs) % 3)
        sheet = np.vstack([np.hstack(padded[i : i + 3]) for i in range(0, len(padded), 3)])
        Image.fromarray((sheet * 255).round().astype(np.uint8)).save(out / "sheet.png")
    os._exit(0)  # bpy can hang at a normal exit


if __name__ == "__main__":
    main()
