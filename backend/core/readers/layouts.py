"""Which files in a folder or zip hold the cameras, and which split each belongs to."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from ..dataset import SPLITS, TRAIN_FILE
from ..errors import NerfLabError
from . import colmap, llff, transforms
from .archives import unpacked
from .entries import Entry
from .files import files_in, subfolders

_MAX_WRAPPING_FOLDERS = 3
_DATA_SUFFIXES = (
    ".json", ".txt", ".npy", ".npz", ".xml", ".xmp", ".csv", ".bin", ".yaml", ".yml", ".pkl",
    ".out", ".log", ".nvm", ".sfm", ".cam", ".mvs", ".mat",
)  # fmt: skip
_POSE_NAME = re.compile(
    r"(?<![a-z])(transforms|poses?|cameras|cams|extrinsics?|traj(ectory)?|groundtruth)(?![a-z])"
    r"|^(images|points3d|bundle|sfm_data|reconstruction)\.|^camera\.(?!txt)|_cam\.txt$"
    r"|\.(nvm|sfm|cam|mvs)$"
)
_POSE_FOLDERS = ("pose", "poses", "cams", "camera", "cameras", "extrinsics", "sparse")
_POSE_TEXT = re.compile(
    rb"transform_?matrix|<transform>|xcr:(position|rotation)|extrinsic|camera_?pose|#name,x,y"
    rb'|"(c2w|w2c|cam2world|camera_to_world|poses)"',
    re.IGNORECASE,
)
_FILES_SNIFFED, _BYTES_SNIFFED = 50, 1 << 16


@dataclass(frozen=True)
class Listing:
    splits: dict[str, list[Entry]]
    root: Path  # which their paths start from
    folder: Path  # the dataset's own
    file: Path  # that lists the training views


def read_listing(path: Path, warnings: set[str], first_model: bool = False) -> Listing:
    if not path.exists():
        raise NerfLabError(f"{path} does not exist. Check the path.")
    folder = path
    if path.is_file():
        if path.suffix.lower() == ".zip":
            folder = unpacked(path)
        elif path.suffix.lower() == ".npy":
            return _read_llff(path)
        elif path.name == TRAIN_FILE or is_part_of_folder(path):
            folder = path.parent
        else:
            return Listing(transforms.read_splits(path), path.parent, path.parent, path)
    outermost = folder
    for _ in range(_MAX_WRAPPING_FOLDERS):
        if listing := _read_folder(folder, warnings, first_model):
            return listing
        if len(inner := subfolders(folder)) != 1:
            break
        folder = inner[0]
    if unread := pose_files(outermost) or pose_files(folder):
        raise NerfLabError(
            f"{unread[0]} seems to hold camera poses, but {path} is not laid out as a dataset "
            "that can be read. If that is a transforms file or a COLMAP model, choose it instead. "
            "Otherwise convert it to one, or move it away to have poses estimated from the photos."
        )
    raise NerfLabError(
        f"{path} is not a dataset: it has no transforms_train.json, transforms.json, COLMAP model "
        f"or {llff.POSES_FILE}. Choose the folder or zip that holds one, or a transforms file."
    )


def is_part_of_folder(path: Path) -> bool:
    """Whether it is a camera file that other files must explain."""
    is_colmaps = path.stem in ("cameras", "images", "points3D") and path.suffix in (".txt", ".bin")
    return is_colmaps or path.suffix.lower() == ".npy"


def pose_files(folder: Path) -> list[Path]:
    """What seems to hold cameras, in any tool's format, here or a little further down."""
    found = []
    for place in (folder, *subfolders(folder)):
        if place != folder and (place / "run.json").is_file():  # with the poses that it estimated
            continue
        files = files_in(place, _DATA_SUFFIXES)
        if place != folder and place.name.lower() in _POSE_FOLDERS:
            found += files + [f for sub in subfolders(place) for f in files_in(sub, _DATA_SUFFIXES)]
        found += [file for file in files if _POSE_NAME.search(file.name.lower())]
        found += [*filter(_mentions_poses, files[:_FILES_SNIFFED]), *colmap.find_models(place)]
    return found


def _mentions_poses(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(_POSE_TEXT.search(file.read(_BYTES_SNIFFED)))
    except OSError:
        return False


def _read_folder(folder: Path, warnings: set[str], first_model: bool) -> Listing | None:
    split_files = {split: folder / f"transforms_{split}.json" for split in SPLITS}
    splits = {s: transforms.read_entries(file) for s, file in split_files.items() if file.is_file()}
    if "train" in splits:
        return Listing(splits, folder, folder, split_files["train"])
    if (single_file := folder / "transforms.json").is_file():
        listed = transforms.read_splits(single_file)
        held_out = {entry.image for entries in splits.values() for entry in entries}
        train = [entry for entry in listed["train"] if entry.image not in held_out]
        return Listing({**listed, **splits, "train": train}, folder, folder, single_file)
    has_llff = (folder / llff.POSES_FILE).is_file()
    if models := colmap.find_models(folder):
        model = models[0] if first_model else colmap.largest_model(models, warnings)
        try:
            entries, root = colmap.read_model(model)
        except NerfLabError as error:
            if not has_llff:
                raise
            reason = str(error).removesuffix(colmap.REMEDY)
            warnings.add(f"{reason}The cameras are from {llff.POSES_FILE} instead.")
        else:
            project = root.parent if root.name.startswith("images") else root
            return Listing({"train": entries}, root, project, model)
    if has_llff:
        return _read_llff(folder / llff.POSES_FILE)
    if (folder / "nerflab" / "export.json").is_file():
        raise NerfLabError(f"{folder} is an unfinished export. Export again with --resume.")
    return None


def _read_llff(file: Path) -> Listing:
    return Listing({"train": llff.read_entries(file)}, file.parent, file.parent, file)
