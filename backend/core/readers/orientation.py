"""Whether poses describe photos as they are stored, or upright, as their EXIF tags turn them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..errors import NerfLabError
from .entries import Entry
from .image_headers import exif_orientation, image_size, same_shape, turned_size
from .poses import rigid_pose

# Where the sky is in the axes of a camera that describes the stored pixels, by EXIF orientation.
STORED_UP = {
    1: (0, 1, 0), 2: (0, 1, 0), 3: (0, -1, 0), 4: (0, -1, 0),
    5: (-1, 0, 0), 6: (-1, 0, 0), 7: (1, 0, 0), 8: (1, 0, 0),
}  # fmt: skip
_CLEAR_LEAD = 0.3  # of a mean cosine


def choose_orientations(
    listed: Sequence[tuple[Entry, Path]], warnings: set[str]
) -> dict[Path, int]:
    """The EXIF value to apply to each image that needs one."""
    tags = {image: tag for _, image in listed if (tag := exif_orientation(image)) > 1}
    tagged = {image: entry for entry, image in listed if image in tags}
    by_size = {image: _by_size(entry, image, tags[image]) for image, entry in tagged.items()}
    if not tags:
        return {}
    # One tool made all the poses, so the photos whose size tells speak for the others.
    if votes := [vote for vote in by_size.values() if vote is not None]:
        habit = 2 * sum(votes) > len(votes)
    else:
        stated = listed[0][0].apply_exif
        habit = not _roll_with(listed, tags) if stated is None else stated
    turned = {i: tags[i] for i, vote in by_size.items() if (habit if vote is None else vote)}
    if turned:
        warnings.add(f"{len(turned)} images are turned upright by their EXIF orientation.")
    return turned


def _by_size(entry: Entry, image: Path, tag: int) -> bool | None:
    """Whether the camera has the upright picture's shape. None if shapes cannot tell."""
    with suppress(NerfLabError):  # it is reported when the view is read
        stored = image_size(image)
        if stored is None or same_shape(stored, upright := turned_size(stored, tag)):
            return None
        if stated := entry.lens.stated_size():
            fits = same_shape(stated, upright)
            return fits if fits != same_shape(stated, stored) else None
        if centre := entry.lens.principal_point():
            doubled = [2 * value for value in centre]
            return math.dist(doubled, upright) < math.dist(doubled, stored)
    return None


def _roll_with(listed: Sequence[tuple[Entry, Path]], tags: dict[Path, int]) -> bool:
    """Whether the cameras are rolled as the tags say, so that they describe the stored pixels."""
    rotations, values = [], []
    for entry, image in listed:
        with suppress(NerfLabError):
            rotations.append(rigid_pose(entry.matrix, entry.source)[:3, :3])
            values.append(tags.get(image, 1))
    stored_ups = np.reshape([STORED_UP[value] for value in values], (-1, 3))
    is_rolled = stored_ups[:, 1] < 1
    if not is_rolled.any():
        return False
    if_stored = np.einsum("nij,nj->ni", rotations, stored_ups)
    if_upright = np.array(rotations)[:, :, 1]
    _, groups, counts = np.unique(stored_ups, axis=0, return_inverse=True, return_counts=True)
    others = groups.ravel() != counts.argmax()

    def agreement(ups: np.ndarray) -> float:
        if not others.any():  # all are rolled alike, so only the world's +Z is left to ask
            return float(ups[:, 2].mean())
        sky = ups[~others].mean(axis=0)
        return float(ups[others].mean(axis=0) @ sky / (np.linalg.norm(sky) or 1))

    return agreement(if_stored) > agreement(if_upright) + _CLEAR_LEAD
