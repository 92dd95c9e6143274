"""Tells a dataset by its contents, wherever it lies."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from .dataset import Dataset, View

_READERS = 4
_FIRST_LENS_TERMS = 5  # stored checksums have these even if they are 0


def view_checksums(views: Sequence[View]) -> list[str]:
    """Of each view's camera and files."""

    def checksum(view: View) -> str:
        camera, terms = view.camera, view.camera.distortion
        terms = terms if any(terms[_FIRST_LENS_TERMS:]) else terms[:_FIRST_LENS_TERMS]
        lens = camera.fx, camera.fy, camera.cx, camera.cy, *terms, view.depth_scale
        # Rounded, because the last bits of a pose differ between machines.
        numbers = [round(float(x), 6) + 0.0 for x in (*camera.camera_to_world.flat, *lens)]
        total = zlib.crc32(json.dumps(numbers).encode())
        for path in filter(None, (view.image_path, view.depth_path, view.mask_path)):
            total = zlib.crc32(path.read_bytes(), total)
        return f"{total:08x}"

    with ThreadPoolExecutor(_READERS) as pool:
        return list(pool.map(checksum, views))


def first_change(dataset: Dataset, recorded: Mapping[str, Sequence[str]]) -> str | None:
    """How `dataset` differs from the checksums of its splits, if it does. It may gain views."""
    for split, before in recorded.items():
        views = dataset.splits.get(split, [])
        if len(views) < len(before):
            return f"it had {len(before)} {split} views and has {len(views)}"
        now, known = view_checksums(views) if before else [], set(before)
        if lost := known.difference(now):
            unknown = (view for view, each in zip(views, now, strict=True) if each not in known)
            first = next(unknown, views[0]).image_path.name
            return (
                f"the image, depth, mask or camera has changed in {len(lost)} of its "
                f"{len(before)} {split} views, such as {first}"
            )
    return None
