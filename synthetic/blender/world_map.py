"""The scene's world as a panorama, which the render engine shows behind a field."""

from __future__ import annotations

import math
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...backend.core.camera import Camera, Floats
from .image_files import read_image, write_image
from .working_space import converted, rec709_to_working

WORLD_FILE = "nerflab/world.exr"  # equirectangular, as an Environment Texture; Linear Rec.709
_WIDTH_PER_VIEW_WIDTH, _MOST_WIDTH_PX = 8, 4096


def plain_colour(world: Any) -> Floats | None:
    """In the working space. None if the world differs from one direction to another."""
    output = world and world.node_tree and world.node_tree.get_output_node("CYCLES")
    if not (output and (bpy.app.version >= (5, 0) or world.use_nodes)):
        return np.array(world.color if world else (0, 0, 0))
    for link in output.inputs["Surface"].links:
        inputs = link.from_node.inputs
        if link.from_node.type != "BACKGROUND" or any(each.is_linked for each in inputs):
            return None
        return np.array(inputs[0].default_value[:3]) * inputs[1].default_value
    return np.zeros(3)


def write_world(world: Any, dataset: Path, view_width_px: int) -> None:
    """Renders in a scene of its own. It adds data blocks, so it is for a worker."""
    scene = bpy.data.scenes.new("NeRF Lab World")
    lens = bpy.data.cameras.new(scene.name)
    lens.type, lens.panorama_type = "PANO", "EQUIRECTANGULAR"
    scene.camera = bpy.data.objects.new(scene.name, lens)
    scene.camera.rotation_euler = math.pi / 2, 0, -math.pi / 2
    scene.collection.objects.link(scene.camera)
    scene.world, render = world, scene.render
    render.engine, render.resolution_percentage = "CYCLES", 100
    render.resolution_x = min(_WIDTH_PER_VIEW_WIDTH * view_width_px, _MOST_WIDTH_PX)
    render.resolution_y = render.resolution_x // 2
    scene.cycles.samples, scene.cycles.use_denoising, scene.cycles.filter_width = 1, False, 0.01
    render.image_settings.file_format, render.image_settings.exr_codec = "OPEN_EXR", "NONE"
    with tempfile.TemporaryDirectory(prefix="nerflab-", ignore_cleanup_errors=True) as scratch:
        render.filepath = str(Path(scratch, "world.exr"))
        bpy.ops.render.render(write_still=True, scene=scene.name)
        rgb = read_image(Path(render.filepath))[0][..., :3].astype(np.float32)
    rgba = converted(np.dstack([rgb, rgb[..., 0]]), np.linalg.inv(rec709_to_working()))
    largest = np.finfo(np.float16).max
    write_image(dataset / WORLD_FILE, rgba[..., :3].clip(max=largest).astype(np.float16), "RGB")
    bpy.data.scenes.remove(scene)


@lru_cache(maxsize=1)
def _panorama(path: Path, version: int) -> Floats:
    return read_image(path)[0]


def world_seen_by(camera: Camera, path: Path) -> Floats:
    """(H, W, 3) in the working space, rows top-down."""
    panorama = _panorama(path, path.stat().st_mtime_ns)
    height, width, _ = panorama.shape
    pixels = camera.pixel_centres()
    near, far = (camera.unproject(pixels, np.full(1, depth)) for depth in (0.0, 1.0))
    x, y, z = np.moveaxis(far - near, -1, 0)
    column = (0.5 - np.arctan2(y, x) / math.tau) * width - 0.5
    row = np.clip((0.5 - np.arctan2(z, np.hypot(x, y)) / math.pi) * height - 0.5, 0, height - 1)
    left, top = np.floor(column).astype(int), np.minimum(row.astype(int), height - 2)
    across, down = (column - left)[..., None], (row - top)[..., None]
    upper, lower = (
        panorama[rows, left % width] * (1 - across) + panorama[rows, (left + 1) % width] * across
        for rows in (top, top + 1)
    )
    return (upper * (1 - down) + lower * down) @ rec709_to_working().T
