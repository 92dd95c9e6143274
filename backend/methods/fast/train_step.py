"""One optimisation step of a field, laid out over a device's threads."""

from __future__ import annotations

import functools
import itertools

import numpy as np
import torch
from torch import Tensor

from ...compute.launch import Device, Launch
from ...compute.workload import even_ranges, ranges_of_at_most
from ...training.adam import Adam
from .camera_optimiser import CameraOptimiser
from .config import Config
from .decoder import Decoder
from .field import Field
from .frame_renderer import blank_traces
from .kernels import layout as at
from .kernels.backpropagation import backpropagate
from .kernels.bouncing import bounce_backward
from .kernels.layout import FINE_WIDTH, LINE, Gradient
from .kernels.marching import march
from .kernels.pose_gradients import pose_backward
from .kernels.reflection import normal_loss, reflect_backward
from .kernels.rmsprop import update_lines
from .kernels.shading import compute_loss, encode, encode_backward
from .muon import Muon
from .ray_sampler import RaySampler

_RAY_OVERHEAD_SAMPLES = 14  # what a ray costs apart from its samples
_STEPS_AHEAD = 6  # of a GPU; any more, and the schedule would run ahead of the work
_EVERY_ROW = 2**31 - 1


def blank_gradient(device: Device, rows: Tensor) -> Gradient:
    return Gradient(device.zeros(*rows.shape), device.zeros(rows.numel() // LINE, dtype=np.uint8))


class TrainStep:
    """Valid for one grid and one batch size."""

    def __init__(
        self,
        field: Field,
        sampler: RaySampler,
        optimiser: Muon | Adam,
        camera_optimiser: CameraOptimiser,
        batch: int,
        config: Config,
    ) -> None:
        device, grid = field.device, field.grid.arrays
        self._device, self._field, self._sampler = device, field, sampler
        self.batch, self._optimiser, self._camera_optimiser = batch, optimiser, camera_optimiser
        self._decoder_rate = config.decoder_rate
        self.uniforms = uniforms = field.uniforms()
        uniforms[at.SPREAD_WEIGHT], uniforms[at.REGULARISER_REACH] = (
            config.spread_weight,
            config.regulariser_reach,
        )
        uniforms[at.DEPTH_FIT], uniforms[at.BEHIND_WEIGHT] = config.depth_fit, config.behind_weight
        uniforms[at.DEPTH_WEIGHT] = config.depth_weight
        uniforms[at.NORMAL_WEIGHT] = config.normal_weight
        uniforms[at.SMOOTHING] = config.density_smoothing

        self.traces = traces = blank_traces(device, batch, config.ray_samples)
        self._inputs, self._input_grads = (device.zeros(batch, at.DECODER_INPUTS) for _ in "ab")
        self._outputs, self._output_grads = (device.zeros(batch, at.DECODER_OUTPUTS) for _ in "ab")
        grads = device.zeros(batch, at.FEATURES)
        self._camera_grads = device.zeros(batch, at.CORRECTIONS)
        sampler.config = config
        draw = sampler.aim_at(
            field.grid, camera_optimiser.camera_table(field.grid.placement), uniforms, batch
        )
        self._before_decoder = [
            draw,
            device.bind(march, grid, sampler.rays, uniforms, traces),
            device.bind(encode, sampler.rays, traces, self._inputs),
            *field.surroundings.launches(device, field.grid.placement, sampler.rays, self._inputs),
        ]
        self._loss = device.bind(
            compute_loss, sampler.rays, uniforms, traces, self._outputs, sampler.targets,
            sampler.cameras, camera_optimiser.corrections, self._camera_grads, self._output_grads,
            grads, sampler.losses,
        )  # fmt: skip
        self._after_decoder = [
            device.bind(encode_backward, traces, self._inputs, self._input_grads, grads)
        ]
        environment = field.surroundings.environment
        if reflects := field.reflects:
            backward = device.bind(
                normal_loss, uniforms, sampler.targets, self._inputs, self._input_grads
            )
            self._after_decoder.insert(0, backward)
        if camera_optimiser.learns_poses:
            self._after_decoder.append(
                device.bind(pose_backward, grid, sampler.rays, traces, grads, self._camera_grads)
            )

        self._weights = field.weights.to(device.decoder_dtype)
        self._decoders = [
            Decoder(device, self._weights, field.hidden, min(batch, device.training_rays))
            for _ in range(device.threads)
        ]
        self._share_rays([batch * thread // device.threads for thread in range(device.threads + 1)])

        gradients = blank_gradient(device, grid.fine), blank_gradient(device, grid.coarse)
        self._owned = device.zeros(device.threads, 4, dtype=np.int32)
        self._owned[-1, 1::2] = _EVERY_ROW
        arguments = grid, sampler.rays, uniforms, traces, grads
        self._backward = [
            functools.partial(device.bind(backpropagate, *arguments, owned, *gradients), 0, batch)
            for owned in self._owned
        ]
        self._updates = [self._update_decoder]
        tunings = _tunings(config, reflects)
        tables = list(zip((grid.fine, grid.coarse), gradients, tunings[:2], strict=True))
        if reflects:
            tables.append((environment.rows, blank_gradient(device, environment.rows), tunings[2]))
            shared = environment.levels, sampler.rays, self._inputs, self._input_grads, tables[2][1]
            self._backward += [
                functools.partial(device.bind(reflect_backward, np.int32(level), *shared), 0, batch)
                for level in range(len(environment.levels))
            ]
        if proxy := field.surroundings.proxy:
            gradient = blank_gradient(device, proxy.surfels.rows)
            tables.append((proxy.surfels.rows, gradient, tunings[3]))
            traced = proxy.surfels, sampler.rays, self._inputs, self._input_grads, gradient
            self._backward.append(
                functools.partial(device.bind(bounce_backward, *traced), 0, batch)
            )
        for rows, gradient, tuning in tables:
            moments, tuning = device.zeros(*rows.shape), tuning.to(device.place)
            update: Launch = device.bind(
                update_lines, rows, gradient, moments, tuning, uniforms, device.run_length
            )
            ranges = even_ranges(
                -(len(gradient.touched) // -device.run_length), 4 * device.threads - 3
            )
            self._updates += [functools.partial(update, *each) for each in ranges]
        self._repeat = device.repeatable(self._step)
        self.steps = 0

    def step(self, lr_scale: float) -> None:
        """`lr_scale` scales every learning rate."""
        if self.steps % self._sampler.round_steps == 0:
            self._sampler.plan_round()
        self.uniforms[at.LR_SCALE].fill_(lr_scale)
        self._repeat()
        if self.steps % self._sampler.round_steps == 0:
            self._balance()
        self.steps += 1
        if self.steps % _STEPS_AHEAD == 0:
            self._device.wait()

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
        decoder.weight_grads.zero_()
        for start, stop in ranges_of_at_most(self._device.training_rays, first, end):
            for launch in self._before_decoder:
                launch(start, stop)
            decoder.forward(self._inputs[start:stop], self._outputs[start:stop])
            self._loss(start, stop)
            decoder.backward(self._output_grads[start:stop], self._input_grads[start:stop])
            for launch in self._after_decoder:
                launch(start, stop)

    def _update_decoder(self) -> None:
        grads = functools.reduce(torch.add, (each.weight_grads for each in self._decoders))
        self._optimiser.step(grads.float(), self.uniforms[at.LR_SCALE] * self._decoder_rate)
        if self._camera_optimiser.is_learning:
            self._camera_optimiser.learn(
                self._sampler.cameras, self._camera_grads, self.uniforms[at.LR_SCALE]
            )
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


def _tunings(config: Config, reflects: bool) -> tuple[Tensor, ...]:
    """The tables of the fine and coarse grids, the environment and the proxy."""
    rates = config.fine_rate, config.coarse_rate, config.environment_rate, config.proxy_rate
    fine, coarse, environment, proxy = (
        torch.tensor([[rate], [config.forgetting], [config.epsilon], [config.feature_decay]])
        .repeat(1, LINE)
        for rate in rates
    )  # fmt: skip
    fine[0, ::FINE_WIDTH], fine[3, ::FINE_WIDTH] = config.density_rate, 0.0
    if reflects:
        coarse[0, :3], coarse[3, :3] = config.normal_rate, 0.0
    proxy[3] = 0.0
    return fine, coarse, environment, proxy
