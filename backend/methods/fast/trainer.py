"""The course of training: a coarse field from the hull, refined and pruned as time allows."""

from __future__ import annotations

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ...compute.jit import BRICK, TILE_PIXELS
from ...compute.launch import Device
from ...imaging.antialiasing import footprint
from ...training.adam import Adam
from ...training.hull.frustum import shared_frustum
from ...training.hull.grid_placement import MAX_BRICKS, Placement
from ...training.hull.visual_hull import Hull
from ...training.interface import Budget
from ...training.training_images import Finish, TrainingImages
from . import decoder
from .camera_optimiser import CameraOptimiser
from .checkpoint import save_field
from .config import Config, MemoryBudget
from .field import Field, Marching, Scenery, backdrop_of
from .grid import SparseGrid
from .kernels import layout
from .muon import Muon
from .proxy import Proxy, proxy_of
from .ray_sampler import RaySampler
from .surroundings import Surroundings
from .train_step import TrainStep

_START_CELLS_ACROSS = (16, 192)
_ROWS_PER_CELL = 1.2
_WORTHWHILE_ZOOM = 1.12
_BATCH_LIMITS = (1024, 131072)
_ENOUGH_STEPS, _MUON_FROM_STEPS = 1200, 500
_WARM_UP_STEPS = 10
_MIN_STAGE_STEPS, _STEPS_TO_TURN_OPAQUE = 24, 120
_LAST_REBUILD, _SPEED_OF_LONG_RUNS = 0.65, 0.6
_SETTLED_AFTER_NEW_VIEWS = 0.1  # of the earlier training; they undo what was only guessed
_POINTS_OF_NEW_VIEWS = 2_000_000


