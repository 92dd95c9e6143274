"""What every way of making a view has in common: camera in; colour, opacity and depth out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:  # numpy would slow down enabling the add-on
    from .camera import Camera, Floats

TRAINED_METHODS = {
    "fast": "A sparse grid with a neural decoder",
    "classic": "NeRF as published: the readable reference, and far slower",
}
IMAGE_BASED_METHODS = {
    "nearest": "The closest training image, unchanged",
    "warp": "A few training images, moved by their depth",
    "lumigraph": "Training images blended by viewing angle over the scene's surface",
    "layers": "A stack of RGBA planes; needs the grid rig",
    "lightfield": "Interpolation between the rays of a planar rig; needs the grid rig",
}


def method_names(text: str) -> list[str]:
    return text.replace(",", " ").split()


@dataclass(frozen=True)
class Frame:
    """float32, rows top-down."""

    rgba: Floats  # (H, W, 4): sRGB in [0, 1] with straight alpha, as in a PNG
    depth: Floats  # (H, W): planar z in scene units, 0 where nothing was hit
    # (H, W): the standard deviation of the depth at which a pixel's light stops, in scene units.
    # Only trained methods have ray weights to take it from.
    uncertainty: Floats | None = None

    @property
    def opacity(self) -> Floats:
        return self.rgba[..., 3]


class Method(Protocol):
    bounds: Floats  # (2, 3): the lowest and highest corner of what it can show, in scene units

    def render(self, camera: Camera, crop: Floats | None = None, antialias: bool = True) -> Frame:
        """`crop`, a box like `bounds`, hides everything outside it.

        Without `antialias`, each pixel is one ray however much it covers, which is quicker.
        """
