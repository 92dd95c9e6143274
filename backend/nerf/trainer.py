"""The course of training: a coarse field from the hull, refined and pruned as time allows."""

from __future__ import annotations

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..kernels import layout
from ..kernels.launch import Device
from . import decoder
from .adam import Adam
from .allowance import Allowance
from .antialiasing import footprint
from .backdrop import backdrop_of
from .bounds import Hull
from .budget import Budget
from .calibration import Calibration
from .checkpoint import save_field
from .field import Field, Marching, Scenery
from .grid import SparseGrid
from .photos import Photos
from .placement import MAX_BRICKS, Placement
from .recipe import Recipe
from .sampler import Sampler
from .stepper import Stepper

_START_CELLS_ACROSS = (16, 192)
_ROWS_PER_CELL = 1.2
_WORTHWHILE_ZOOM = 1.12
_BATCH_LIMITS = (1024, 131072)
_ENOUGH_STEPS = 1200
_WARM_UP_STEPS = 10
_MIN_STAGE_STEPS, _STEPS_TO_TURN_OPAQUE = 24, 120
_LAST_REBUILD = 0.65
_SETTLED_AFTER_NEW_VIEWS = 0.1  # of the earlier training; they undo what was only guessed
_POINTS_OF_NEW_VIEWS = 2_000_000


