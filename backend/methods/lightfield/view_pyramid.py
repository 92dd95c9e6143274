"""Keeps as many views on the device as its memory allows, up to a fixed amount."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from ...compute.gpu_memory import fitting
from ...compute.launch import Device
from ...core.camera import Camera
from ...imaging.images import Bytes
from ..source_views import Slots, in_turn
from .kernels.texels import BORDER

Load = Callable[[int, Camera], Sequence[Bytes]]

RESIDENT_PIXELS = 80_000_000  # 125 views of 800x800, in 320 MB
_FEWEST_RESIDENT = 4
_PIXEL_BYTES, _MEMORY_SHARE = 7, 0.4  # colour and layer, at all levels


class Pyramid:
    """`load` gives a view's byte arrays at a camera's size. A level is made when first used."""

    def __init__(
        self, device: Device, cameras: Sequence[Camera], load: Load, in_threads: bool = True
    ) -> None:
        self._device, self._cameras, self._load = device, cameras, load
        self._run = device.together if in_threads else in_turn
        pixels = cameras[0].width * cameras[0].height
        views = fitting(
            device.place, _MEMORY_SHARE, _PIXEL_BYTES * pixels, RESIDENT_PIXELS // pixels
        )
        self.capacity = min(max(views, _FEWEST_RESIDENT), len(cameras))
        self._levels: dict[int, tuple[Slots, list[Tensor]]] = {}
        self._allocating = threading.Lock()

    def batches(self, level: int, views: Sequence[int]) -> Iterator[tuple[Tensor, list[Tensor]]]:
        """Brings in as many `views` at a time as fit. Yields each one's slot or -1, and arrays."""
        slots, arrays = self._levels.setdefault(level, (Slots(self.capacity), []))

        def read(view: int, slot: int) -> None:
            parts = self._load(view, at_level(self._cameras[view], level))
            with self._allocating:
                if not arrays:
                    zeros = self._device.zeros
                    arrays.extend(zeros(self.capacity, *p.shape, dtype=np.uint8) for p in parts)
            for array, part in zip(arrays, parts, strict=True):
                array[slot].copy_(torch.from_numpy(part))

        views = sorted(views, key=lambda view: view not in slots.held)
        for start in range(0, len(views), self.capacity):
            batch = views[start : start + self.capacity]
            table = np.full(len(self._cameras), -1, np.int32)
            table[batch] = slots.fill(batch, read, self._run)
            yield torch.from_numpy(table).to(self._device.place), arrays


def at_level(camera: Camera, level: int) -> Camera:
    """Each level of the pyramid has half the pixels of the one before, along each side."""
    return camera.resized(max(camera.width >> level, 1), max(camera.height >> level, 1))


def bordered(image: NDArray[Any]) -> NDArray[Any]:
    """With its edges repeated, so that no tap of a kernel needs a check."""
    return np.pad(image, [(BORDER, BORDER)] * 2 + [(0, 0)] * (image.ndim - 2), mode="edge")


def texels_of(rgba: Bytes, camera: Camera) -> Bytes:
    """At the camera's size. Each texel is the mean of the pixels it covers, weighted by alpha."""
    size = camera.width, camera.height
    return bordered(np.asarray(Image.fromarray(rgba).resize(size, Image.Resampling.BOX)))
