"""Structure from motion, by pycolmap."""

from __future__ import annotations

from collections import defaultdict
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...core.camera import Floats
from ...core.monitor import Monitor
from .photo_folder import FEWEST_PHOTOS
from .photos import WORKING_SIDE_PX, Photo

_FEATURES = 2000
_MOST_MATCHED_IN_FULL = 30
_NEXT_BY_NAME, _MOST_ALIKE = 5, 8
_PHOTOS_PER_REPORT, _PAIRS_PER_REPORT = 4, 50
_PHOTOS_TO_CENTRE_A_LENS = 20  # with fewer, the principal point wanders


def reconstruct(photos: list[Photo], scratch: Path, monitor: Monitor) -> Any:
    """The largest group of photos that fit together, or None."""
    import pycolmap

    pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
    database = scratch / "features.db"
    _find_features(photos, database, monitor)
    _match(photos, database, monitor)
    options = pycolmap.IncrementalPipelineOptions(
        extract_colors=False,
        random_seed=0,
        min_model_size=FEWEST_PHOTOS,
        # Adjusting everything less often, and stopping once it has settled, is much quicker.
        ba_global_frames_ratio=1.4,
        ba_global_points_ratio=1.4,
        ba_global_max_refinements=2,
        ba_global_function_tolerance=1e-6,
        ba_local_function_tolerance=1e-4,
    )
    token, placed = pycolmap.CancellationToken(), 2

    def on_placed() -> None:
        nonlocal placed
        placed = min(placed + 1, len(photos))
        monitor.progress("Placing photos", placed, len(photos))
        if monitor.stop_requested:
            token.cancel()

    models = pycolmap.incremental_mapping(
        database, scratch, scratch, options, next_image_callback=on_placed, cancellation_token=token
    )
    monitor.raise_if_stopped()
    model = max(models.values(), key=lambda each: each.num_reg_images(), default=None)
    if model and model.num_reg_images() >= _PHOTOS_TO_CENTRE_A_LENS * model.num_cameras():
        _refine_principal_points(model)
    return model


def _refine_principal_points(model: Any) -> None:
    import pycolmap

    everything = pycolmap.BundleAdjustmentConfig()
    everything.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    for image_id in model.reg_image_ids():
        everything.add_image(image_id)
    options = pycolmap.BundleAdjustmentOptions(refine_principal_point=True)
    pycolmap.create_default_bundle_adjuster(options, everything, model).solve()


def _find_features(photos: list[Photo], database: Path, monitor: Monitor) -> None:
    import pycolmap

    pycolmap.Database.open(database).close()
    by_lens = defaultdict(list)
    for photo in photos:
        by_lens[photo.lens].append(photo)
    for group in by_lens.values():
        reader = pycolmap.ImageReaderOptions(camera_model="RADIAL")
        guess = pycolmap.infer_camera_from_image(group[0].path, reader)
        if guess.has_prior_focal_length:  # from EXIF
            with Image.open(group[0].working_copy) as small:
                guess.rescale(*small.size)
            reader.camera_params = guess.params_to_string()
        names = [photo.working_copy.name for photo in group]
        pycolmap.import_images(database, database.parent, pycolmap.CameraMode.SINGLE, names, reader)
    options = pycolmap.FeatureExtractionOptions()
    options.sift.max_num_features = _FEATURES
    # Doubling the image finds finer features at four times the cost; only small ones need it.
    options.sift.first_octave = -1 if max(photos[0].size) < WORKING_SIDE_PX else 0
    for start in monitor.each(range(0, len(photos), _PHOTOS_PER_REPORT), "Finding features"):
        names = [photo.working_copy.name for photo in photos[start : start + _PHOTOS_PER_REPORT]]
        pycolmap.extract_features(database, database.parent, names, extraction_options=options)


def _match(photos: list[Photo], database: Path, monitor: Monitor) -> None:
    import pycolmap

    names = [photo.working_copy.name for photo in photos]
    pairs = likely_pairs(np.array([photo.thumbnail for photo in photos]))
    lines = [f"{names[first]} {names[second]}\n" for first, second in pairs]
    listing = database.with_name("pairs.txt")
    pairing = pycolmap.ImportedPairingOptions(match_list_path=listing)
    verification = pycolmap.TwoViewGeometryOptions()
    verification.ransac.random_seed = 0
    for start in monitor.each(range(0, len(lines), _PAIRS_PER_REPORT), "Matching photos"):
        listing.write_text("".join(lines[start : start + _PAIRS_PER_REPORT]), encoding="utf-8")
        pycolmap.match_image_pairs(
            database, pairing_options=pairing, verification_options=verification
        )


def likely_pairs(thumbnails: Floats) -> list[tuple[int, int]]:
    """Every pair of a few photos. Of many, those taken in succession and those that look alike."""
    count = len(thumbnails)
    if count <= _MOST_MATCHED_IN_FULL:
        return list(combinations(range(count), 2))
    pairs = set()
    for index, likeness in enumerate(thumbnails @ thumbnails.T):
        neighbours = (index + np.arange(-_NEXT_BY_NAME, _NEXT_BY_NAME + 1)) % count
        likeness[neighbours] = -np.inf
        for other in {*neighbours.tolist(), *np.argsort(likeness)[-_MOST_ALIKE:].tolist()}:
            pairs.add((min(index, other), max(index, other)))
    return sorted(pair for pair in pairs if pair[0] != pair[1])
