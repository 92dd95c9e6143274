"""Export throughput against a plain render loop, and memory against the number of views.

    python benchmarks/export_speed.py

Each contender is a fresh process on the same file, cameras, size and samples. The export's time
is everything from starting its process to its last file; the plain loop's is the loop alone.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def build(folder, triangles):
    import bpy
    from nerflab.synthetic.blender.lighting import add_studio_light
    from nerflab.synthetic.blender.loading import start_empty
    from nerflab.synthetic.blender.scenes.modelling import plain

    start_empty()
    around = round(triangles**0.5)
    bpy.ops.mesh.primitive_grid_add(x_subdivisions=around, y_subdivisions=around // 2)
    mesh = bpy.context.object.data
    mesh.materials.append(plain((0.8, 0.3, 0.1)))
    mesh.vertices.foreach_set("co", knobbly_ball(mesh).ravel())
    add_studio_light(bpy.context.scene)
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "scene.blend"))
    return {"triangles": 2 * len(mesh.polygons)}


def knobbly_ball(grid):
    import numpy as np
    from nerflab.synthetic.blender.subject import vertex_positions

    azimuth, elevation, _ = (vertex_positions(grid) * (np.pi, np.pi / 2, 0)).T
    radius = 1 + 0.08 * np.sin(9 * azimuth) * np.sin(10 * elevation)
    level = radius * np.cos(elevation)
    return np.stack(
        [level * np.cos(azimuth), level * np.sin(azimuth), radius * np.sin(elevation)], 1
    )


def settings_for(views, side, samples):
    from nerflab.synthetic.export_settings import ExportSettings

    return ExportSettings(
        train_views=views, val_views=0, test_views=0, resolution=(side, side), samples=samples
    )


def plain_loop(folder, views, side, samples):
    import bpy
    from nerflab.synthetic.blender.cameras import add_camera, aim
    from nerflab.synthetic.blender.view_planning import plan_views

    bpy.ops.wm.open_mainfile(filepath=str(folder / "scene.blend"))
    scene = bpy.context.scene
    cameras = plan_views(bpy.context, settings_for(views, side, samples)).cameras["train"]
    scene.render.engine, scene.render.film_transparent = "CYCLES", True
    scene.cycles.samples, scene.cycles.use_denoising = samples, False
    scene.camera = add_camera(scene, 0.1, 100)
    started = time.perf_counter()
    for number, camera in enumerate(cameras):
        aim(scene.camera, scene.render, camera)
        scene.render.filepath = str(folder / "plain" / f"{number}.png")
        bpy.ops.render.render(write_still=True)
    return {"seconds": time.perf_counter() - started}


def export(folder, views, side, samples):
    from nerflab.synthetic.launch import export_file

    started = time.perf_counter()
    out = Path(tempfile.mkdtemp(dir=folder))
    export_file(folder / "scene.blend", out, vars(settings_for(views, side, samples)))
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return {"seconds": seconds, "peak_mb": peak / (2**20 if sys.platform == "darwin" else 2**10)}


def in_fresh_process(step, folder, *numbers):
    command = [sys.executable, __file__, "--step", step.__name__, folder, *map(str, numbers)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return json.loads(Path(folder, "result.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triangles", type=int, default=500_000)
    parser.add_argument("--views", type=int, default=100, help="memory is also taken at ten times")
    parser.add_argument("--side", type=int, default=64, help="of the image, in pixels")
    parser.add_argument("--samples", type=int, default=4)
    parser.add_argument("--no-memory", action="store_true", help="skip the long export")
    parser.add_argument("--step", nargs="+", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.step:
        name, folder, *numbers = given.step
        result = globals()[name](Path(folder), *map(int, numbers))
        Path(folder, "result.json").write_text(json.dumps(result))
        return
    views, image = given.views, (given.side, given.samples)
    with tempfile.TemporaryDirectory() as folder:
        triangles = in_fresh_process(build, folder, given.triangles)["triangles"]
        print(f"{triangles:,} triangles, {views} views, {given.side} px, {given.samples} samples")
        theirs = in_fresh_process(plain_loop, folder, views, *image)["seconds"]
        ours = in_fresh_process(export, folder, views, *image)
        print(f"plain loop, colour only  {theirs:6.1f} s")
        print(f"export, every pass       {ours['seconds']:6.1f} s")
        print(f"throughput               {theirs / ours['seconds']:6.2f} x")
        print(f"peak memory, {views} views   {ours['peak_mb']:.0f} MB")
        if not given.no_memory:
            longer = in_fresh_process(export, folder, 10 * views, *image)
            print(f"peak memory, {10 * views} views  {longer['peak_mb']:.0f} MB")


if __name__ == "__main__":
    main()
