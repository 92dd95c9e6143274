"""The header of a `.lightfield` file, and the parts into which it divides the views."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.camera import Camera
from ...core.errors import NerfLabError
from ...core.readers.limits import check_image_size, check_view_count
from .rig import Integers, Rig

FORMAT = 1
# The next three are part of the format, and bound the memory that writing and reading take.
_STRIP_ROWS, _WIDEST_GROUP, _GROUP_PIXELS = 32, 6, 32_000_000


@dataclass(frozen=True)
class Group:
    """A rectangle of cells that is transformed together."""

    views: list[int]
    places: Integers  # (views, 2): the column and the row within the group

    @property
    def shape(self) -> list[int]:
        return (self.places.max(axis=0)[::-1] + 1).tolist()


@dataclass(frozen=True)
class Layout:
    cameras: list[Camera]
    cells: Integers
    rolls: Integers  # (views, 2): whole pixels down and right, which align the focal plane

    @classmethod
    def of(cls, rig: Rig, focus: float) -> Layout:
        middle = rig.cameras[rig.middle]
        centre = np.array([middle.width, middle.height]) / 2
        point = rig.points_at(middle, centre, focus)
        rolls = np.rint([centre - camera.project(point)[0] for camera in rig.cameras])
        return cls(rig.cameras, rig.cells, rolls[:, ::-1].astype(int))

    @property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        return self.cameras[0].height, self.cameras[0].width

    def groups(self) -> list[Group]:
        widest = min(max(math.isqrt(_GROUP_PIXELS // math.prod(self.size)), 1), _WIDEST_GROUP)
        extent = self.cells.max(axis=0) + 1
        sides = np.ceil(extent / np.ceil(extent / widest)).astype(int)
        members = defaultdict(list)
        for view, group in enumerate((self.cells // sides).tolist()):
            members[tuple(group)].append(view)
        return [Group(views, self.cells[views] % sides) for _, views in sorted(members.items())]

    def strips(self, group: Group) -> dict[str, slice]:
        """The pixel rows that each of a group's members in the file holds."""
        tops = range(0, self.size[0], _STRIP_ROWS)
        return {f"{group.views[0]}/{top}": slice(top, top + _STRIP_ROWS) for top in tops}

    def header(self, step: float) -> str:
        cameras = [camera.to_json() for camera in self.cameras]
        places = {"cells": self.cells.tolist(), "rolls": self.rolls.tolist()}
        return json.dumps({"format": FORMAT, "step": step, "cameras": cameras, **places})


def parse_header(text: bytes, path: Path) -> tuple[Layout, float]:
    """With the quantiser's step. Nonsense raises one of Python's own errors."""
    header = json.loads(text)
    if header["format"] != FORMAT:
        raise NerfLabError(f"{path} is from a newer NeRF Lab. Upgrade to read it.")
    check_view_count(len(header["cameras"]), path)
    cameras = [Camera.from_json(each) for each in header["cameras"]]
    ((width, height),) = {(camera.width, camera.height) for camera in cameras}
    check_image_size(width, height, path)
    cells, rolls = (
        np.array(header[key], int).reshape(len(cameras), 2) for key in ("cells", "rolls")
    )
    if cells.min() < 0 or not 0 < header["step"] < math.inf:
        raise ValueError("a cell or the step is out of range")
    return Layout(cameras, cells, rolls), header["step"]
