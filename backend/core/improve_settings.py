"""What a user chooses about improving a run with more views."""

from __future__ import annotations

from dataclasses import dataclass

from .options import Settings, option


@dataclass(frozen=True)
class ImproveSettings(Settings):
    views: int = option(20, "Number of views to plan, render and add", low=0, high=500)
