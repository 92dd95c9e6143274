"""From a folder of photos to a dataset."""

from __future__ import annotations

import importlib.util
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ...core.camera import look_at
from ...core.errors import NerfLabError
from ...core.files.atomic import write_json
from ...core.files.folders import require_vacant
from ...core.jobs.job import Job, python_command
from ...core.jobs.tasks import Task
from ...core.monitor import SILENT, Monitor
from ...core.readers.files import some_names
from ...core.readers.image_headers import Size
from ...core.readers.poses import matrix_from_colmap, rigid_pose
from .photo_folder import FEWEST_PHOTOS, usable_photos
from .photos import Photo, prepare
from .reconstruction import reconstruct

_CAMERA_DISTANCE = 4.0


def estimate_poses(photos_folder: Path, out_folder: Path, monitor: Monitor = SILENT) -> Path:
    """Writes a dataset that refers to the photos where they are, and returns its folder."""
    if not importlib.util.find_spec("pycolmap"):
        raise NerfLabError(
            f"{photos_folder} has photos but no cameras, and finding them needs pycolmap. "
            "Install nerflab[photos]; on Arm Linux, which it is not built for, run COLMAP instead."
        )
    paths = usable_photos(photos_folder.absolute(), monitor)
    require_vacant(out_folder)
    # pycolmap and PyTorch each bring an OpenMP runtime, and on macOS the second one aborts.
    command = python_command(sys.executable, *["-I"] * sys.flags.isolated)
    arguments = {"files": paths, "out_folder": out_folder.absolute()}
    Job(command, Task.POSE_PHOTOS, arguments).wait(monitor)
    return out_folder


def pose_photos(files: list[str], out_folder: str, monitor: Monitor) -> None:
    """The worker's half of `estimate_poses`."""
    monitor.orphan_grace_seconds = 0  # there is nothing to save
    paths = [Path(file) for file in files]
    with tempfile.TemporaryDirectory(prefix="nerflab-poses-") as scratch:
        photos = [
            prepare(path, Path(scratch) / f"{index}.png")
            for index, path in enumerate(monitor.each(paths, "Reading photos"))
        ]
        model = reconstruct(photos, Path(scratch), monitor)
    if model is None or model.num_reg_images() < FEWEST_PHOTOS:
        raise NerfLabError(
            f"The photos in {paths[0].parent} could not be placed. Take sharp photos of a still, "
            "textured scene, moving a small step between them so that they overlap widely."
        )
    frames = _frames(model, photos)
    placed = {frame["file_path"] for frame in frames}
    message = f"Placed {len(frames)} of {len(paths)} photos."
    if lost := [path.name for path in paths if path.as_posix() not in placed]:
        names = some_names(lost)
        message += f" {len(lost)} could not be placed, for want of overlap or detail: {names}"
    monitor.note(message)
    document = {"camera_model": "OPENCV", "apply_exif": False, "frames": frames}
    write_json(Path(out_folder, "transforms.json"), document)


def _frames(model: Any, photos: list[Photo]) -> list[dict[str, Any]]:
    """Upright, centred on the scene, and scaled so that the cameras are about 4 from it."""
    images = [model.find_image_with_name(photo.working_copy.name) for photo in photos]
    placed = [(p, image) for p, image in zip(photos, images, strict=True) if image]
    poses = []
    for photo, image in placed:
        motion = image.cam_from_world()
        w_first = np.roll(motion.rotation.quat, 1)
        poses.append(rigid_pose(matrix_from_colmap(w_first, motion.translation), str(photo.path)))
    up = sum(pose[:3, :3] @ photo.up for pose, (photo, _) in zip(poses, placed, strict=True))
    centre = np.median([point.xyz for point in model.points3D.values()], axis=0)
    upright = np.linalg.inv(look_at(centre, centre - up)) @ np.array(poses)
    upright[:, :3, 3] *= _CAMERA_DISTANCE / np.median(np.linalg.norm(upright[:, :3, 3], axis=1))
    return [
        {
            "file_path": photo.path.as_posix(),
            **_intrinsics(image.camera, photo.size),
            "transform_matrix": pose.tolist(),
        }
        for (photo, image), pose in zip(placed, upright, strict=True)
    ]


def _intrinsics(camera: Any, size: Size) -> dict[str, float]:
    focal_px, cx, cy, k1, k2 = camera.params.tolist()
    x, y = size[0] / camera.width, size[1] / camera.height
    pinhole = {"fl_x": focal_px * x, "fl_y": focal_px * y, "cx": cx * x, "cy": cy * y}
    return {"w": size[0], "h": size[1], **pinhole, "k1": k1, "k2": k2}
