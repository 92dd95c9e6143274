"""Which files in a folder or zip hold the cameras, and which split each belongs to."""

from __future__ import annotations

from pathlib import Path

from ..dataset import SPLITS, TRAIN_FILE
from ..errors import NerfLabError
from . import colmap, transforms
from .archives import unpacked
from .entries import Entry

Listing = tuple[dict[str, list[Entry]], Path]  # entries by split, and the folder they start from

_MAX_WRAPPING_FOLDERS = 3


def read_listing(path: Path) -> Listing:
    if not path.exists():
        raise NerfLabError(f"{path} does not exist. Check the path.")
    folder = path
    if path.is_file():
        if path.suffix.lower() == ".zip":
            folder = unpacked(path)
        elif path.name == TRAIN_FILE or is_colmap_file(path):
            folder = path.parent
        else:
            return transforms.read_splits(path), path.parent
    for _ in range(_MAX_WRAPPING_FOLDERS):
        if listing := _read_folder(folder):
            return listing
        inner = [f for f in folder.iterdir() if f.is_dir() and not f.name.startswith((".", "__"))]
        if len(inner) != 1:
            break
        folder = inner[0]
    raise NerfLabError(
        f"{path} is not a dataset: it has no transforms_train.json, transforms.json or COLMAP "
        "model. Choose the folder or zip that holds one, or a transforms file."
    )


def is_colmap_file(path: Path) -> bool:
    return path.stem in ("cameras", "images", "points3D") and path.suffix in (".txt", ".bin")


def _read_folder(folder: Path) -> Listing | None:
    split_files = {split: folder / f"transforms_{split}.json" for split in SPLITS}
    splits = {s: transforms.read_entries(file) for s, file in split_files.items() if file.is_file()}
    if "train" in splits:
        return splits, folder
    if (single_file := folder / "transforms.json").is_file():
        listed = transforms.read_splits(single_file)
        held_out = {entry.image for entries in splits.values() for entry in entries}
        train = [entry for entry in listed["train"] if entry.image not in held_out]
        return {**listed, **splits, "train": train}, folder
    if cameras_file := colmap.find_model(folder):
        entries, root = colmap.read_model(cameras_file)
        return {"train": entries}, root
    if (folder / "nerflab" / "export.json").is_file():
        raise NerfLabError(f"{folder} is an unfinished export. Export again with --resume.")
    return None
