"""One optimisation step of a field, laid out over a device's threads."""

from __future__ import annotations

import functools
import itertools

import numpy as np
import torch
from torch import Tensor

from ..kernels import layout as at
from ..kernels.backpropagation import backpropagate
from ..kernels.launch import Device, Launch
from ..kernels.layout import FINE_WIDTH, LINE, Gradient
from ..kernels.marching import march
from ..kernels.poses import pose_slopes
from ..kernels.shading import encode, score, unencode
from ..kernels.updates import update_line
from ..kernels.workload import even_ranges, ranges_of_at_most
from .adam import Adam
from .calibration import Calibration
from .canvas import blank_traces
from .decoder import Decoder
from .field import Field
from .recipe import Recipe
from .sampler import Sampler

# Samples past this many on a ray are composited but not trained. Odd, to spread over cache sets.
SAMPLE_CAPACITY = 65
_RAY_OVERHEAD_SAMPLES = 14  # what a ray costs apart from its samples
_EVERY_ROW = 2**31 - 1


def blank_gradient(device: Device, rows: Tensor) -> Gradient:
    return Gradient(device.zeros(*rows.shape), device.zeros(rows.numel() // LINE, dtype=np.uint8))


class Stepper:
    """Valid for one grid and one batch size."""

    def __init__(
        self,
        field: Field,
        sampler: Sampler,
        optimiser: Adam,
        calibration: Calibration,
        batch: int,
        recipe: Recipe,
    ) -> None:
        device, grid = field.device, field.grid.arrays
        self._device, self._field, self._sampler = device, field, sampler
        self.batch, self._optimiser, self._calibration = batch, optimiser, calibration
        self._decoder_rate = recipe.decoder_rate
        self.knobs = knobs = field.knobs()
        knobs[at.SPREAD_PULL], knobs[at.PULL_REACH] = recipe.spread_pull, recipe.pull_reach
        knobs[at.DEPTH_FIT], knobs[at.BEHIND_PULL] = recipe.depth_fit, recipe.behind_pull
        knobs[at.DEPTH_PULL] = recipe.depth_pull

        self.traces = traces = blank_traces(device, batch, SAMPLE_CAPACITY)
        self._inputs, self._input_slopes = (device.zeros(batch, at.DECODER_INPUTS) for _ in "ab")
        self._outputs, self._output_slopes = (device.zeros(batch, at.DECODER_OUTPUTS) for _ in "ab")
        slopes = device.zeros(batch, at.FEATURES)
        self._camera_slopes = device.zeros(batch, at.CORRECTIONS)
        draw = sampler.aim_at(
            field.grid, calibration.camera_table(field.grid.placement), knobs, batch
        )
        self._before_decoder = [
            draw,
            device.bind(march, grid, sampler.rays, knobs, traces),
            device.bind(encode, sampler.rays, traces, self._inputs),
        ]
        self._score = device.bind(
            score, sampler.rays, knobs, traces, self._outputs, sampler.targets, sampler.cameras,
            calibration.corrections, self._camera_slopes, self._output_slopes, slopes,
            sampler.losses,
        )  # fmt: skip
        self._after_decoder = [
            device.bind(unencode, traces, self._inputs, self._input_slopes, slopes)
        ]
        if calibration.learns_poses:
            self._after_decoder.append(
                device.bind(pose_slopes, grid, sampler.rays, traces, slopes, self._camera_slopes)
            )

        self._weights = field.weights.to(device.decoder_dtype)
        self._decoders = [
            Decoder(self._weights, field.hidden, min(batch, device.training_rays))
            for _ in range(device.threads)
        ]
        self._share_rays([batch * thread // device.threads for thread in range(device.threads + 1)])

        gradients = blank_gradient(device, grid.fine), blank_gradient(device, grid.coarse)
        self._owned = device.zeros(device.threads, 4, dtype=np.int32)
        self._owned[-1, 1::2] = _EVERY_ROW
        arguments = grid, sampler.rays, knobs, traces, slopes
        self._backward = [
            functools.partial(device.bind(backpropagate, *arguments, owned, *gradients), 0, batch)
            for owned in self._owned
        ]
        self._updates = [self._update_decoder]
        levels = zip((grid.fine, grid.coarse), gradients, _tunings(recipe), strict=True)
        for rows, gradient, tuning in levels:
            moments, tuning = device.zeros(*rows.shape), tuning.to(device.place)
            update: Launch = device.bind(update_line, rows, gradient, moments, tuning, knobs)
            ranges = even_ranges(len(gradient.touched), 4 * device.threads - 3)
            self._updates += [functools.partial(update, *each) for each in ranges]
        self._repeat = device.repeatable(self._step)
        self.steps = 0

    def step(self, pace: float) -> None:
        """`pace` scales every learning rate."""
        if self.steps % self._sampler.round_steps == 0:
            self._sampler.plan_round()
        self.knobs[at.PACE].fill_(pace)
        self._repeat()
        if self.steps % self._sampler.round_steps == 0:
            self._balance()
        self.steps += 1

    def missing_opacity(self) -> float:
        """The mean of what the latest step's rays lack of their pixels' alpha."""
        lack = self._sampler.targets[:, 3] - self.traces.features[:, at.OPACITY]
        return float(lack.clamp(min=0).mean())

    def close(self) -> None:
        """Frees the buffers now. The tasks refer back to this object, which would keep them."""
        self._device.wait()
        vars(self).clear()

    def _step(self) -> None:
        self._weights.copy_(self._field.weights)
        self._device.together(self._forward)
        self._device.together(self._backward)
        self._device.together(self._updates)

    def _shade(self, decoder: Decoder, first: int, end: int) -> None:
        """Everything for a range of rays that does not write to the grid."""
        decoder.weight_slopes.zero_()
        for start, stop in ranges_of_at_most(self._device.training_rays, first, end):
            for launch in self._before_decoder:
                launch(start, stop)
            self._outputs[start:stop] = decoder.forward(self._inputs[start:stop])
            self._score(start, stop)
            self._input_slopes[start:stop] = decoder.backward(self._output_slopes[start:stop])
            for launch in self._after_decoder:
                launch(start, stop)

    def _update_decoder(self) -> None:
        slopes = functools.reduce(torch.add, (each.weight_slopes for each in self._decoders))
        self._optimiser.step(slopes.float(), self.knobs[at.PACE] * self._decoder_rate)
        if self._calibration.is_learning:
            self._calibration.learn(self._sampler.cameras, self._camera_slopes, self.knobs[at.PACE])
        self._sampler.advance()

    def _share_rays(self, edges: list[int]) -> None:
        shares = zip(self._decoders, itertools.pairwise(edges), strict=True)
        self._forward = [
            functools.partial(self._shade, decoder, *share) for decoder, share in shares
        ]

    def _balance(self) -> None:
        """Gives each thread an equal share of the latest step's work, in rays and in rows."""
        if len(self._owned) == 1:
            return
        spans, counts = self.traces.spans.numpy(), self.traces.counts.numpy()
        work = np.cumsum(counts + _RAY_OVERHEAD_SAMPLES)
        shares = np.linspace(0, 1, len(self._owned) + 1)[1:-1]
        self._share_rays([0, *np.searchsorted(work, shares * work[-1]).tolist(), self.batch])
        if counts.any():
            middles = np.repeat(spans[:, ::2] // 2 + spans[:, 1::2] // 2, counts, axis=0)[::7]
            cuts = np.quantile(middles, shares, axis=0)
            self._owned[1:, ::2] = self._owned[:-1, 1::2] = torch.from_numpy(cuts).int()


def _tunings(recipe: Recipe) -> tuple[Tensor, Tensor]:
    """The fine and the coarse table for `update_line`."""
    fine, coarse = (
        torch.tensor([[rate], [recipe.forgetting], [recipe.epsilon], [recipe.feature_decay]])
        .repeat(1, LINE)
        for rate in (recipe.fine_rate, recipe.coarse_rate)
    )  # fmt: skip
    fine[0, ::FINE_WIDTH], fine[3, ::FINE_WIDTH] = recipe.density_rate, 0.0
    return fine, coarse
