"""The positional encoding, and the network from position and direction to density and colour."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Preset:
    layers: int
    width: int
    position_octaves: int
    direction_octaves: int
    coarse_samples: int
    fine_samples: int  # in addition to the coarse ones
    batch: int
    first_rate: float  # Adam's, which falls exponentially to a tenth

    def ray_bytes(self, training: bool) -> int:
        """Training keeps every layer of both networks; rendering, a few layers at a time."""
        samples = (1 + training) * self.coarse_samples + self.fine_samples
        layers = 5 + training * (self.layers + 1)
        return 4 * samples * (layers * self.width + 24 * self.position_octaves)


PRESETS = {
    "published": Preset(8, 256, 10, 4, 64, 128, 4096, 5e-4),
    "small": Preset(4, 64, 8, 2, 24, 24, 256, 5e-3),
}


def positional_encoding(values: Tensor, octaves: int) -> Tensor:
    """(..., n) to (..., n * (1 + 2 * octaves)): p, then sin and cos of 2^k pi p."""
    frequencies = torch.pi * 2.0 ** torch.arange(octaves, device=values.device)
    angles = (values[..., None] * frequencies).flatten(-2)
    return torch.cat([values, angles.sin(), angles.cos()], dim=-1)


class Network(nn.Module):
    """Density depends on position alone, so all views must agree on it."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self._preset, width = preset, preset.width
        position = 3 * (1 + 2 * preset.position_octaves)
        direction = 3 * (1 + 2 * preset.direction_octaves)
        self._skip = preset.layers // 2 + 1  # the layer that is given the position again
        self.trunk = nn.ModuleList(
            nn.Linear(width * (index > 0) + position * (index in (0, self._skip)), width)
            for index in range(preset.layers)
        )
        self.density, self.features = nn.Linear(width, 1), nn.Linear(width, width)
        self.colour = nn.Sequential(
            nn.Linear(width + direction, width // 2), nn.ReLU(), nn.Linear(width // 2, 3)
        )

    def forward(self, points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        """(rays, samples, 3) and (rays, 3) to density (rays, samples) and sRGB."""
        hidden = position = positional_encoding(points, self._preset.position_octaves)
        for index, layer in enumerate(self.trunk):
            if index == self._skip:
                hidden = torch.cat([hidden, position], dim=-1)
            hidden = layer(hidden).relu_()
        direction = positional_encoding(directions, self._preset.direction_octaves)
        direction = direction[:, None].expand(-1, points.shape[1], -1)
        colour = self.colour(torch.cat([self.features(hidden), direction], dim=-1)).sigmoid()
        # The paper's ReLU can die everywhere in the first steps and leave the scene empty for good.
        return nn.functional.softplus(self.density(hidden)[..., 0] - 1), colour
