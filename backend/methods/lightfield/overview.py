"""One picture of a light-field study: the focal stack, the epipolar-plane images and the scores."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...imaging.images import read_rgba8
from ...imaging.metrics import on_white
from ...imaging.plots import save_figure

_MOST_PHOTOGRAPHS = 5


def draw_overview(result: Mapping[str, Any], folder: Path) -> None:
    figure = Figure(figsize=(15, 9), layout="constrained")
    rows = figure.add_gridspec(3, height_ratios=[4, 2, 3])
    top, middle, bottom = (figure.add_subfigure(rows[row]) for row in range(3))
    stack = result["photographs"]
    shown = np.linspace(0, len(stack) - 1, min(len(stack), _MOST_PHOTOGRAPHS)).round().astype(int)
    for axes, index in zip(top.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        axes.imshow(on_white(read_rgba8(folder / stack[index]["image"])))
        axes.set(title=f"Focused at {stack[index]['depth']:.4g}", xticks=[], yticks=[])
    for axes, (name, epi) in zip(middle.subplots(1, 2), result["epipolar"].items(), strict=True):
        axes.imshow(on_white(read_rgba8(folder / epi["image"])), aspect="auto")
        along = "row" if name == "horizontal" else "column"
        title = f"{name.capitalize()} epipolar-plane image, pixel {along} {epi['line']}"
        axes.set(title=title, xlabel="Pixel", ylabel="View", yticks=[])
    kernels, rates = bottom.subplots(1, 2)
    scores = {name: each["psnr"] for name, each in result["kernels"].items()}
    kernels.bar_label(kernels.barh(list(scores), list(scores.values())), fmt=" %.2f")
    kernels.set(title="Held-out views by kernel", xlabel="PSNR (dB)", visible=bool(scores))
    kernels.margins(x=0.1)
    rates.semilogx(*([each[key] for each in result["storage"]] for key in ("ratio", "psnr")), "o-")
    for each in result["storage"]:
        rates.annotate(f"  {each['ratio']:.0f}:1", (each["ratio"], each["psnr"]))
    rates.set(
        title="Storage", xlabel="Compression ratio", ylabel="PSNR (dB)", xmargin=0.15, ymargin=0.15
    )
    rates.tick_params(axis="x", which="both", labelbottom=False)  # each point has its own label
    rates.set_visible(bool(result["storage"]))
    save_figure(figure, folder / result["picture"])
