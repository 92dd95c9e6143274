"""How Blender and the view server talk: request and frame files in one private folder.

Each viewport and each final render is a channel. Only a channel's newest request counts.
Every file has a new name, because Windows cannot replace one that is being read.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..camera import Floats
from ..files.atomic import read_json, remove_file, replacing, write_json

Kind = Literal["final", "colour", "uncertainty"]  # the last two are for viewports


@dataclass(frozen=True)
class ViewFrame:
    """As Blender wants it: float32, rows bottom-up."""

    serial: int  # of the request
    sharp: bool  # False for the quick, small first answer
    rgba_linear: Floats  # (H, W, 4), premultiplied
    # (2, H, W): a `Frame`'s depth and uncertainty, in the field's units. Empty for a viewport.
    passes: Floats


def send_request(folder: Path, channel: int, serial: int, request: dict[str, Any]) -> None:
    write_json(folder / f"{channel}-{serial:012}.request", {**request, "serial": serial})


def take_requests(folder: Path) -> dict[int, dict[str, Any]]:
    newest = {}
    for path in sorted(folder.glob("[0-9]*.request")):
        newest[int(path.name.split("-")[0])] = read_json(path)
        remove_file(path)
    return newest


def send_frame(folder: Path, channel: int, frame: ViewFrame) -> None:
    name = f"{channel}-{frame.serial:012}-{frame.sharp:d}.frame"
    with replacing(folder / name) as scratch, scratch.open("wb") as file:
        np.save(file, frame.rgba_linear)
        np.save(file, frame.passes)


def waiting_frames(folder: Path, channel: int) -> list[Path]:
    return sorted(folder.glob(f"{channel}-*.frame"))


def take_frame(folder: Path, channel: int) -> ViewFrame | None:
    """The channel's newest frame. Older ones are dropped unread."""
    paths = waiting_frames(folder, channel)
    if not paths:
        return None
    _, serial, sharp = paths[-1].stem.split("-")
    with paths[-1].open("rb") as file:
        frame = ViewFrame(int(serial), sharp == "1", np.load(file), np.load(file))
    for path in paths:
        remove_file(path)
    return frame
