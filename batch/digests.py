"""Digests of what a step reads. They depend on contents alone, so folders may be moved."""

from __future__ import annotations

import glob
import hashlib
import json
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..backend.core.checksums import view_checksums
from ..backend.core.dataset import View
from ..backend.core.monitor import Monitor
from ..backend.core.readers import read_dataset
from ..backend.core.readers.files import IMAGE_SUFFIXES
from ..backend.poses.photogrammetry.photo_folder import is_bare_photo_folder

_TILE_TOKEN = re.compile("<UDIM>|<UVTILE>")


def digest_files(paths: Iterable[Path], monitor: Monitor) -> str:
    """A file that is missing counts as well, since it may appear."""
    digests = []
    for path in paths:
        monitor.raise_if_stopped()
        if path.is_file():
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        else:
            digests.append("missing")
    return _digest(digests)


def digest_scene(files: Iterable[str], monitor: Monitor) -> str:
    """`files` are as the scene names them, so one may stand for the tiles of a texture."""
    patterns = (_TILE_TOKEN.sub("*", glob.escape(file)) for file in files)
    matches = (sorted(glob.glob(pattern)) for pattern in patterns)  # noqa: PTH207
    return _digest([digest_files(map(Path, each), monitor) for each in matches])


def digest_cameras(views: Iterable[View]) -> str:
    described = json.dumps([[view.name, view.camera.to_json()] for view in views])
    # Rounded, because the last bits of a pose differ between machines.
    return _digest(json.loads(described, parse_float=lambda text: round(float(text), 6) + 0.0))


def digest_dataset(path: Path, monitor: Monitor) -> str:
    if is_bare_photo_folder(path):
        files = sorted([*path.glob("*"), *path.glob("images/*")])
        return digest_files((f for f in files if f.suffix.lower() in IMAGE_SUFFIXES), monitor)
    splits = read_dataset(path).splits
    return _digest({split: view_checksums(views) for split, views in splits.items()})


def gltf_files(scene: Path) -> list[str]:
    """The buffers and images that a .gltf or .glb file keeps outside itself."""
    # The export explains what is wrong with a damaged file.
    with suppress(ValueError, TypeError, AttributeError, RecursionError, struct.error):
        data = scene.read_bytes()
        if data.startswith(b"glTF"):  # a 12-byte header, then the JSON's length, type and text
            data = data[20 : 20 + struct.unpack_from("<I", data, 12)[0]]
        document = json.loads(data)
        uris = (e.get("uri") for kind in ("buffers", "images") for e in document.get(kind, []))
        return [str(scene.parent / unquote(u)) for u in uris if u and not u.startswith("data:")]
    return []


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
