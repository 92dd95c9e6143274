"""`.lightfield` files: a zip of one JSON header and quantised 4D DCT coefficients."""

from __future__ import annotations

import functools
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...compute.launch import Device
from ...core.camera import Camera
from ...core.dataset import TRAIN_FILE
from ...core.errors import NerfLabError
from ...core.files.atomic import replacing, write_json
from ...core.files.folders import claim_output, locked
from ...core.monitor import SILENT, Monitor
from ...core.readers.limits import MAX_JSON_BYTES
from ...imaging.images import Bytes, write_png
from ...imaging.metrics import on_white, psnr
from ..source_views import Sources
from . import codec
from .file_layout import Group, Layout, parse_header

SUFFIX = ".lightfield"
_HEADER = "header.json"
_DEFLATE_LEVEL = 4


def store_light_field(
    sources: Sources, layout: Layout, paths: Mapping[float, Path], device: Device,
    monitor: Monitor = SILENT,
) -> list[dict[str, Any]]:  # fmt: skip
    """Writes a file for each quantiser step. The PSNR is of the views that the file gives back."""
    errors = dict.fromkeys(paths, 0.0)
    channels = 3
    with ExitStack() as stack:
        files = {step: stack.enter_context(_writing(path)) for step, path in paths.items()}
        for step, file in files.items():
            file.writestr(_HEADER, layout.header(step))

        def add(
            step: float, name: str, group: Group, strip: Bytes, spectrum: codec.Spectrum
        ) -> None:
            data = codec.quantise(spectrum, step)
            files[step].writestr(name, data)
            errors[step] += _squared_error(group, strip, codec.restore(data, step, strip.shape))

        for group in monitor.each(layout.groups(), "Storing"):
            views = _aligned(sources, layout, group)
            channels = 4 if views[..., 3].min() < 255 else channels
            for name, rows in layout.strips(group).items():
                monitor.raise_if_stopped()
                part = name, group, views[:, :, rows], codec.transform(views[:, :, rows])
                device.together([functools.partial(add, step, *part) for step in paths])
    pixels = len(sources) * int(np.prod(layout.size))
    return [
        {
            "file": path.name,
            "step": step,
            "bytes": path.stat().st_size,
            "ratio": pixels * channels / path.stat().st_size,
            "psnr": psnr(np.sqrt([errors[step] / (3 * pixels)]), np.zeros(1)),
        }
        for step, path in paths.items()
    ]


def unpack_light_field(path: Path, out: Path, monitor: Monitor = SILENT) -> dict[str, Any]:
    """Writes the views of a `.lightfield` file as a dataset."""
    with _reading(path), zipfile.ZipFile(path) as file:
        layout, step = parse_header(_member(file, _HEADER, MAX_JSON_BYTES), path)
        names = [f"train/view_{view:04d}.png" for view in range(len(layout.cameras))]
        frames = list(map(Camera.to_frame, layout.cameras, names))
        with locked(out):
            claim_output(out, "lightfield", [*names, TRAIN_FILE])
            for group in monitor.each(layout.groups(), "Unpacking"):
                views = _restored(file, layout, group, step)
                for view, (column, row) in zip(group.views, group.places, strict=True):
                    write_png(
                        out / names[view], np.roll(views[row, column], -layout.rolls[view], (0, 1))
                    )
            write_json(out / TRAIN_FILE, {"frames": frames})
    lines = [f"Unpacked {len(names)} views to the dataset {out}."]
    return {"folder": str(out), "views": len(names), "lines": lines, "warnings": []}


def _aligned(sources: Sources, layout: Layout, group: Group) -> Bytes:
    """(rows, columns, H, W, 4). A cell with no view repeats another, which costs little."""
    views = np.empty((*group.shape, *layout.size, 4), np.uint8)
    for view, (column, row) in zip(group.views, group.places, strict=True):
        cells = np.s_[:, :] if view == group.views[0] else np.s_[row, column]
        views[cells] = np.roll(sources.rgba(view), layout.rolls[view], (0, 1))
    return views


def _restored(file: zipfile.ZipFile, layout: Layout, group: Group, step: float) -> Bytes:
    views = np.empty((*group.shape, *layout.size, 4), np.uint8)
    for name, rows in layout.strips(group).items():
        shape = views[:, :, rows].shape
        data = _member(file, name, codec.coefficient_count(shape) * codec.ENTRY.itemsize)
        views[:, :, rows] = codec.restore(data, step, shape)
    return views


def _squared_error(group: Group, strip: Bytes, restored: Bytes) -> float:
    columns, rows = group.places.T
    a, b = (each[rows, columns].view(np.uint32).ravel() for each in (strip, restored))
    a, b = (each[a != b].view(np.uint8).reshape(-1, 4) for each in (a, b))
    return float(np.square(on_white(a) - on_white(b)).sum(dtype=np.float64))


def _member(file: zipfile.ZipFile, name: str, most_bytes: int) -> bytes:
    info = file.getinfo(name)
    if info.file_size > most_bytes or info.compress_type != zipfile.ZIP_DEFLATED:
        raise ValueError(f"{name} is too large, or is not deflated")
    with file.open(info) as member:
        return member.read(info.file_size)


@contextmanager
def _writing(path: Path) -> Iterator[zipfile.ZipFile]:
    with (
        replacing(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=_DEFLATE_LEVEL) as file,
    ):
        yield file


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise NerfLabError(f"{path} does not exist. Check the path.")
    try:
        yield
    except (
        zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError,
        ValueError, TypeError, LookupError, OverflowError,
    ) as error:  # fmt: skip
        raise NerfLabError(
            f"{path} is damaged, or is no stored light field. Store it again from its dataset."
        ) from error
