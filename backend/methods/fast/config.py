"""The hyperparameters of the fast method, and the limits that memory sets.

None is set per scene.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import psutil

from ...compute import gpu_memory
from ...compute.launch import Device
from ...core.settings.train import QUALITY_SECONDS
from ...training.interface import TYPICAL_BATCH, Budget
from ...training.training_images import SAMPLER_TILE_BYTES, Finish

# Shares of what the training images leave. The rest is for the validation views.
_ROW_BYTES, _ROWS_SHARE = 150, 0.55
_BRICK_BYTES, _INDEX_SHARE = 12, 0.1
_RAY_BYTES, _SAMPLE_BYTES, _BATCH_SHARE = 4300, 32, 0.25
_HULL_CELL_BYTES, _HULL_SHARE = 24, 0.6  # freed before the others are needed
_HOST_SHARE = 0.25  # of all the computer's memory, for the rows
_STANDARD_STEPS = 3000
_UNEVEN_EPOCHS, _ROWS_PER_SURFEL = 3, 6


@dataclass(frozen=True)
class Config:
    """Lengths are in cell edges, densities are logarithms, times are shares of the budget."""

    # Marching. These are stored with a model, which is rendered as it was trained.
    step: float = 1.25
    faintest: float = -3.4  # thinner samples are skipped
    opaque: float = 0.015  # a ray ends when less light than this is left
    glaze: float = 0.0  # lets the decoder make a thin ray opaque, as glass is to alpha

    # The first grid.
    start_zoom: float = 4.0  # the least size of its cells, in pixels
    start_share: float = 0.03  # of the final rows
    start_density: float = -2.7
    surface_density: float = -1.0  # near points of the depth maps

    # Later grids.
    refinements: tuple[float, ...] = (0.05, 0.15, 0.28)  # when cells may shrink
    prunings: tuple[float, ...] = (0.55,)
    max_zoom: float = 2.2
    prune_density: float = -2.8
    faint_density: float = -2.8  # see `SparseGrid.resampled`
    most_missing_opacity: float = 1.0  # or a grid is kept for longer
    trusted_steps: int = 100  # after fewer, thin parts are still faint and must not be pruned
    cell_px: float = 0.8  # the finest cell with 100 views, in pixels at the subject
    cell_px_limits: tuple[float, float] = (0.75, 1.15)  # with any number of views
    max_rows: float = 8e6  # keeps a model under 50 MB and training under 2 GB
    rays_per_row: float = 1.4  # a finer grid than this cannot be trained in the time
    rays_per_subpixel_row: float = 15.0

    # Rays.
    max_epochs: float = 20.0  # any more, and the field fits the noise of the training images
    least_useful_rays: float = 4e6
    long_from: tuple[float, float] = (40e6, 5.0)  # both rays and epochs; see `for_long_runs`
    batch: int = TYPICAL_BATCH  # at 20 million rays in all; it grows with their square root
    ray_samples: int = 65  # later ones are composited but not trained. Odd, for the cache's sets
    round_steps: int = 24
    error_power: float = 0.8  # of a tile's error, to which its chance of a ray is proportional
    unbias_power: float = 0.5  # of that chance, by which the ray counts for less
    evening: float = 0.11  # for each epoch of a long run, whose hardest pixels are mostly noise
    error_floor: float = 3e-5
    error_memory: float = 1.5  # how many rays a tile's earlier error counts for

    # Optimisers.
    density_rate: float = 0.15
    fine_rate: float = 0.3
    coarse_rate: float = 0.035
    decoder_rate: float = 0.01
    hold: float = 0.5  # the rates then fall in a straight line to zero
    forgetting: float = 0.035
    epsilon: float = 2e-7
    feature_decay: float = 0.02
    hidden: int = 64
    muon_rate: float = 2.0  # times the decoder's

    # Reflections.
    environment_rate: float = 0.05
    proxy_rate: float = 0.03
    normal_rate: float = 0.01
    normal_weight: float = 0.1
    # Second rays halve the speed, so a run needs this many rays to gain by tracing them.
    least_rays_for_glass: float = 1.5e6
    least_rays_for_mirrors: float = 5e6
    straight_levels: tuple[int, ...] = ()  # of the environment map: seen through, not mirrored

    # Cameras.
    exposure_rate: float = 2e-4
    turn_rate: float = 6e-4  # radians
    shift_rate: float = 5e-5  # of the cameras' spread
    poses_until: float = 0.55  # their rates fall to zero, so that the field can settle on them
    most_pose_steps: int = 900  # in more, poses and field bend together and leave the true frame
    drift_rate: float = 0.02  # pixels; see `CameraOptimiser`
    pose_slack_rad: float = 0.015  # how wrong a pose may be, if poses are refined

    # The cost of light that stops away from the surface.
    spread_weight: float = 6e-3  # the ray's own surface, where depth is unknown
    depth_weight: float = 5e-2  # the true one: in front of it, and behind it while `guided` lasts
    behind_weight: float = 1e-3
    guided: float = 0.15
    regulariser_reach: float = 8.0
    depth_fit: float = 2e-3  # the weight of the decoder's correction to depth
    density_smoothing: float = 0.0  # the weight of the variance of a cell's log-densities
    prior_weights: tuple[float, float] = (2e-2, 5e-3)  # of the landmarks' depth: in front, behind
    prior_until: float = 0.1

    # How the above shrink in long runs: by the number of epochs to these powers.
    rate_power: float = 0.18
    fine_power: float = 0.35  # on top of that
    spread_power: float = 0.5
    epsilon_power: float = 1.0  # this one grows, which calms values that few rays reach

    def for_epochs(self, epochs: float) -> Config:
        """Bold steps and hard surfaces make the most of a short run, but spoil a long one."""
        lr_scale = min(max(epochs**-self.rate_power, 0.35), 1.4)
        beyond_short = max(2 * epochs, 1)
        evenness = min(max((epochs - _UNEVEN_EPOCHS) * self.evening, 0), 1)
        return replace(
            self,
            error_power=self.error_power + (0.5 - self.error_power) * evenness,
            unbias_power=self.unbias_power + (1 - self.unbias_power) * evenness,
            density_rate=self.density_rate * lr_scale,
            coarse_rate=self.coarse_rate * lr_scale,
            environment_rate=self.environment_rate * lr_scale,
            proxy_rate=self.proxy_rate * lr_scale,
            normal_rate=self.normal_rate * lr_scale,
            decoder_rate=self.decoder_rate * lr_scale,
            fine_rate=self.fine_rate * lr_scale / beyond_short**self.fine_power,
            feature_decay=self.feature_decay * beyond_short**self.fine_power,
            epsilon=self.epsilon * beyond_short**self.epsilon_power,
            spread_weight=self.spread_weight / beyond_short**self.spread_power,
        )

    def for_budget(self, budget: Budget) -> Config:
        """Beyond the standard budget, a model may grow with its square root."""
        standard = _STANDARD_STEPS if budget.by_steps else QUALITY_SECONDS["standard"]
        return replace(self, max_rows=self.max_rows * max(budget.total / standard, 1) ** 0.5)

    def for_long_runs(self) -> Config:
        """With rays to spare, the ceiling is set by the marching's error and the decoder's size."""
        return replace(
            self,
            step=0.7,
            opaque=0.004,
            ray_samples=2 * self.ray_samples - 1,
            hidden=128,
            spread_weight=self.spread_weight / 3,
        )

    def for_volumes(self) -> Config:
        """Smoke, fur and veils stop a little light in many cells, and far from any surface.

        Too thin to be sampled, they would break up into specks.
        """
        return replace(
            self,
            faintest=-5.5,
            prune_density=-5.0,
            faint_density=-5.0,
            start_density=-3.5,
            density_rate=0.07,
            ray_samples=193,
            rays_per_row=3.0,
            spread_weight=0.0,
            depth_weight=0.0,
            behind_weight=0.0,
        )

    def for_finish(self, finish: Finish) -> Config:
        """A mirror keeps to its surface. Glass stays thin, so that rays reach what is inside."""
        if finish is not Finish.CLEAR:
            return replace(self, behind_weight=2e-2) if finish is Finish.MIRROR else self
        return replace(
            self,
            glaze=10.0,
            least_rays_for_glass=math.inf,
            least_rays_for_mirrors=math.inf,
            straight_levels=(1, 3),
            faintest=-4.5,
            prune_density=-4.0,
            faint_density=-4.0,
            start_density=-4.0,
            surface_density=-3.0,
            density_rate=0.1,
            guided=0.0,
            behind_weight=0.0,
            normal_weight=0.0,
        )

    def for_tracing(self, surfels: int) -> Config:
        """What stays hard is then mostly noise. The proxy takes its room from the grid."""
        rows = max(self.max_rows - _ROWS_PER_SURFEL * surfels, self.max_rows / 3)
        return replace(self, error_power=0.5, unbias_power=1.0, max_epochs=7.0, max_rows=rows)

    def for_whole_scenes(self) -> Config:
        """With no silhouettes to carve by, all starts as a thin fog that must be made to clear."""
        return replace(
            self,
            faintest=-4.0,
            start_density=-3.8,
            refinements=(0.08, 0.18, 0.3),
            faint_density=-math.inf,
            most_missing_opacity=0.03,  # finer cells lose a surface that is still only fog
            trusted_steps=0,
            error_power=0.5,
            unbias_power=1.0,
            start_share=0.015,
            rays_per_row=3.0,
            behind_weight=2e-2,
            rate_power=0.25,
            fine_power=0.0,
            spread_power=0.0,
            epsilon_power=0.0,
        )

    def for_lack_of_depth(self) -> Config:
        """A whole scene must then find its shape, and floaters hide in its plain parts."""
        return replace(self, density_smoothing=5e-4, error_power=0.8, unbias_power=0.5, evening=0.0)


@dataclass(frozen=True)
class MemoryBudget:
    """The most that training may have of each."""

    rows: float  # of the fine grid
    bricks: float  # in the dense index
    batch: float
    hull_cells: float

    @classmethod
    def beside(cls, device: Device, tiles: int, config: Config) -> MemoryBudget:
        """When the training images' `tiles` are on the device, and their sampler is not yet."""
        free = max(gpu_memory.free_bytes(device.place) - tiles * SAMPLER_TILE_BYTES, 1)
        return cls(
            min(free * _ROWS_SHARE, psutil.virtual_memory().total * _HOST_SHARE) / _ROW_BYTES,
            free * _INDEX_SHARE / _BRICK_BYTES,
            free * _BATCH_SHARE / (_RAY_BYTES + _SAMPLE_BYTES * config.ray_samples),
            free * _HULL_SHARE / _HULL_CELL_BYTES,
        )
