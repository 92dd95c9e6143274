"""Refuses cameras that could only train a fog.

Poses alone cannot tell a room seen from its middle from an inward rig turned inside out. So
unless the cameras plainly look at one place, the images decide, and doubt lets a dataset pass.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ..core.camera import EQUIRECTANGULAR, FLIP_Y_AND_Z, Camera, Floats
from ..core.dataset import View
from ..core.errors import NerfLabError
from .photo_consistency import (
    SIDE_PX,
    depth_share,
    matched_share,
    project,
    small_camera,
    small_depth,
    small_picture,
)

_FLIP_AXES = np.diag([*FLIP_Y_AND_Z, 1])
_FLIP = "negate the second and third columns of each matrix"
# What the matrices may really be, with the remedy, and that remedy as a function.
_MISTAKES: dict[str, Callable[[Floats], Floats]] = {
    f"have OpenCV's axes (+Z forward, +Y down). To get Blender's, {_FLIP}": (
        lambda pose: pose @ _FLIP_AXES
    ),
    "be world-to-camera. Invert each matrix, to make it camera-to-world": np.linalg.inv,
    f"be world-to-camera with OpenCV's axes, as COLMAP's are. Invert them, then {_FLIP}": (
        lambda pose: np.linalg.inv(pose) @ _FLIP_AXES
    ),
}
_MOST_COMPARED = 32
_REFERENCES, _CANDIDATES = 6, 3
_CONVINCING_SHARE, _CLEAR_LEAD = 0.2, 0.3
_FEWEST_TELLING_VIEWS = 4  # fewer may match by chance, or each face another wall of a room


def require_common_view(views: Sequence[View]) -> None:
    """Raises if the cameras look inverted, or see nothing in common."""
    cameras = [small_camera(view.camera) for view in views]
    if len(cameras) < 2 or _look_at_one_place(cameras):
        return
    pictures = cache(lambda index: small_picture(views[index]))
    depths = cache(lambda index: small_depth(views[index]))

    def agreement(rig: list[Camera], group: list[int]) -> float:
        # Depth tells best between far-apart views, and colour between views of a plane.
        has_depth = all(views[index].depth_path for index in group)
        by_depth = depth_share(rig, group, depths) if has_depth else 0.0
        return by_depth + matched_share(rig, group, pictures)

    corrected = {
        mistake: [replace(each, camera_to_world=mend(each.camera_to_world)) for each in cameras]
        for mistake, mend in _MISTAKES.items()
    }
    references = _spread(len(cameras), _REFERENCES)
    shares = []
    for reference in references:
        group = [reference, *_neighbours(cameras, reference)]
        shares.append([agreement(each, group) for each in (cameras, *corrected.values())])
        as_given, *if_corrected = np.mean(shares, axis=0)
        if as_given >= max(_CONVINCING_SHARE, *if_corrected):
            return
    subject = f"The cameras of the images in {views[0].image_path.parent}"
    ranked = sorted(zip(if_corrected, corrected, strict=True), reverse=True)
    too_few = len(cameras) < _FEWEST_TELLING_VIEWS
    suspects = [m for share, m in ranked if share > as_given + _CLEAR_LEAD and not too_few]
    if not suspects:
        whole_object = all(_shows_a_whole_object(pictures(index)) for index in references)
        if (too_few and not whole_object) or _overlap_enough(cameras, whole_object):
            return
        suspects = [m for _, m in ranked if whole_object and _look_at_one_place(corrected[m])]
    if suspects:
        raise NerfLabError(f"{subject} look inverted: their matrices seem to {suspects[0]}.")
    raise NerfLabError(
        f"{subject} see nothing in common. Check that each matrix is camera-to-world in Blender's "
        "axes (-Z forward, +Y up), or add views that overlap."
    )


def _spread(count: int, most: int) -> list[int]:
    taken = min(count, most)
    return [(2 * step + 1) * count // (2 * taken) for step in range(taken)]


def _look_at_one_place(cameras: list[Camera]) -> bool:
    """Whether nearly all of them see the point that is closest to their axes."""
    forward = np.array([camera.forward for camera in cameras])
    positions = np.array([camera.position for camera in cameras])
    across = np.eye(3) - forward[:, :, None] * forward[:, None]
    parallel = np.linalg.eigvalsh(across.mean(0))[0] < 1e-3
    from_one_spot = np.ptp(positions, axis=0).max() <= 1e-4 * np.abs(positions).max()
    sees_everywhere = any(camera.projection == EQUIRECTANGULAR for camera in cameras)
    if parallel or from_one_spot or sees_everywhere:
        return False
    place = np.linalg.solve(across.sum(0), np.einsum("nij,nj->i", across, positions))
    seen = [project(cameras[index], place)[1] for index in _spread(len(cameras), _MOST_COMPARED)]
    return bool(np.mean(seen) > 0.8)


def _overlap_enough(cameras: list[Camera], whole_object: bool) -> bool:
    """Most views of one object must share a point. In a wider scene, any two will do."""
    if whole_object:
        cameras = [cameras[index] for index in _spread(len(cameras), _MOST_COMPARED)]
    extent = np.ptp([camera.position for camera in cameras], axis=0).max() or 1.0
    pixels = cameras[0].resized(5, 5).pixel_centres().reshape(-1, 1, 2) * SIDE_PX / 5
    depths = extent * np.geomspace(0.01, 1000, 48)
    needed = max(2, len(cameras) // 3) if whole_object else 2
    for index in _spread(len(cameras), _MOST_COMPARED):
        points = cameras[index].unproject(pixels, depths)
        seen_by = np.zeros(points.shape[:-1], int)
        for camera in cameras:
            seen_by += project(camera, points)[1]
            if seen_by.max() >= needed:
                return True
    return False


def _shows_a_whole_object(picture: Floats) -> bool:
    alpha = picture[..., 3]
    return bool(alpha.any() and np.mean([alpha[[0, -1]], alpha.T[[0, -1]]]) < 0.05)


def _neighbours(cameras: list[Camera], reference: int) -> list[int]:
    """Mainly by the angle between cameras, which none of the mistakes changes."""
    poses = np.array([camera.camera_to_world for camera in cameras])
    gaps = poses - poses[reference]
    turn, step = np.linalg.norm(gaps[:, :3, :3], axis=(1, 2)), np.linalg.norm(gaps[..., 3], axis=1)
    typical_step = step.mean() + 1e-3 * np.abs(poses).max()
    nearest = np.argsort(turn + 0.5 * step / typical_step).tolist()
    first, *rest = [index for index in nearest if index != reference]
    # Three parallel views in a row agree under OpenCV's axes too, so prefer one out of line.
    ways = gaps[:, :3, 3] / np.maximum(step, 1e-30)[:, None]
    close = sorted(rest[:_CANDIDATES], key=lambda index: abs(ways[index] @ ways[first]) > 0.99)
    return [first, *close[:1]]
