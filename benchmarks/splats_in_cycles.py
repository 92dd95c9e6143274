"""Scores splats against a dataset's test views, as Cycles renders them. Needs bpy 5.3.

python benchmarks/splats_in_cycles.py SPLATS DATASET [--views N] [--samples N] [--out FOLDER]

SPLATS is a .ply, .spz or .glb file, which Blender's own importer reads, or a run, which the
add-on's Import brings in. DATASET may be a run too, whose split and image size are then used.
"""

import argparse
import tempfile
from pathlib import Path

import bpy
import nerflab
import numpy as np
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.core.run import RECORD_FILE, Run
from nerflab.backend.core.spacing import some_of
from nerflab.backend.imaging.images import read_rgba8
from nerflab.backend.imaging.metrics import on_white
from nerflab.backend.imaging.truth import Truth
from nerflab.blender_nerf.common.dataset_transform import Origin, moved, origin_of
from nerflab.synthetic.blender.cameras import add_camera, aim


def bring_in(path):
    """Says how the scene then relates to the dataset."""
    if path.is_file():
        ops = bpy.ops
        importers = {".ply": ops.wm.ply_import, ".spz": ops.wm.spz_import}
        importers.get(path.suffix, ops.import_scene.gltf)(filepath=str(path))
        return Origin()
    nerflab.register()
    state = bpy.context.scene.nerflab
    state.run_path, state.import_views, state.import_depth_images = str(path), False, False
    bpy.ops.nerflab.import_results()
    nerflab.unregister()
    return origin_of(Run.open(path).dataset)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splats", type=Path)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--views", type=int, default=8)
    parser.add_argument("--samples", type=int, default=32)
    parser.add_argument("--filter", type=float, default=1.5, help="Cycles' filter width in pixels")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    is_run = (options.dataset / RECORD_FILE).is_file()
    dataset = Run.open(options.dataset).read_dataset() if is_run else read_dataset(options.dataset)
    views = dataset.splits["test"]

    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    origin, scene = bring_in(options.splats.absolute()), bpy.context.scene
    render, cycles = scene.render, scene.cycles
    render.engine, render.film_transparent, render.dither_intensity = "CYCLES", True, 0
    render.use_persistent_data, cycles.use_denoising = True, False
    cycles.use_adaptive_sampling = False
    cycles.samples, cycles.filter_width = options.samples, options.filter
    scene.view_settings.view_transform, scene.view_settings.exposure = "Standard", origin.exposure
    scene.camera, scores = add_camera(scene, 0.01, 1e6), []
    with tempfile.TemporaryDirectory() as scratch:
        for view in (views[index] for index in some_of(len(views), options.views)):
            aim(scene.camera, render, moved(view.camera, origin.to_scene))
            errors, truth = [], on_white(Truth.of(view).rgba)
            for cycles.seed in (1, 0):
                picture = Path(options.out or scratch, f"{view.name}.png").absolute()
                render.filepath = str(picture)
                bpy.ops.render.render(write_still=True)
                errors.append(on_white(Truth.of(view).backed(read_rgba8(picture))) - truth)
            # The two seeds' noise is independent, so it drops out of their errors' product.
            scores.append([-10 * np.log10(np.mean(errors[0] * each)) for each in errors])
            print("{}: {:.2f} dB, {:.2f} without noise".format(view.name, *scores[-1]), flush=True)
    noisy, converged = np.mean(scores, axis=0)
    print(f"{len(scores)} views: {noisy:.2f} dB, {converged:.2f} without noise")


if __name__ == "__main__":
    main()
