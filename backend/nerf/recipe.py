"""The hyperparameters of the fast method. None is set per scene."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    """Lengths are in cell edges, densities are logarithms, times are shares of the budget."""

    # Marching. These are stored with a model, which is rendered as it was trained.
    step: float = 1.25
    faintest: float = -3.4  # thinner samples are skipped
    opaque: float = 0.015  # a ray ends when less light than this is left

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
    max_rows: int = 8_500_000  # keeps a model under 50 MB and training under 2 GB
    rays_per_row: float = 1.4  # a finer grid than this cannot be trained in the time
    rays_per_subpixel_row: float = 15.0

    # Rays.
    max_epochs: float = 20.0  # any more, and the field fits the noise of the training images
    least_useful_rays: float = 4e6
    batch: int = 8192  # at 20 million rays in all; it grows with their square root
    round_steps: int = 24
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

    # Cameras.
    exposure_rate: float = 2e-4
    turn_rate: float = 6e-4  # radians
    shift_rate: float = 5e-5  # of the cameras' spread
    poses_until: float = 0.55  # their rates fall to zero, so that the field can settle on them
    most_pose_steps: int = 900  # in more, poses and field bend together and leave the true frame
    drift_rate: float = 0.02  # pixels; see `Calibration`
    pose_slack_rad: float = 0.015  # how wrong a pose may be, if poses are refined

    # The cost of light that stops away from the surface.
    spread_pull: float = 6e-3  # the ray's own surface, where depth is unknown
    depth_pull: float = 5e-2  # the true one: in front of it, and behind it while `guided` lasts
    behind_pull: float = 1e-3
    guided: float = 0.15
    pull_reach: float = 8.0
    depth_fit: float = 2e-3  # the weight of the decoder's correction to depth

    # How the above shrink in long runs: by the number of epochs to these powers.
    rate_power: float = 0.18
    fine_power: float = 0.35  # on top of that
    spread_power: float = 0.5
    epsilon_power: float = 1.0  # this one grows, which calms values that few rays reach

    def for_epochs(self, epochs: float) -> Recipe:
        """Bold steps and hard surfaces make the most of a short run, but spoil a long one."""
        pace = min(max(epochs**-self.rate_power, 0.35), 1.4)
        beyond_short = max(2 * epochs, 1)
        return replace(
            self,
            density_rate=self.density_rate * pace,
            coarse_rate=self.coarse_rate * pace,
            decoder_rate=self.decoder_rate * pace,
            fine_rate=self.fine_rate * pace / beyond_short**self.fine_power,
            feature_decay=self.feature_decay * beyond_short**self.fine_power,
            epsilon=self.epsilon * beyond_short**self.epsilon_power,
            spread_pull=self.spread_pull / beyond_short**self.spread_power,
        )

    def for_whole_scenes(self) -> Recipe:
        """With no silhouettes to carve by, all starts as a thin fog that must be made to clear."""
        return replace(
            self,
            faintest=-4.0,
            start_density=-3.8,
            refinements=(0.08, 0.18, 0.3),
            faint_density=-math.inf,
            most_missing_opacity=0.03,  # finer cells lose a surface that is still only fog
            trusted_steps=0,
            rays_per_row=3.0,
            behind_pull=2e-2,
            rate_power=0.25,
            fine_power=0.0,
            spread_power=0.0,
            epsilon_power=0.0,
        )
