"""Intrinsics, from the many spellings that camera files have for them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..camera import (
    DISTORTION_NAMES,
    EQUIRECTANGULAR,
    FISHEYE,
    NO_DISTORTION,
    PERSPECTIVE,
    Camera,
    Floats,
)
from ..errors import NerfLabError
from .image_headers import Size
from .limits import check_image_size

Fields = Mapping[str, Any]

_FOCAL_KEYS = {"x": ("fl_x", "fx"), "y": ("fl_y", "fy")}
_ANGLE_KEYS = {"x": ("camera_angle_x", "x_fov", "fovx"), "y": ("camera_angle_y", "y_fov", "fovy")}
_PERSPECTIVE_MODELS = (
    "SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV", "PERSPECTIVE",
)  # fmt: skip
_CHAINED_MODELS = ("RAD_TAN_THIN_PRISM_FISHEYE", "FISHEYE624")
_FITTED_MODELS = ("FOV", "SIMPLE_DIVISION", "DIVISION", "EUCM")
_FISHEYE_MODELS = (
    "OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "THIN_PRISM_FISHEYE",
    "SIMPLE_FISHEYE", "FISHEYE", *_CHAINED_MODELS, *_FITTED_MODELS,
)  # fmt: skip
_PROJECTIONS = {
    **dict.fromkeys(_PERSPECTIVE_MODELS, PERSPECTIVE),
    **dict.fromkeys(_FISHEYE_MODELS, FISHEYE),
    "EQUIRECTANGULAR": EQUIRECTANGULAR,
}
_MODELS_BY_FLAG = {  # instant-ngp's
    "is_fisheye": "OPENCV_FISHEYE",
    "latlong": "EQUIRECTANGULAR",
    "equirectangular": "EQUIRECTANGULAR",
    "ftheta_p1": "f-theta fisheye",
    "orthographic": "orthographic",
}
_RADIAL_TERMS = ("k1", "k2", "k3", "k4", "k5", "k6")
CHAINED_DISTORTION = (*_RADIAL_TERMS, "p2", "p1", "s1", "s2", "s3", "s4")
_NERFSTUDIO_DISTORTION = ("k1", "k2", "k3", "k4", "p1", "p2")
_MOST_FIT_ERROR_PX = 0.25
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


def is_on(value: object) -> bool:
    return bool(value) and str(value).strip().lower() not in ("false", "no", "0")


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
        fields: Fields = {
            k: v for level in self.levels[::-1] for k, v in level.items() if v is not None
        }
        model = self._model(fields)
        projection = _PROJECTIONS[model]
        if projection == EQUIRECTANGULAR:
            return self._panorama(size, pose)
        fx, fy = self._focal_px(size, projection, warnings)
        cx, cy = self._number("cx"), self._number("cy")
        cx, cy = size[0] / 2 if cx is None else cx, size[1] / 2 if cy is None else cy
        if not (0 < cx < size[0] and 0 < cy < size[1]):
            warnings.add("The principal point is off the image. If it was rescaled, add w and h.")
        if model in _FITTED_MODELS:
            corner = math.hypot(max(cx, size[0] - cx) / fx, max(cy, size[1] - cy) / fy)
            zoom, terms = self._fitted_fisheye(model, corner, max(fx, fy))
            fx, fy, fields = fx * zoom, fy * zoom, terms
        distortion = self._distortion(model, fields)
        return Camera(*size, fx, fy, cx, cy, pose, distortion, projection=projection)

    def principal_point(self) -> tuple[float, float] | None:
        cx, cy = self._number("cx"), self._number("cy")
        return None if cx is None or cy is None else (cx, cy)

    def _model(self, fields: Fields) -> str:
        stated = str(fields.get("camera_model") or "OPENCV").strip()
        if stated.upper() in _PERSPECTIVE_MODELS:
            flagged = (model for flag, model in _MODELS_BY_FLAG.items() if is_on(fields.get(flag)))
            stated = next(flagged, stated)
        if stated.upper() not in _PROJECTIONS:
            raise unsupported_lens(stated, self.source)
        return stated.upper()

    def _panorama(self, size: Size, pose: Floats) -> Camera:
        """The whole sphere. nerfstudio's focal length is half a turn, and may tell of a crop."""
        (width, height), half_turn = size, self._number("fl_y") or 0
        is_exact = half_turn > 0 and math.isclose(self._number("fl_x") or 0, width / 2, abs_tol=1)
        fy = (half_turn if is_exact else height) / math.pi
        cx, cy = (is_exact and self.principal_point()) or (width / 2, height / 2)
        return Camera(*size, width / 2 / math.pi, fy, cx, cy, pose, projection=EQUIRECTANGULAR)

    def _fitted_fisheye(self, model: str, corner: float, focal_px: float) -> tuple[float, Fields]:
        """The factor on the focal length, and the radial terms, of a fisheye that acts the same."""
        a, b = (self._number(key) or 0.0 for key in ("a", "b"))
        angles = np.linspace(1e-3, 1.75, 500)
        sine, cosine = np.sin(angles), np.cos(angles)
        with np.errstate(all="ignore"):
            if model == "FOV":
                radii = np.arctan2(2 * sine * np.tan(a / 2), cosine) / a if a else sine / cosine
            elif model == "EUCM":
                radii = sine / (a * np.sqrt(b * sine**2 + cosine**2) + (1 - a) * cosine)
            else:
                radii = 2 * sine / (cosine + np.sqrt(cosine**2 - 4 * a * sine**2))
            shown = np.logical_and.accumulate((np.diff(radii, prepend=0) > 0) & (radii <= corner))
        powers = angles[shown, None] ** np.arange(1, 2 * len(_RADIAL_TERMS) + 2, 2)
        terms = np.linalg.lstsq(powers, radii[shown], rcond=None)[0]
        error_px = np.abs(powers @ terms - radii[shown]).max(initial=0) * focal_px
        if terms[0] <= 0 or error_px > _MOST_FIT_ERROR_PX:
            raise unsupported_lens(f"{model} with such strong distortion", self.source)
        return float(terms[0]), dict(zip(_RADIAL_TERMS, terms[1:] / terms[0], strict=True))

    def _number(self, *keys: str) -> float | None:
        values = (number(level, self.source, *keys) for level in self.levels)
        return next((value for value in values if value is not None), None)

    def _focal_px(self, size: Size, projection: str, warnings: set[str]) -> tuple[float, float]:
        # Both axes come from one level: a frame that zooms must not keep the file's fl_y.
        for level in self.levels:
            stated = [number(level, self.source, *_FOCAL_KEYS[axis]) for axis in "xy"]
            # Beside a fisheye's focal length, scripts write the angle that a pinhole would have.
            angled = [
                None if projection == FISHEYE and any(stated)
                else self._from_angle(level, axis, pixels, projection)
                for axis, pixels in zip("xy", size, strict=True)
            ]  # fmt: skip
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

    def _from_angle(self, level: Fields, axis: str, pixels: int, projection: str) -> float | None:
        widest_rad = 2 * math.pi if projection == FISHEYE else math.pi
        for key in _ANGLE_KEYS[axis]:
            if angle := number(level, self.source, key):
                in_degrees = key.endswith("_fov") or angle > widest_rad
                angle_rad = math.radians(angle) if in_degrees else angle
                if not 1e-9 < angle_rad < widest_rad:
                    raise NerfLabError(
                        f"{self.source}: {key} is {angle:g}. It must be from 0 to "
                        f"{math.degrees(widest_rad):g} degrees."
                    )
                half = angle_rad / 2
                return pixels / 2 / (half if projection == FISHEYE else math.tan(half))
        return None

    def _distortion(self, model: str, fields: Fields) -> tuple[float, ...]:
        if isinstance(listed := fields.get("distortion_params"), list):
            names = CHAINED_DISTORTION if model in _CHAINED_MODELS else _NERFSTUDIO_DISTORTION
            if any(listed[len(names) :]):
                raise NerfLabError(
                    f"{self.source}: distortion_params has more than {' '.join(names)}. "
                    "Give each term by its name."
                )
            fields = {**fields, **dict(zip(names, listed, strict=False))}
        terms = {key: number(fields, self.source, key) or 0.0 for key in DISTORTION_NAMES}
        # OpenCV divides by k4 to k6, whereas nerfstudio's k4 goes on with the polynomial.
        divides = model == "FULL_OPENCV" or terms["k5"] or terms["k6"]
        if divides and model in _PERSPECTIVE_MODELS:
            terms.update(d1=terms["k4"], d2=terms["k5"], d3=terms["k6"], k4=0.0, k5=0.0, k6=0.0)
        if model in _CHAINED_MODELS:
            terms["chained"] = 1.0
        values, usual = tuple(terms.values()), len(NO_DISTORTION)
        return values if any(values[usual:]) else values[:usual]


def _is_false_angle(fx: float, fy: float, size: Size) -> bool:
    ratio = (size[0] / fx) / (size[1] / fy)
    return not math.isclose(fx, fy, rel_tol=0.01) and any(
        math.isclose(ratio, false, rel_tol=1e-4) for false in _FALSE_ANGLE_RATIOS
    )