class FastTrainer:
    """A `Trainer`."""

    def __init__(
        self,
        device: Device,
        images: TrainingImages,
        budget: Budget,
        seed: int,
        resumed: Field | None = None,
        refine_poses: bool = False,
        config: Config = Config(),  # noqa: B008
    ) -> None:
        config = config.for_whole_scenes() if images.is_whole_scene else config
        config = config.for_lack_of_depth() if images.needs_landmarks else config
        config = config.for_volumes() if images.shows_volumes else config
        config = config.for_finish(images.finish).for_budget(budget)
        self._device, self._images, self._budget, self._config = device, images, budget, config
        self._rays_per_second = device.typical_rays_per_second * device.threads
        self._pixels = max(int(images.covered.sum()) * TILE_PIXELS, 1)
        if resumed.marching.step < config.step if resumed else self._has_rays_to_spare():
            self._config = config = config.for_long_runs()
            self._rays_per_second *= _SPEED_OF_LONG_RUNS
        self._memory = MemoryBudget.beside(device, len(images.places), config)
        slack_rad = config.pose_slack_rad * (refine_poses and any(images.are_free))
        self._field = resumed or self._first_field(
            Hull(device, images, slack_rad), seed, slack_rad > 0
        )
        if proxy := self._field.surroundings.proxy:
            self._config = config = config.for_tracing(len(proxy.surfels.rows))
            self._rays_per_second /= 2
        refine_poses &= not self._field.grid.placement.frustum
        self._settled_rays: float = budget.earlier_rays
        if len(self._field.corrections) < len(images.cameras):
            self._take_in_new_views()
            self._settled_rays *= _SETTLED_AFTER_NEW_VIEWS
        self._first_step = budget.steps
        budget.useful_rays = max(config.max_epochs * self._pixels, config.least_useful_rays)
        self._sampler = RaySampler(device, images, seed, config)
        self._camera_optimiser = CameraOptimiser(self._field, images, refine_poses, budget, config)
        # Adam gets further in few steps, and leaves more for the cameras to learn.
        is_long = (budget.earlier_rays + self._expected_rays()) / self._batch() > _MUON_FROM_STEPS
        self._optimiser: Muon | Adam = Adam(self._field.weights)
        if is_long and not self._camera_optimiser.learns_poses:
            self._optimiser = Muon(self._field.weights, self._field.hidden, config.muon_rate)

    @property
    def field(self) -> Field:
        return self._field

    def steps(self) -> Generator[None, None, None]:
        budget, config = self._budget, self._config
        ends = (*config.refinements, *config.prunings, 1.0)
        # An interrupted run may have been saved just before the last rebuild that was due.
        passed = sum(end <= budget.share for end in ends) if budget.skipped else 0
        for end in ends[max(passed - 1, 0) :]:
            all_rays = self._settled_rays + self._expected_rays()
            # A short resumed run must not shake loose more than it has time to settle again.
            top_lr_scale = self._expected_rays() / all_rays
            has_prior = bool(self._images.landmarks) and end <= config.prior_until
            self._sampler.depths = self._prior_depths() if has_prior else self._images.depths
            train_step = TrainStep(
                self._field,
                self._sampler,
                self._optimiser,
                self._camera_optimiser,
                self._batch(),
                config.for_epochs(all_rays / self._pixels),
            )
            if end <= config.guided:
                train_step.uniforms[layout.BEHIND_WEIGHT] = config.depth_weight
            if has_prior:
                uniforms = train_step.uniforms
                uniforms[layout.DEPTH_WEIGHT], uniforms[layout.BEHIND_WEIGHT] = config.prior_weights
                uniforms[layout.DEPTH_FIT] = 0
            began = budget.seconds
            with closing(train_step), self._device.own_threads():
                while not self._is_time_to_rebuild(train_step, end):
                    lr_scale = top_lr_scale * self._lr_scale()
                    self._camera_optimiser.schedule_poses(lr_scale)
                    train_step.step(lr_scale)
                    budget.steps += 1
                    budget.rays += train_step.batch
                    yield
                    if budget.share >= 1:
                        return
                self._device.wait()
                self._rays_per_second = (
                    train_step.steps * train_step.batch / (budget.seconds - began)
                )
                steps = train_step.steps
            self._rebuild(steps, may_refine=end in config.refinements)

    def save(self, path: Path) -> dict[str, Any]:
        save_field(self.field, path)
        return {
            "device": self._device.name,
            "threads": self._device.threads,
            "grid_vertices": len(self._field.grid.arrays.fine),
            "cell_size": self._field.grid.placement.cell_size,
        }

    def _has_rays_to_spare(self) -> bool:
        rays = min(self._expected_rays(), self._config.max_epochs * self._pixels)
        least_rays, least_epochs = self._config.long_from
        return not self._images.is_whole_scene and rays >= max(
            least_rays, least_epochs * self._pixels
        )

    def _prior_depths(self) -> Tensor:
        from ...training.depth_prior import tile_depths  # loads SciPy

        return tile_depths(self._images)

    def _is_time_to_rebuild(self, train_step: TrainStep, end: float) -> bool:
        """Not before rays have reached every cell that matters, nor too late to pay off."""
        rays, rows = train_step.steps * train_step.batch, len(self._field.grid.arrays.fine)
        seen = train_step.steps >= _MIN_STAGE_STEPS and rays >= rows / 5
        is_due = seen and end <= self._budget.share < _LAST_REBUILD
        return is_due and (
            train_step.steps >= _STEPS_TO_TURN_OPAQUE
            or train_step.missing_opacity() <= self._config.most_missing_opacity
        )

    def _lr_scale(self) -> float:
        rising = (self._budget.steps - self._first_step + 1) / _WARM_UP_STEPS
        falling = (1 - self._budget.share) / (1 - self._config.hold)
        return max(min(rising, falling, 1.0), 0.0)

    def _expected_rays(self) -> float:
        budget = self._budget
        if budget.by_steps:
            return budget.total * self._config.batch
        to_come = max(budget.total - budget.seconds, 0) * self._rays_per_second
        return min(max(budget.rays + to_come, 1), budget.useful_rays)

    def _batch(self) -> int:
        batch = max(min(self._memory.batch, _BATCH_LIMITS[1]) // 1024 * 1024, _BATCH_LIMITS[0])
        return min(self._wanted_batch(), int(batch))

    def _wanted_batch(self) -> int:
        if self._budget.by_steps:
            return self._config.batch
        wanted = self._config.batch * math.sqrt(self._expected_rays() / 20e6)
        wanted = max(wanted, min(self._device.busy_batch, self._budget.useful_rays / _ENOUGH_STEPS))
        return int(np.clip(round(wanted / 1024) * 1024, *_BATCH_LIMITS))

    def _affordable_rows(self) -> float:
        rays = self._expected_rays()
        rays += min(self._budget.earlier_rays, rays)  # a resumed run does not start from nothing
        return min(self._config.max_rows, self._memory.rows, rays / self._config.rays_per_row)

    def _first_placement(self, hull: Hull, learns_poses: bool) -> Placement:
        config, images = self._config, self._images
        frustum, box, volume = None, hull.bounds, hull.volume
        if images.landmarks and not learns_poses:
            shared = shared_frustum(images.cameras, box, hull.near, hull.distance)
            if shared:
                frustum, box = shared
                volume = np.ptp(box, axis=0).prod()
        contracted = hull.is_open and not frustum
        rows = max(self._affordable_rows() * config.start_share, 1000)
        cell = max(hull.pixel_size * config.start_zoom, (volume / rows) ** (1 / 3))
        across = np.ptp(box, axis=0).max()
        cell = across / np.clip(across / cell, *_START_CELLS_ACROSS)
        placement = Placement.around(box, cell, contracted)
        excess = math.prod(placement.bricks) * BRICK**3 / self._memory.hull_cells
        if excess > 1:
            cell = min(cell * excess ** (1 / 3), across / _START_CELLS_ACROSS[0])
            placement = Placement.around(box, cell, contracted)
        if frustum:  # it must end short of infinity, so what it has to spare goes to the near side
            corner = placement.corner.copy()
            corner[0] = box[1, 0] - placement.bricks[2] * BRICK * cell
            placement = replace(placement, corner=corner, frustum=frustum)
        return placement

    def _first_field(self, hull: Hull, seed: int, learns_poses: bool) -> Field:
        config, placement = self._config, self._first_placement(hull, learns_poses)
        possible, likely = hull.cells(placement)
        grid = SparseGrid.from_dense(self._device, placement, possible)
        grid.arrays.fine[:, 0] = config.start_density
        grid.set_density(likely, config.surface_density)
        covered = self._pixels / len(self._images.cameras)
        proxy = None if learns_poses else self._proxy(hull)
        is_plain = self._images.finish is Finish.MATT and not proxy
        side = 0 if is_plain else math.ceil(math.sqrt(covered))
        surroundings = Surroundings.blank(self._device, side, config.straight_levels, proxy)
        inputs = surroundings.decoder_inputs
        weights = decoder.random_weights(inputs, config.hidden, seed).to(self._device.place)
        marching = Marching(config.step, config.faintest, config.opaque, config.glaze)
        cameras = self._images.cameras
        widest = max(footprint(camera, grid.bounds) for camera in cameras)
        scenery = Scenery(hull.pixel_size, widest, self._images.are_solid, self._images.are_hdr)
        return Field(
            grid, surroundings, weights, config.hidden, marching, scenery,
            backdrop_of(self._images), self._images.pose_corrections,
            self._device.zeros(len(cameras), layout.CORRECTIONS), np.eye(4),
        )  # fmt: skip

    def _proxy(self, hull: Hull) -> Proxy | None:
        rays, config = self._expected_rays(), self._config
        if not len(self._images.normals) or rays < config.least_rays_for_glass:
            return None
        proxy = proxy_of(self._device, self._images, hull.bounds, hull.pixel_size)
        return proxy if proxy and (proxy.ior or rays >= config.least_rays_for_mirrors) else None

    def _take_in_new_views(self) -> None:
        """They show surfaces that were hidden from the earlier views, and so have no cells."""
        field, known = self._field, len(self._field.corrections)
        points, _ = self._images.depth_points(_POINTS_OF_NEW_VIEWS, first_camera=known)
        cells = field.grid.placement.cells_at(self._device, points)
        grid = field.grid.grown(cells, self._config.surface_density)
        corrections = self._device.zeros(len(self._images.cameras), layout.CORRECTIONS)
        corrections[:known] = field.corrections
        self._field = replace(
            field, grid=grid, backdrop=backdrop_of(self._images),
            pose_corrections=self._images.pose_corrections, corrections=corrections,
        )  # fmt: skip

    def _rebuild(self, steps: int, may_refine: bool) -> None:
        """Keeps the cells that are dense enough to matter and next to one that rays have seen."""
        grid, config = self._field.grid, self._config
        least = config.prune_density if steps >= config.trusted_steps else config.faintest
        keep = grid.dilated(grid.arrays.cells.view_as(grid.active) == layout.SEEN) & grid.active
        keep &= grid.most_at_corners(grid.arrays.fine[:, 0] > least)
        if not (kept := int(keep.sum())):
            return
        zoom = self._affordable_zoom(kept) if may_refine else 1.0
        self._field = replace(self._field, grid=grid.resampled(keep, zoom, config.faint_density))

    def _affordable_zoom(self, cells: int) -> float:
        placement, config = self._field.grid.placement, self._config
        rows, cell_px = cells * _ROWS_PER_CELL, placement.cell_size / self._field.scenery.pixel_size
        # Cells below a pixel pay off only with many views and many rays to pin them down.
        finest_px = np.clip(
            config.cell_px * (100 / len(self._images.cameras)) ** 0.25, *config.cell_px_limits
        )
        lavish = (self._expected_rays() / config.rays_per_subpixel_row / rows) ** (1 / 3)
        zoom = min(
            config.max_zoom,
            cell_px / finest_px,
            max(cell_px, lavish),
            (self._affordable_rows() / rows) ** (1 / 3),
            (0.9 * min(MAX_BRICKS, self._memory.bricks) / math.prod(placement.bricks)) ** (1 / 3),
        )
        return float(zoom) if zoom >= _WORTHWHILE_ZOOM else 1.0
