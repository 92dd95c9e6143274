"""The PSNR that a perfect model would reach against an export's noisy renders."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .dataset import View
from .errors import NerfLabError
from .files.atomic import read_json

NOISE_FILE = "nerflab/noise.json"
_NEAR_DB = 3.0


def noise_floor(views: Sequence[View], split: str, downscale: int) -> float | None:
    """None if it is unknown, as it is for downscaled images, whose noise is averaged."""
    if downscale != 1:
        return None
    folder = views[0].image_path.parent.parent  # also inside a zip or a wrapping folder
    try:
        floor = float(read_json(folder / NOISE_FILE)["psnr"][split])
    except (NerfLabError, LookupError, TypeError, ValueError):
        return None
    return floor if 0 < floor < math.inf else None


def near_floor_remark(psnr: float, floor: float | None) -> str | None:
    if floor is None or psnr < floor - _NEAR_DB:
        return None
    where = "above" if psnr > floor else f"within {_NEAR_DB:g} dB of"
    return (
        f"{psnr:.2f} dB is {where} the noise floor of {floor:.2f} dB, so the renders' own noise "
        "limits this score. To measure a better model, export with more samples."
    )
