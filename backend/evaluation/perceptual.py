"""LPIPS, which needs the `lpips` extra and a pretrained network."""

from __future__ import annotations

import pickle
import sys
import warnings
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path

from ..core.camera import Floats
from ..core.errors import NerfLabError

DEFINITION = "version 0.1 with VGG-16, inputs scaled to [-1, 1], per view, then averaged"
_SHORTEST_SIDE_PX = 16  # VGG halves an image four times


def require_lpips() -> None:
    if not find_spec("lpips"):
        raise NerfLabError(
            "LPIPS is not installed. Install NeRF Lab's [lpips] extra, or compare without lpips."
        )


class Lpips:
    def __init__(self, device: str) -> None:
        """The first use downloads VGG-16's ImageNet weights to PyTorch's cache."""
        import torch

        from ..compute.devices import torch_device

        self._device = torch_device(device)
        try:
            # The download reports on standard output, which --json keeps for the result.
            with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
                import lpips

                network = lpips.LPIPS(net="vgg", verbose=False)
        except (ImportError, OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise NerfLabError(
                f"LPIPS cannot load its network ({error}). It needs a torchvision that matches "
                f"PyTorch, and a connection or VGG-16's weights in "
                f"{Path(torch.hub.get_dir(), 'checkpoints')}. Or compare without lpips."
            ) from error
        self._network = network.to(self._device)

    def __call__(self, result: Floats, truth: Floats) -> float | None:
        """(H, W, 3) in [0, 1]. None for an image too small for the network."""
        import torch

        if min(truth.shape[:2]) < _SHORTEST_SIDE_PX:
            return None
        pair = [torch.from_numpy(each).permute(2, 0, 1)[None] for each in (result, truth)]
        with torch.inference_mode():
            return float(self._network(*(each.to(self._device) for each in pair), normalize=True))
