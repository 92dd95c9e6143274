"""The figures of a comparison, as the terminal, the page and the tables name and show them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Figure:
    key: str
    title: str
    pattern: str
    scale: float = 1.0
    higher_is_better: bool = False

    def text(self, value: float) -> str:
        return self.pattern.format(value * self.scale)


SCORES = (
    Figure("psnr", "PSNR", "{:.2f} dB", higher_is_better=True),
    Figure("psnr_subject", "subject PSNR", "{:.2f} dB", higher_is_better=True),
    Figure("ssim", "SSIM", "{:.4f}", higher_is_better=True),
    Figure("flip", "FLIP", "{:.4f}"),
    Figure("lpips", "LPIPS", "{:.4f}"),
    Figure("depth_error", "depth error", "{:.2%}"),
    Figure("coverage", "coverage", "{:.2%}", higher_is_better=True),
)
NOISE_FLOOR = Figure("noise_floor", "noise floor", "{:.2f} dB")  # of a split, not of a view
MEANS = (*SCORES[:2], NOISE_FLOOR, *SCORES[2:])
SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test"}
COSTS = (
    Figure("training_seconds", "training", "{:,.1f} s"),
    Figure("frame_seconds", "frame", "{:,.1f} ms", scale=1e3),
    Figure("setup_seconds", "set-up", "{:,.1f} s"),
    Figure("size_bytes", "size", "{:,.2f} MB", scale=1e-6),
)


def describe(values: Mapping[str, Any], figures: tuple[Figure, ...] = MEANS) -> str:
    known = [figure for figure in figures if values.get(figure.key) is not None]
    return ", ".join(f"{figure.title} {figure.text(values[figure.key])}" for figure in known)
