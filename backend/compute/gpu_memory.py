"""How much fits in a GPU's free memory. The host's memory sets no limit here."""

from __future__ import annotations

import math
import os

import torch

from ..core.errors import NerfLabError

LIMIT_VARIABLE = "NERFLAB_GPU_MEMORY_GB"
# For what no tensor accounts for: gaps between blocks, and then code, graphs and workspaces.
_USABLE_SHARE, _OVERHEAD_BYTES = 0.9, 300e6


def limit_bytes() -> float:
    """What the user allows PyTorch to take."""
    text = os.environ.get(LIMIT_VARIABLE) or "inf"
    try:
        if float(text) > 0:
            return float(text) * 1e9
    except ValueError:
        pass
    raise NerfLabError(f"{LIMIT_VARIABLE} is {text!r}. Set it to a number above 0, or unset it.")


def free_bytes(place: torch.device) -> float:
    """What further tensors may take."""
    if place.type != "cuda":
        return math.inf
    usable = _reachable_bytes() * _USABLE_SHARE - _OVERHEAD_BYTES
    return max(usable - torch.cuda.memory_allocated(), 0)


def release_cache_if_short() -> None:
    """Hands PyTorch's idle blocks back to the driver, unless there is plenty of room."""
    if torch.cuda.memory_reserved() > _reachable_bytes() / 2:
        torch.cuda.empty_cache()


def _reachable_bytes() -> float:
    """What PyTorch holds, and what it could still get."""
    return min(torch.cuda.memory_reserved() + torch.cuda.mem_get_info()[0], limit_bytes())


def fitting(
    place: torch.device, share: float, item_bytes: float, most: float, least: int = 1
) -> int:
    """How many items fit in a share of the free memory, up to `most`."""
    return int(min(max(share * free_bytes(place) / item_bytes, least), most))
