"""COLMAP's sparse model, in text or binary. Only its cameras and images are needed."""

from __future__ import annotations

import math
import os
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..errors import NerfLabError
from .entries import Entry
from .files import IMAGE_FOLDERS, FileFinder, natural_order, portable, some_names, subfolders
from .lenses import CHAINED_DISTORTION, Fields, Lens, unsupported_lens
from .limits import MAX_VIEWS, check_view_count
from .poses import matrix_from_colmap

REMEDY = "Export the model again."
_MODEL_FOLDERS = ("sparse/0", "sparse", "colmap/sparse/0", "colmap/sparse", "colmap", "0", ".")
_MODELS_BY_ID = (
    "SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "OPENCV_FISHEYE",
    "FULL_OPENCV", "FOV", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "THIN_PRISM_FISHEYE",
    "RAD_TAN_THIN_PRISM_FISHEYE", "SIMPLE_DIVISION", "DIVISION", "SIMPLE_FISHEYE", "FISHEYE",
    "EUCM", "EQUIRECTANGULAR",
)  # fmt: skip
_PARAMETERS = {
    "SIMPLE_PINHOLE": ("fx", "cx", "cy"),
    "PINHOLE": ("fx", "fy", "cx", "cy"),
    "SIMPLE_RADIAL": ("fx", "cx", "cy", "k1"),
    "RADIAL": ("fx", "cx", "cy", "k1", "k2"),
    "OPENCV": ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"),
    "FULL_OPENCV": ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"),
    "SIMPLE_FISHEYE": ("fx", "cx", "cy"),
    "FISHEYE": ("fx", "fy", "cx", "cy"),
    "SIMPLE_RADIAL_FISHEYE": ("fx", "cx", "cy", "k1"),
    "RADIAL_FISHEYE": ("fx", "cx", "cy", "k1", "k2"),
    "OPENCV_FISHEYE": ("fx", "fy", "cx", "cy", "k1", "k2", "k3", "k4"),
    "THIN_PRISM_FISHEYE": ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3", "k4", "s1", "s3"),
    "RAD_TAN_THIN_PRISM_FISHEYE": ("fx", "fy", "cx", "cy", *CHAINED_DISTORTION),
    "FOV": ("fx", "fy", "cx", "cy", "a"),
    "SIMPLE_DIVISION": ("fx", "cx", "cy", "a"),
    "DIVISION": ("fx", "fy", "cx", "cy", "a"),
    "EUCM": ("fx", "fy", "cx", "cy", "a", "b"),
    "EQUIRECTANGULAR": ("width", "height"),
}
_NOT_A_NUMBER = re.compile(r"nan|#", re.IGNORECASE)  # Windows writes -nan(ind) and -1.#IND
_OBSERVATION_BYTES = 24
_MAX_NAME_BYTES = 4096

_Image = tuple[str, int, Sequence[float]]  # name, camera id, quaternion and translation


def find_models(folder: Path) -> list[Path]:
    """The cameras file of each model of one reconstruction. The usual one comes first."""
    usual = (folder / sub for sub in _MODEL_FOLDERS)
    numbered = (each for sub in _MODEL_FOLDERS for each in _numbered_folders(folder / sub))
    first = next(filter(None, map(_cameras_file, chain(usual, numbered))), None)
    if first is None:
        return []
    model = first.parent
    group = model.parent if model != folder and model.name.isdigit() else model
    others = filter(None, map(_cameras_file, _numbered_folders(group)))
    return list(dict.fromkeys([first, *others]))


def largest_model(cameras_files: Sequence[Path], warnings: set[str]) -> Path:
    """COLMAP writes a model for each group of photos that it could join, in no order of size."""
    if len(cameras_files) == 1:
        return cameras_files[0]
    counts = {}
    for file in cameras_files:
        try:
            counts[file] = len(_read_images(file.with_stem("images")))
        except NerfLabError as error:
            warnings.add(f"A COLMAP model is not used: {error}")
    largest = max(counts, key=lambda file: counts[file], default=cameras_files[0])
    if others := [f"{f.parent.name} ({count})" for f, count in counts.items() if f != largest]:
        warnings.add(
            f"{largest.parent} is the largest COLMAP model, with {counts[largest]} views. "
            f"The others are not used: {some_names(others)}."
        )
    return largest


