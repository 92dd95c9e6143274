"""The transforms JSON of NeRF-synthetic, instant-ngp, nerfstudio and BlenderNeRF."""

from __future__ import annotations

from pathlib import Path, PurePosixPath
from typing import Any

from ..dataset import DATASET_FORMAT, SPLITS
from ..errors import NerfLabError
from ..files.atomic import read_json
from .entries import Entry
from .files import portable, without_image_suffix
from .lenses import Fields, Lens, is_on, number
from .limits import MAX_JSON_BYTES, check_view_count

_NERFSTUDIO_DEPTH_SCALE = 1e-3
_NERFSTUDIO_KEYS = ("camera_model", "applied_transform", "colmap_im_id", "orientation_override")
_CONVERTED_FROM_COLMAP = ("colmap_im_id", "sharpness")  # by nerfstudio and by instant-ngp


def read_entries(path: Path) -> list[Entry]:
    return _entries(_read_document(path), path)


def read_splits(path: Path) -> dict[str, list[Entry]]:
    """Divided by nerfstudio's lists of file names. Without a training list, the rest train."""
    document = _read_document(path)
    entries = _entries(document, path)
    splits = {}
    for split in SPLITS:
        if (listed := document.get(f"{split}_filenames")) is not None:
            if not isinstance(listed, list):
                raise NerfLabError(
                    f"{path}: {split}_filenames is not a list. Correct or remove it."
                )
            wanted = {_identity(portable(str(name))) for name in listed}
            splits[split] = [entry for entry in entries if _identity(entry.image) in wanted]
    assigned = {entry.image for members in splits.values() for entry in members}
    return {"train": [entry for entry in entries if entry.image not in assigned], **splits}


def _identity(image: PurePosixPath) -> str:
    return without_image_suffix(str(image))


def _read_document(path: Path) -> Fields:
    if path.is_file():
        if path.stat().st_size > MAX_JSON_BYTES:
            raise NerfLabError(
                f"{path} is above the limit of {MAX_JSON_BYTES // 10**6} MB for a camera file. "
                "Check that it is the right file."
            )
        check_view_count(path.read_bytes().count(b'"transform_matrix"'), path)  # parsing is slow
    document = read_json(path)
    fields = document if isinstance(document, dict) else {}
    if (version := number(fields, str(path), "nerflab_format") or 0) > DATASET_FORMAT:
        raise NerfLabError(
            f"{path} is from a newer NeRF Lab (format {version:g}). Upgrade to open it."
        )
    if not isinstance(fields.get("frames"), list):
        raise NerfLabError(f'{path} has no list of "frames". Choose a transforms JSON file.')
    check_view_count(len(fields["frames"]), path)
    return fields


def _entries(document: Fields, path: Path) -> list[Entry]:
    return [
        _entry(frame, document, f"{path}, frame {index}")
        for index, frame in enumerate(document["frames"])
    ]


def _entry(frame: Any, document: Fields, source: str) -> Entry:
    if not isinstance(frame, dict):
        raise NerfLabError(f"{source} has no transform_matrix. Add one or remove the frame.")

    def listed(key: str) -> PurePosixPath | None:
        return None if frame.get(key) in (None, "") else portable(str(frame[key]))

    if image := listed("file_path"):
        source = f"{source} ({image.name})"
    depth, nerfstudio_depth = listed("depth_path"), listed("depth_file_path")
    depth_scale = _depth_scale(frame, source) or _depth_scale(document, source)
    if depth_scale is None and nerfstudio_depth:
        depth = nerfstudio_depth
        depth_scale = 1.0 if depth.suffix.lower() == ".exr" else _NERFSTUDIO_DEPTH_SCALE
    is_exported = "nerflab_format" in document
    is_nerfstudios = not is_exported and any(
        key in level for key in _NERFSTUDIO_KEYS for level in (frame, document)
    )
    return Entry(
        image=image or PurePosixPath(),
        lens=Lens((frame, document), source),
        matrix=frame.get("transform_matrix") or frame.get("transform_matrix_start"),
        source=source,
        depth=depth or nerfstudio_depth,
        depth_scale=depth_scale,
        mask=listed("mask_path"),
        time=number(frame, source, "time"),
        exposure=number(document, source, "exposure") if is_exported else None,
        mask_hint="ignore" if is_nerfstudios else "",
        apply_exif=_apply_exif(frame, document),
        is_exported=is_exported,
    )


def _apply_exif(frame: Fields, document: Fields) -> bool | None:
    if (stated := document.get("apply_exif")) is not None:
        return is_on(stated)
    return False if any(key in frame for key in _CONVERTED_FROM_COLMAP) else None


def _depth_scale(fields: Fields, source: str) -> float | None:
    divisor = number(fields, source, "depth_scaling_factor")
    factor = number(fields, source, "integer_depth_scale", "depth_unit_scale_factor")
    return factor or (1 / divisor if divisor else None)
