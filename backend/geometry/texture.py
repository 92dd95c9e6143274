"""A texture for the fused mesh, baked from rendered views.

A chart is a connected patch that faces along one axis, within one block of space, and is projected
along that axis. A general unwrapper would take minutes on a mesh of marching cubes.
"""

from __future__ import annotations

import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..core.camera import Floats
from ..imaging.images import Bytes
from .fusion import Grid, Scan, projection
from .shapes import Geometry, Indices, connected_parts, smoothed_normals

_BLOCK_VOXELS = 24
_GUTTER = 1.5  # texels around a chart
_MOST_SIDE, _MOST_TEXELS, _MOST_TEXELS_PER_VOXEL = 4096, 3e6, 16.0
_VISIBLE_VOXELS = 2.5  # between a texel and the surface that a view has there
_LEAST_COSINE = 0.15
_UNSEEN_WEIGHT = 1e-6  # of the mesh's own colours
_CHUNK = 1 << 15  # OpenCV samples fewer than this at a time


@dataclass(frozen=True)
class Texture:
    sources: Indices  # (U,): the mesh's vertex for each one here, where seams repeat them
    faces: Indices  # (F, 3)
    uv: Floats  # (U, 2), from the top left
    png: bytes


def bake_texture(geometry: Geometry, views: Iterable[Scan], pixel_size: float) -> Texture:
    """`pixel_size`, in scene units, is the finest detail that the views have."""
    in_voxels = geometry.vertices / np.float32(geometry.point_spacing)
    sources, faces, axes = _cut_into_charts(geometry, in_voxels)
    # Each vertex's two coordinates in its chart, and then its height.
    order = (axes[:, None] + np.array([1, 2, 0], np.int32)) % 3
    local = np.take_along_axis(in_voxels[sources], order, axis=1)
    charts = connected_parts(faces, len(sources))
    density = min(
        float(np.clip(geometry.point_spacing / pixel_size, 1.5, _MOST_TEXELS_PER_VOXEL)),
        (2 * _MOST_TEXELS / len(faces)) ** 0.5,
    )
    while max((layout := _pack(local[:, :2] * density, charts))[1]) > _MOST_SIDE:
        density *= 0.8
    texels, size = layout

    owners, heights = _rasterise(texels, local[:, 2], faces, size, density)
    rows, columns = np.nonzero(filled := owners >= 0)
    corner = faces[owners[filled], 0]
    offsets = (np.column_stack([columns, rows]) + 0.5 - texels[corner]) / density
    places = np.empty((len(rows), 3), np.float32)
    in_chart = np.column_stack([local[corner, :2] + offsets, heights[filled]])
    np.put_along_axis(places, order[corner], in_chart, axis=1)
    normals, own = geometry.vertex_normals[sources[corner]], geometry.vertex_colors[sources[corner]]
    colours = _blend_views(places, normals, own, views, geometry.point_spacing, density)

    # Every empty texel takes the nearest colour, so that filtering finds no border.
    nearest: Any = cv2.distanceTransformWithLabels(
        (~filled).view(np.uint8), cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    Image.fromarray(colours.take(nearest - 1, axis=0)).save(
        png := io.BytesIO(), "PNG", compress_level=2
    )
    return Texture(sources, faces, (texels / size).astype(np.float32), png.getvalue())


def _cut_into_charts(geometry: Geometry, in_voxels: Floats) -> tuple[Indices, Indices, Indices]:
    """Each new vertex's source, the faces, and the axis that each new vertex is projected along."""
    facing = smoothed_normals(geometry.vertex_normals, geometry.faces, 3)[geometry.faces].sum(1)
    axes = np.abs(facing).argmax(axis=1)
    sides = 2 * axes + (np.take_along_axis(facing, axes[:, None], axis=1)[:, 0] < 0)
    # Only neighbouring blocks share vertices, so it is enough to tell odd from even.
    blocks = (in_voxels[geometry.faces[:, 0]] // _BLOCK_VOXELS).astype(int) % 2 @ [1, 2, 4]
    keys = geometry.faces.astype(np.int64) * 48 + (sides * 8 + blocks)[:, None]
    distinct, corners = np.unique(keys.ravel(), return_inverse=True)
    parts = distinct // 48, corners.reshape(-1, 3), distinct % 48 // 16
    sources, faces, own_axes = (each.astype(np.int32) for each in parts)
    return sources, faces, own_axes


def _pack(flat: Floats, charts: Indices) -> tuple[Floats, tuple[int, int]]:
    """On shelves, the tallest first. Each vertex in texels, and the width and height."""
    by_chart = np.argsort(charts, kind="stable")
    starts = np.searchsorted(charts[by_chart], np.arange(charts.max() + 1))
    low, high = (each.reduceat(flat[by_chart], starts) for each in (np.minimum, np.maximum))
    sizes = np.ceil(high - low + 2 * _GUTTER).astype(int)
    order = np.argsort(-sizes[:, 1], kind="stable")
    widths, heights = sizes[order].T
    shelves, x = np.divmod(np.cumsum(widths) - widths, int(np.sqrt(widths @ heights)) + 1)
    _, first, shelves = np.unique(shelves, return_index=True, return_inverse=True)
    bottoms = np.cumsum(heights[first])
    corners = np.empty_like(sizes)
    corners[order] = np.column_stack([x, (bottoms - heights[first])[shelves]])
    texels = flat + (corners + _GUTTER - low)[charts]
    return texels.astype(np.float32), (int((x + widths).max()), int(bottoms[-1]))


def _rasterise(
    texels: Floats, heights: Floats, faces: Indices, size: tuple[int, int], density: float
) -> tuple[Indices, Floats]:
    """Each texel's face, or -1, and its height. Every face is sampled on the same lattice."""
    owners, found = np.full(size[0] * size[1], -1, np.int32), np.zeros(size[0] * size[1], "f4")
    corners = np.ascontiguousarray(np.column_stack([texels, heights])[faces].transpose(1, 2, 0))
    numbers, steps = np.arange(len(faces), dtype=np.int32), int(np.ceil(1.5 * density))
    for a, b in np.ndindex(steps + 1, steps + 1):
        if a + b <= steps:
            x, y, height = (a * corners[0] + b * corners[1] + (steps - a - b) * corners[2]) / steps
            at = y.astype(np.int32) * size[0] + x.astype(np.int32)
            owners[at], found[at] = numbers, height
    return owners.reshape(size[::-1]), found.reshape(size[::-1])


def _blend_views(
    places: Floats, normals: Floats, own: Bytes, views: Iterable[Scan], voxel: float, density: float
) -> Bytes:
    """`places` are in voxels. A view counts by how many of its pixels fall on the surface."""
    total = np.column_stack([own, np.ones(len(own), np.uint8)]) * np.float32(_UNSEEN_WEIGHT)
    planes = (normals * places).sum(axis=1)
    places, normals = (np.ascontiguousarray(each.T) for each in (places, normals))
    for view in views:
        matrix, camera = projection(view.camera, Grid(np.zeros(3), voxel, ())), view.camera
        eye, surface = (camera.position / voxel).astype(np.float32), view.depth / np.float32(voxel)
        towards = np.einsum("i,in->n", eye, normals) - planes  # the cosine times the distance
        facing = np.flatnonzero(towards > 0)
        for some in np.array_split(facing, len(facing) // (_CHUNK - 2) + 1):
            x, y, z = np.einsum("ij,jn->in", matrix[:, :3], places.take(some, 1)) + matrix[:, 3:]
            z = z.clip(min=1e-3)
            x, y, cosine = x / z, y / z, towards[some] / z
            inside = (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height)
            kept = np.flatnonzero(inside & (cosine > _LEAST_COSINE))
            seen = surface[y[kept].astype(np.int32), x[kept].astype(np.int32)]
            kept = kept[np.abs(seen - z[kept]) < _VISIBLE_VOXELS + 2 * z[kept] / camera.fx]
            if len(kept):
                at = x[None, kept] - 0.5, y[None, kept] - 0.5
                rgba = cv2.remap(view.rgba, *at, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
                sharpness = np.minimum(np.float32(camera.fx / density) / z[kept], 1.5)
                weight = np.square(np.square(cosine[kept].clip(max=1) * sharpness))
                weight *= rgba[0, :, 3] / np.float32(255)
                rgba[..., 3] = 1
                total[some[kept]] += weight[:, None] * rgba[0]
    return np.rint(total[:, :3] / total[:, 3:]).astype(np.uint8)
