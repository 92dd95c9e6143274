"""Photographs through a synthetic aperture, by shift-and-add and as slices of the 4D spectrum."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.fft import next_fast_len

from ...compute.gpu_memory import fitting
from ...compute.workload import ranges_of_at_most
from ...core.camera import NO_DISTORTION, Camera, Floats
from ...core.errors import NerfLabError
from ...core.monitor import SILENT, Monitor
from .light_field import FULL_SUM, LightField
from .rig import Rig

_FAINTEST = 1 / 512  # of alpha, or of one view's cover: less is the ringing of the transform
_RINGING_PX = 8
_MOST_SHIFT = 0.5  # of the frame, from a view's place at the focal plane
_PIXEL_BYTES, _MEMORY_SHARE = 24, 0.4  # of one depth's canvas or slice


def square_camera(rig: Rig) -> Camera:
    """The middle view as a pinhole that faces squarely out of the plane, level with the rows."""
    middle = rig.cameras[rig.middle]
    right = rig.steps[0] - rig.normal * (rig.steps[0] @ rig.normal)
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    position = middle.position - rig.depth_of(middle.position) * rig.normal
    pose[:3] = np.stack([right, np.cross(right, rig.normal), -rig.normal, position], axis=1)
    return replace(middle, camera_to_world=pose, distortion=NO_DISTORTION)


def views_within(rig: Rig, aperture: float) -> list[int]:
    """A disc around the middle view, which at an `aperture` of 1 just holds every view."""
    distances = np.linalg.norm((rig.cells - rig.cells[rig.middle]) @ rig.steps, axis=1)
    return np.flatnonzero(distances <= (aperture + 1e-6) * distances.max()).tolist()


def focal_stack(
    field: LightField, views: Sequence[int], focus: float | None, count: int
) -> list[float]:
    """`focus` alone, else `count` depths from near to far, in equal steps of blur."""
    camera, depths = field.rig.cameras[0], field.depths
    frames = np.abs(_parallax_px(field.rig, views) / [camera.width, camera.height]).max()
    leeway = _MOST_SHIFT / max(frames, 1e-30)
    nearest, farthest = 1 / depths.focus + leeway, 1 / depths.focus - leeway
    if focus is None and count > 1:
        ends = min(1 / depths.near, nearest), max(1 / depths.far, farthest)
        return (1 / np.linspace(*ends, count)).tolist()
    if focus is not None and not farthest <= 1 / focus <= nearest:
        raise NerfLabError(
            f"focus is {focus:g}, where the outer views share too little with the middle one. The "
            f"scene is {depths.near:.4g} to {depths.far:.4g} away. Focus there, or use a smaller "
            "aperture."
        )
    return [focus or depths.focus]


def shift_and_add(
    field: LightField, views: Sequence[int], depths: Sequence[float], monitor: Monitor = SILENT
) -> list[Floats]:
    """RGBA at each depth: the mean of the views, each projected by way of that plane."""
    camera = square_camera(field.rig)

    def refocus(some: slice) -> list[Floats]:
        canvases = [field.on_device.canvas(camera) for _ in depths[some]]
        for view in monitor.each(views, "Refocusing"):
            for canvas, depth in zip(canvases, depths[some], strict=True):
                field.add_view(canvas, view, depth)
        return [field.on_device.developed(canvas).rgba for canvas in canvases]

    return _in_passes(refocus, len(depths), camera, field.device.place)


def fourier_slices(
    field: LightField, views: Sequence[int], depths: Sequence[float], monitor: Monitor = SILENT
) -> list[Floats]:
    """As `shift_and_add`, from the plane of the 4D spectrum on which each depth's content lies.

    The transform across the views is evaluated on those planes alone, one view at a time. That
    needs no interpolation between frequencies, and the whole spectrum is never in memory.
    """
    camera, place = square_camera(field.rig), field.device.place
    defocus = 1 / np.array(depths) - 1 / field.depths.focus
    shifts = _parallax_px(field.rig, views)[:, None] * defocus[:, None]  # (views, depths, 2)
    margins = np.ceil(np.abs(shifts).max(axis=(0, 1))).astype(int) + _RINGING_PX
    left, top = margins.tolist()
    # The margin holds what shifts into the frame, and takes what the transform wraps around.
    width, height = (next_fast_len(n, True) for n in 2 * margins + [camera.width, camera.height])
    wide = replace(camera, width=width, height=height, cx=camera.cx + left, cy=camera.cy + top)
    turns_x = -1j * math.tau * torch.fft.rfftfreq(width, device=place)
    turns_y = -1j * math.tau * torch.fft.fftfreq(height, device=place)
    frame = np.s_[top : top + camera.height, left : left + camera.width]

    def refocus(some: slice) -> list[Floats]:
        # R, G, B, A, and which pixels a view covers.
        shape = len(depths[some]), 5, height, len(turns_x)
        slices = torch.zeros(shape, dtype=torch.complex64, device=place)
        for view, its_shifts in zip(monitor.each(views, "Slicing"), shifts[:, some], strict=True):
            canvas = field.on_device.canvas(wide)
            field.add_view(canvas, view, field.depths.focus)
            spectrum = torch.fft.rfft2(
                torch.cat([canvas.sums.permute(2, 0, 1), canvas.weights[None]])
            )
            for each, (x, y) in zip(slices, its_shifts.tolist(), strict=True):
                each.addcmul_(spectrum, torch.outer((turns_y * y).exp(), (turns_x * x).exp()))
        images = (
            torch.fft.irfft2(each, (height, width)).permute(1, 2, 0)[frame] for each in slices
        )
        return [_straight(image.cpu().numpy()) for image in images]

    return _in_passes(refocus, len(depths), wide, place)


def _in_passes(
    refocus: Callable[[slice], list[Floats]], depths: int, camera: Camera, place: torch.device
) -> list[Floats]:
    """Each pass over the views serves as many depths as fit in memory."""
    at_once = fitting(place, _MEMORY_SHARE, _PIXEL_BYTES * camera.width * camera.height, depths)
    passes = ranges_of_at_most(at_once, 0, depths)
    return [image for each in passes for image in refocus(slice(*each))]


def _parallax_px(rig: Rig, views: Sequence[int]) -> Floats:
    """(views, 2): the shift that aligns each view with the middle, per unit of inverse depth."""
    camera = square_camera(rig)
    offsets = (rig.positions[list(views)] - camera.position) @ camera.rotation[:, :2]
    return offsets * [camera.fx, -camera.fy]


def _straight(sums: Floats) -> Floats:
    """RGBA from the sums of premultiplied RGBA and of cover."""
    rgba, cover = sums[..., :4] / FULL_SUM, sums[..., 4:]
    alpha = np.where(cover > 0.5, rgba[..., 3:] / np.maximum(cover, 0.5), 0)
    rgb = rgba[..., :3] / np.maximum(rgba[..., 3:], _FAINTEST)
    return np.dstack([rgb, alpha]).clip(0, 1) * (alpha > _FAINTEST)


def busiest_lines(field: LightField) -> tuple[int, int]:
    """The pixel row and the pixel column that cross the most edges."""
    image = field.picture(field.rig.middle, square_camera(field.rig), field.depths.focus)
    along_rows, along_columns = (np.abs(np.diff(image, axis=a)).sum(axis=(a, 2)) for a in (1, 0))
    return int(along_rows.argmax()), int(along_columns.argmax())


def epipolar_image(field: LightField, line: int, vertical: bool = False) -> Floats:
    """(views, pixels, 4): a pixel row of the rig's middle row, or a column of its middle column.

    The views are aligned on the focal plane, so what lies on it draws an upright line.
    """
    rig, camera = field.rig, square_camera(field.rig)
    if vertical:
        strip = replace(camera, width=1, cx=camera.cx - line)
    else:
        strip = replace(camera, height=1, cy=camera.cy - line)
    along, across = rig.cells.T[::-1] if vertical else rig.cells.T
    image = np.zeros((along.max() + 1, strip.width * strip.height, 4), np.float32)
    for view in np.flatnonzero(across == across[rig.middle]).tolist():
        canvas = field.on_device.canvas(strip)
        field.add_view(canvas, view, field.depths.focus)
        image[along[view]] = field.on_device.developed(canvas).rgba.reshape(-1, 4)
    return image
