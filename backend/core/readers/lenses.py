"""Intrinsics, from the many spellings that camera files have for them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..camera import DISTORTION_NAMES, Camera, Floats
from ..errors import NerfLabError
from .image_headers import Size
from .limits import check_image_size

Fields = Mapping[str, Any]

_FOCAL_KEYS = {"x": ("fl_x", "fx"), "y": ("fl_y", "fy")}
_ANGLE_KEYS = {"x": ("camera_angle_x", "x_fov", "fovx"), "y": ("camera_angle_y", "y_fov", "fovy")}
_PERSPECTIVE_MODELS = {
    "SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV", "PERSPECTIVE",
}  # fmt: skip
_OTHER_LENS_FLAGS = {
    "is_fisheye": "fisheye",
    "ftheta_p1": "f-theta fisheye",
    "latlong": "latitude-longitude",
    "equirectangular": "equirectangular",
    "orthographic": "orthographic",
}
_NERFSTUDIO_DISTORTION = ("k1", "k2", "k3", "k4", "p1", "p2")
# Scripts copy Blender's angle_x and angle_y, which describe its 36x24 sensor and not the image,
# or give one angle for both.
_FALSE_ANGLE_RATIOS = (36 / 24, 1.0)


def number(fields: Fields, source: str, *keys: str) -> float | None:
    """The value of the first of `keys` that is set."""
    for key in keys:
        if (value := fields.get(key)) is not None:
            try:
                if math.isfinite(result := float(value)):
                    return result
            except (TypeError, ValueError, OverflowError):
                pass
            raise NerfLabError(f"{source}: {key} is {value!r:.40}. Make it a finite number.")
    return None


def unsupported_lens(model: str, source: object) -> NerfLabError:
    return NerfLabError(
        f"{source}: the camera model {model} is not supported. Undistort the images to a pinhole "
        "camera first, for example with `colmap image_undistorter`."
    )


@dataclass(frozen=True)
class Lens:
    """What a file says about one view's intrinsics."""

    levels: tuple[Fields, ...]  # the frame's own fields come first, and win
    source: str  # names the file and the view in messages

    def stated_size(self) -> Size | None:
        width, height = self._number("w", "width"), self._number("h", "height")
        if width is None or height is None:
            return None
        check_image_size(width, height, self.source)
        return round(width), round(height)

    def camera(self, size: Size, pose: Floats, warnings: set[str]) -> Camera:
        distortion = self._distortion()
        fx, fy = self._focal_px(size, warnings)
        cx, cy = self._number("cx"), self._number("cy")
        cx, cy = size[0] / 2 if cx is None else cx, size[1] / 2 if cy is None else cy
        if not (0 < cx < size[0] and 0 < cy < size[1]):
            warnings.add("The principal point is off the image. If it was rescaled, add w and h.")
        return Camera(*size, fx, fy, cx, cy, pose, distortion)

    def _number(self, *keys: str) -> float | None:
        values = (number(level, self.source, *keys) for level in self.levels)
        return next((value for value in values if value is not None), None)

    def _focal_px(self, size: Size, warnings: set[str]) -> tuple[float, float]:
        # Both axes come from one level: a frame that zooms must not keep the file's fl_y.
        for level in self.levels:
            stated = [number(level, self.source, *_FOCAL_KEYS[axis]) for axis in "xy"]
            angled = [self._from_angle(level, *each) for each in zip("xy", size, strict=True)]
            if any(focal is not None and focal <= 0 for focal in stated):
                raise NerfLabError(f"{self.source}: the focal length is not positive. Correct it.")
            for focal, from_angle in zip(stated, angled, strict=True):
                if focal and from_angle and not math.isclose(focal, from_angle, rel_tol=0.01):
                    warnings.add("A field of view contradicts the focal length, which is used.")
            fx, fy = stated if any(stated) else angled
            if fx and fy and not any(stated) and _is_false_angle(fx, fy, size):
                warnings.add(
                    "The vertical angle does not fit the image; pixels are taken as square."
                )
                fy = fx
            if either := fx or fy:
                return fx or either, fy or either
        raise NerfLabError(f"{self.source} has no focal length. Add fl_x or camera_angle_x.")

    def _from_angle(self, level: Fields, axis: str, pixels: int) -> float | None:
        for key in _ANGLE_KEYS[axis]:
            if angle := number(level, self.source, key):
                in_degrees = key.endswith("_fov") or angle > math.pi
                angle_rad = math.radians(angle) if in_degrees else angle
                if not 0 < angle_rad < math.pi:
                    raise NerfLabError(
                        f"{self.source}: {key} is {angle:g}. It must be from 0 to 180 degrees."
                    )
                return pixels / 2 / math.tan(angle_rad / 2)
        return None

    def _distortion(self) -> tuple[float, ...]:
        fields = {k: v for level in self.levels[::-1] for k, v in level.items() if v is not None}
        model = str(fields.get("camera_model") or "OPENCV")
        if model.upper() not in _PERSPECTIVE_MODELS:
            raise unsupported_lens(model, self.source)
        for flag, name in _OTHER_LENS_FLAGS.items():
            if fields.get(flag) not in (None, False, "false", "False"):
                raise unsupported_lens(name, self.source)
        if isinstance(listed := fields.get("distortion_params"), list):
            fields.update(zip(_NERFSTUDIO_DISTORTION, listed, strict=False))
        if any(number(fields, self.source, key) for key in ("k4", "k5", "k6")):
            raise unsupported_lens(f"{model} with k4, k5 or k6", self.source)
        return tuple(number(fields, self.source, k) or 0.0 for k in DISTORTION_NAMES)


def _is_false_angle(fx: float, fy: float, size: Size) -> bool:
    ratio = (size[0] / fx) / (size[1] / fy)
    return not math.isclose(fx, fy, rel_tol=0.01) and any(
        math.isclose(ratio, false, rel_tol=1e-4) for false in _FALSE_ANGLE_RATIOS
    )
