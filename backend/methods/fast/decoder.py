"""The network that turns a ray's composited features and direction into its colour."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ...compute.launch import Device
from .kernels.layout import DECODER_OUTPUTS, DEPTH_OUTPUT, OPACITY

WEIGHT_GRAD_SCALE = (
    1 / 64
)  # keeps a large batch's sum inside half precision; the optimiser ignores it
_FEW_HITS = 0.9  # with more, picking them out costs more than it saves


def _shapes(inputs: int, hidden: int) -> list[tuple[int, int]]:
    return [(inputs, hidden), (inputs, hidden), (hidden, hidden), (hidden, DECODER_OUTPUTS)]


def weight_count(inputs: int, hidden: int) -> int:
    return sum(math.prod(shape) for shape in _shapes(inputs, hidden))


def random_weights(inputs: int, hidden: int, seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    weights = torch.cat([
        (torch.rand(rows * columns, generator=generator) * 2 - 1) / math.sqrt(rows)
        for rows, columns in _shapes(inputs, hidden)
    ])  # fmt: skip
    matrices(weights, hidden)[-1][:, DEPTH_OUTPUT:] = 0  # and stays so, if there is no depth
    return weights


def matrices(weights: Tensor, hidden: int) -> list[Tensor]:
    """Views of one flat vector, which lets the optimiser treat all weights at once."""
    shapes = _shapes((len(weights) - weight_count(0, hidden)) // (2 * hidden), hidden)
    parts = weights.split([math.prod(shape) for shape in shapes])
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


class Decoder:
    """Works on up to `rays` rays in its own buffers.

    Inputs feed a ReLU layer and a gate that multiplies it, which lets direction act on features
    as highlights need. Another ReLU layer follows. One input is constant, in place of biases.
    """

    def __init__(self, device: Device, weights: Tensor, hidden: int, rays: int) -> None:
        self._layers = matrices(weights, hidden)
        self._buffers = weights.new_empty(5, rays, hidden)
        self.weight_grads = torch.zeros_like(weights)
        self._layer_grads = matrices(self.weight_grads, hidden)
        self._skips_misses = device.name == "cpu"  # a CUDA graph's shapes are fixed
        self._hits: Tensor | None = None

    def forward(self, inputs: Tensor, outputs: Tensor) -> None:
        """The rows of rays that met nothing may be left as they are, here and in `backward`."""
        to_value, to_gate, to_middle, to_output = self._layers
        if self._skips_misses:
            hits = inputs[:, OPACITY].nonzero()[:, 0]
            self._hits = hits if len(hits) < _FEW_HITS * len(inputs) else None
        self._inputs = inputs = self._picked(inputs[:, : len(to_value)])
        value, gate, gated, middle, _ = self._used = self._buffers[:, : len(inputs)].unbind()
        torch.mm(inputs, to_value, out=value).relu_()
        torch.mul(value, torch.mm(inputs, to_gate, out=gate), out=gated)
        torch.mm(gated, to_middle, out=middle).relu_()
        self._put((to_output.T @ middle.T).T, outputs)  # twice as quick as a narrow product

    def backward(self, output_grads: Tensor, input_grads: Tensor) -> None:
        """For the latest inputs. Adds to `weight_grads`, times WEIGHT_GRAD_SCALE."""
        to_value, to_gate, to_middle, to_output = self._layers
        value, gate, gated, middle, middle_grads = self._used
        output_grads = self._picked(output_grads)
        _zero_where_off(torch.mm(output_grads, to_output.T, out=middle_grads), middle)
        self._layer_grads[3].add_((output_grads.T @ middle).T, alpha=WEIGHT_GRAD_SCALE)
        self._add_grads(2, gated, middle_grads)
        gated_grads = torch.mm(middle_grads, to_middle.T, out=gated)
        value_grads = _zero_where_off(gate.mul_(gated_grads), value)
        gate_grads = value.mul_(gated_grads)
        self._add_grads(1, self._inputs, gate_grads)
        self._add_grads(0, self._inputs, value_grads)
        grads = (value_grads @ to_value.T).addmm_(gate_grads, to_gate.T)
        self._put(grads, input_grads[:, : len(to_value)])

    def _picked(self, rows: Tensor) -> Tensor:
        rows = rows if self._hits is None else rows.index_select(0, self._hits)
        return rows.to(self._buffers.dtype)

    def _put(self, picked: Tensor, rows: Tensor) -> None:
        if self._hits is None:
            rows.copy_(picked)
        else:
            rows.index_copy_(0, self._hits, picked)

    def _add_grads(self, layer: int, before: Tensor, grads_after: Tensor) -> None:
        self._layer_grads[layer].addmm_(before.T, grads_after, alpha=WEIGHT_GRAD_SCALE)


def _zero_where_off(grads: Tensor, relu_output: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward.grad_input(grads, relu_output, 0, grad_input=grads)