def read_model(cameras_file: Path) -> tuple[list[Entry], Path]:
    """The entries in name order, and the folder that their images are relative to."""
    with _explaining(cameras_file):
        read = _binary_cameras if cameras_file.suffix == ".bin" else _text_cameras
        lenses = dict(read(cameras_file))
    images_file, entries = cameras_file.with_stem("images"), []
    for name, camera_id, pose in _read_images(images_file):
        if camera_id not in lenses:
            with _explaining(images_file):
                raise ValueError(f"{name} uses camera {camera_id}, which {cameras_file.name} lacks")
        lens = Lens((lenses[camera_id],), f"{cameras_file}, camera {camera_id}")
        matrix = matrix_from_colmap(np.array(pose[:4]), np.array(pose[4:]))
        source = f"{images_file}, {name}"
        entries.append(Entry(portable(name), lens, matrix, source, apply_exif=False))
    entries.sort(key=lambda entry: natural_order(entry.image))
    return entries, _image_folder(cameras_file.parent, entries)


def _numbered_folders(folder: Path) -> list[Path]:
    return sorted((f for f in subfolders(folder) if f.name.isdigit()), key=natural_order)


def _cameras_file(model: Path) -> Path | None:
    files = [file for kind in ("bin", "txt") if (file := model / f"cameras.{kind}").is_file()]
    return max(files, key=lambda file: file.with_stem("images").is_file(), default=None)


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError, struct.error, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise NerfLabError(f"Cannot read {path} ({reason}). {REMEDY}") from error


def _read_images(path: Path) -> list[_Image]:
    with _explaining(path):
        read = _binary_images if path.suffix == ".bin" else _text_images
        images = list(islice(read(path), MAX_VIEWS + 1))
    check_view_count(len(images), path)
    return images


def _image_folder(model: Path, entries: Sequence[Entry]) -> Path:
    projects = [model]
    while projects[-1].name in ("sparse", "colmap") or projects[-1].parent.name == "sparse":
        projects.append(projects[-1].parent)
    projects.append(projects[-1].parent)
    folders = [project / name for project in projects for name in (*IMAGE_FOLDERS, ".")]
    for finder in map(FileFinder, folders):
        if finder.root.is_dir() and any(finder.find(entry.image) for entry in entries):
            return finder.root
    return projects[-2] / IMAGE_FOLDERS[0]


def _parameter_names(model: str, path: Path) -> tuple[str, ...]:
    if model not in _PARAMETERS:
        raise unsupported_lens(model, path)
    return _PARAMETERS[model]


def _lens_fields(model: str, size: Sequence[Any], values: Sequence[Any], path: Path) -> Fields:
    names = _parameter_names(model, path)
    if len(values) != len(names):
        raise ValueError(f"{model} takes {len(names)} parameters, not {len(values)}")
    return {
        "camera_model": model,
        "w": size[0],
        "h": size[1],
        **dict(zip(names, values, strict=True)),
    }


def _text_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig") as file:
        yield from (line for line in map(str.strip, file) if not line.startswith("#"))


def _text_cameras(path: Path) -> Iterator[tuple[int, Fields]]:
    for line in filter(None, _text_lines(path)):
        camera_id, model, width, height, *values = line.split()
        yield int(camera_id), _lens_fields(model, (width, height), values, path)


def _float(text: str) -> float:
    return math.nan if _NOT_A_NUMBER.search(text) else float(text)


def _text_images(path: Path) -> Iterator[_Image]:
    observations_next = False
    for line in _text_lines(path):
        # Editors drop empty observation lines. A full one ends with a point id, never a name.
        if not line or (observations_next and line.rsplit(None, 1)[-1].lstrip("-").isdigit()):
            observations_next = False
            continue
        fields = line.split(None, 9)
        if len(fields) < 10:
            raise ValueError(f"the line {line!r:.60} has fewer than 10 fields")
        yield fields[9], int(fields[8]), [_float(value) for value in fields[1:8]]
        observations_next = True


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _binary_cameras(path: Path) -> Iterator[tuple[int, Fields]]:
    with path.open("rb") as file:
        for _ in range(*_unpack(file, "<Q")):
            camera_id, model_id, *size = _unpack(file, "<IIQQ")
            model = dict(enumerate(_MODELS_BY_ID)).get(model_id, f"number {model_id}")
            values = _unpack(file, f"<{len(_parameter_names(model, path))}d")
            yield camera_id, _lens_fields(model, size, values, path)


def _binary_images(path: Path) -> Iterator[_Image]:
    with path.open("rb") as file:
        (count,) = _unpack(file, "<Q")
        check_view_count(count, path)
        for _ in range(count):
            *pose, camera_id = _unpack(file, "<4x7dI")
            start = file.tell()
            name = file.read(_MAX_NAME_BYTES).partition(b"\0")[0]
            file.seek(start + len(name) + 1)
            file.seek(_unpack(file, "<Q")[0] * _OBSERVATION_BYTES, os.SEEK_CUR)
            yield os.fsdecode(name), camera_id, pose