class Trainer:
    """A `Learner`."""

    def __init__(
        self,
        device: Device,
        photos: Photos,
        budget: Budget,
        seed: int,
        resumed: Field | None = None,
        refine_poses: bool = False,
        recipe: Recipe = Recipe(),  # noqa: B008
    ) -> None:
        recipe = recipe.for_whole_scenes() if photos.is_whole_scene else recipe
        self._device, self._photos, self._budget, self._recipe = device, photos, budget, recipe
        self._rays_per_second = device.typical_rays_per_second * device.threads
        self._allowance = Allowance.beside(device, len(photos.places))
        slack_rad = recipe.pose_slack_rad * (refine_poses and any(photos.are_free))
        self._field = resumed or self._first_field(Hull(device, photos, slack_rad), seed)
        self._settled_rays: float = budget.earlier_rays
        if len(self._field.corrections) < len(photos.cameras):
            self._take_in_new_views()
            self._settled_rays *= _SETTLED_AFTER_NEW_VIEWS
        self._first_step = budget.steps
        self._pixels = max(int(photos.covered.sum()) * layout.TILE_PIXELS, 1)
        budget.useful_rays = max(recipe.max_epochs * self._pixels, recipe.least_useful_rays)
        self._sampler = Sampler(device, photos, seed, recipe)
        self._optimiser = Adam(self._field.weights)
        self._calibration = Calibration(self._field, photos, refine_poses, budget, recipe)

    @property
    def field(self) -> Field:
        return self._field

    def steps(self) -> Generator[None, None, None]:
        budget, recipe = self._budget, self._recipe
        ends = (*recipe.refinements, *recipe.prunings, 1.0)
        # An interrupted run may have been saved just before the last rebuild that was due.
        passed = sum(end <= budget.share for end in ends) if budget.skipped else 0
        for end in ends[max(passed - 1, 0) :]:
            all_rays = self._settled_rays + self._expected_rays()
            # A short resumed run must not shake loose more than it has time to settle again.
            top_pace = self._expected_rays() / all_rays
            stepper = Stepper(
                self._field,
                self._sampler,
                self._optimiser,
                self._calibration,
                self._batch(),
                recipe.for_epochs(all_rays / self._pixels),
            )
            if end <= recipe.guided:
                stepper.knobs[layout.BEHIND_PULL] = recipe.depth_pull
            began = budget.seconds
            with closing(stepper), self._device.own_threads():
                while not self._is_time_to_rebuild(stepper, end):
                    pace = top_pace * self._pace()
                    self._calibration.pace_poses(pace)
                    stepper.step(pace)
                    budget.steps += 1
                    budget.rays += stepper.batch
                    yield
                    if budget.share >= 1:
                        return
                self._device.wait()
                self._rays_per_second = stepper.steps * stepper.batch / (budget.seconds - began)
                steps = stepper.steps
            self._rebuild(steps, may_refine=end in recipe.refinements)

    def save(self, path: Path) -> dict[str, Any]:
        save_field(self.field, path)
        return {
            "device": self._device.name,
            "threads": self._device.threads,
            "grid_vertices": len(self._field.grid.arrays.fine),
            "cell_size": self._field.grid.placement.cell_size,
        }

    def _is_time_to_rebuild(self, stepper: Stepper, end: float) -> bool:
        """Not before rays have reached every cell that matters, nor too late to pay off."""
        rays, rows = stepper.steps * stepper.batch, len(self._field.grid.arrays.fine)
        seen = stepper.steps >= _MIN_STAGE_STEPS and rays >= rows / 5
        is_due = seen and end <= self._budget.share < _LAST_REBUILD
        return is_due and (
            stepper.steps >= _STEPS_TO_TURN_OPAQUE
            or stepper.missing_opacity() <= self._recipe.most_missing_opacity
        )

    def _pace(self) -> float:
        rising = (self._budget.steps - self._first_step + 1) / _WARM_UP_STEPS
        falling = (1 - self._budget.share) / (1 - self._recipe.hold)
        return max(min(rising, falling, 1.0), 0.0)

    def _expected_rays(self) -> float:
        budget = self._budget
        if budget.by_steps:
            return budget.total * self._recipe.batch
        to_come = max(budget.total - budget.seconds, 0) * self._rays_per_second
        return min(max(budget.rays + to_come, 1), budget.useful_rays)

    def _batch(self) -> int:
        batch = max(min(self._allowance.batch, _BATCH_LIMITS[1]) // 1024 * 1024, _BATCH_LIMITS[0])
        return min(self._wanted_batch(), int(batch))

    def _wanted_batch(self) -> int:
        if self._budget.by_steps:
            return self._recipe.batch
        wanted = self._recipe.batch * math.sqrt(self._expected_rays() / 20e6)
        wanted = max(wanted, min(self._device.busy_batch, self._expected_rays() / _ENOUGH_STEPS))
        return int(np.clip(round(wanted / 1024) * 1024, *_BATCH_LIMITS))

    def _affordable_rows(self) -> float:
        rays = self._expected_rays()
        rays += min(self._budget.earlier_rays, rays)  # a resumed run does not start from nothing
        return min(self._recipe.max_rows, self._allowance.rows, rays / self._recipe.rays_per_row)

    def _first_field(self, hull: Hull, seed: int) -> Field:
        recipe = self._recipe
        rows = max(self._affordable_rows() * recipe.start_share, 1000)
        cell = max(hull.pixel_size * recipe.start_zoom, (hull.volume / rows) ** (1 / 3))
        across = np.ptp(hull.bounds, axis=0).max()
        cell = across / np.clip(across / cell, *_START_CELLS_ACROSS)
        placement = Placement.around(hull.bounds, cell, hull.is_open)
        excess = math.prod(placement.bricks) * layout.BRICK**3 / self._allowance.hull_cells
        if excess > 1:
            cell = min(cell * excess ** (1 / 3), across / _START_CELLS_ACROSS[0])
            placement = Placement.around(hull.bounds, cell, hull.is_open)
        possible, likely = hull.cells(placement)
        grid = SparseGrid.from_dense(self._device, placement, possible)
        grid.arrays.fine[:, 0] = recipe.start_density
        grid.set_density(likely, recipe.surface_density)
        weights = decoder.random_weights(recipe.hidden, seed).to(self._device.place)
        marching = Marching(recipe.step, recipe.faintest, recipe.opaque)
        cameras = self._photos.cameras
        widest = max(footprint(camera, grid.bounds) for camera in cameras)
        scenery = Scenery(hull.pixel_size, widest, self._photos.are_solid)
        return Field(
            grid, weights, recipe.hidden, marching, scenery, backdrop_of(self._photos),
            self._photos.pins, self._device.zeros(len(cameras), layout.CORRECTIONS), np.eye(4),
        )  # fmt: skip

    def _take_in_new_views(self) -> None:
        """They show surfaces that were hidden from the earlier views, and so have no cells."""
        field, known = self._field, len(self._field.corrections)
        points, _ = self._photos.depth_points(_POINTS_OF_NEW_VIEWS, first_camera=known)
        cells = field.grid.placement.cells_at(self._device, points)
        grid = field.grid.grown(cells, self._recipe.surface_density)
        corrections = self._device.zeros(len(self._photos.cameras), layout.CORRECTIONS)
        corrections[:known] = field.corrections
        self._field = replace(
            field, grid=grid, backdrop=backdrop_of(self._photos), pins=self._photos.pins,
            corrections=corrections,
        )  # fmt: skip

    def _rebuild(self, steps: int, may_refine: bool) -> None:
        """Keeps the cells that are dense enough to matter and next to one that rays have seen."""
        grid, recipe = self._field.grid, self._recipe
        least = recipe.prune_density if steps >= recipe.trusted_steps else recipe.faintest
        keep = grid.dilated(grid.arrays.cells.view_as(grid.active) == layout.SEEN) & grid.active
        keep &= grid.most_at_corners(grid.arrays.fine[:, 0] > least)
        if not (kept := int(keep.sum())):
            return
        zoom = self._affordable_zoom(kept) if may_refine else 1.0
        self._field = replace(self._field, grid=grid.resampled(keep, zoom, recipe.faint_density))

    def _affordable_zoom(self, cells: int) -> float:
        placement, recipe = self._field.grid.placement, self._recipe
        rows, cell_px = cells * _ROWS_PER_CELL, placement.cell_size / self._field.scenery.pixel_size
        # Cells below a pixel pay off only with many views and many rays to pin them down.
        finest_px = np.clip(recipe.cell_px * (100 / len(self._photos.cameras)) ** 0.25, 0.75, 1.15)
        lavish = (self._expected_rays() / recipe.rays_per_subpixel_row / rows) ** (1 / 3)
        zoom = min(
            recipe.max_zoom,
            cell_px / finest_px,
            max(cell_px, lavish),
            (self._affordable_rows() / rows) ** (1 / 3),
            (0.9 * min(MAX_BRICKS, self._allowance.bricks) / math.prod(placement.bricks))
            ** (1 / 3),
        )
        return float(zoom) if zoom >= _WORTHWHILE_ZOOM else 1.0
