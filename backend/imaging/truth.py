"""What a render of a view is scored against."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.dataset import View
from .images import Bytes, Flags, load_ignored, load_rgba8, to_bytes
from .metrics import on_colour, on_white, psnr

_MID_GREY = 0.5


@dataclass(frozen=True)
class Truth:
    rgba: Bytes  # the image, which is opaque if it has a plain background
    ignored: Flags  # pixels that count for nothing
    background: tuple[int, ...] | None = None

    @classmethod
    def of(cls, view: View, stride: int = 1) -> Truth:
        rgba, ignored = load_rgba8(replace(view, background=None)), load_ignored(view)
        rgba, ignored = rgba[::stride, ::stride], ignored[::stride, ::stride]
        # A mask that hides everything must not earn a perfect score.
        return cls(rgba, ignored & ~ignored.all(), view.background)

    def backed(self, rgba: NDArray[Any]) -> Bytes:
        """A render, on the plain background that the image has, if any."""
        if self.background is None:
            return to_bytes(rgba)
        flat = on_colour(to_bytes(rgba), np.array(self.background, np.float32) / 255)
        return to_bytes(np.dstack([flat, np.ones_like(flat[..., 0])]))

    def comparable(self, rgba: NDArray[Any]) -> Bytes:
        """`backed`, and equal to the image in the pixels that are ignored."""
        return np.where(self.ignored[..., None], self.rgba, self.backed(rgba))

    def psnr(self, rgba: NDArray[Any]) -> float:
        pair = on_white(self.backed(rgba)), on_white(self.rgba)
        return psnr(*(each[~self.ignored] if self.ignored.any() else each for each in pair))

    def subject_psnr(self, rgba: Bytes) -> float | None:
        """Where the image or the render has alpha. On grey, a white subject cannot hide."""
        if self.rgba[..., 3].min() == 255:
            return None
        subject = ((self.rgba[..., 3] > 0) | (rgba[..., 3] > 0)) & ~self.ignored
        if not subject.any():
            return None
        return psnr(*(on_colour(each[subject], _MID_GREY) for each in (rgba, self.rgba)))
