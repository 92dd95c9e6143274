"""The network that turns a ray's composited features and direction into its colour."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .kernels.layout import DECODER_INPUTS, DECODER_OUTPUTS, DEPTH_OUTPUT

WEIGHT_GRAD_SCALE = 1 / 64  # keeps a large batch's sum inside half precision; Adam ignores it


def _shapes(hidden: int) -> list[tuple[int, int]]:
    return [
        (DECODER_INPUTS, hidden),
        (DECODER_INPUTS, hidden),
        (hidden, hidden),
        (hidden, DECODER_OUTPUTS),
    ]


def weight_count(hidden: int) -> int:
    return sum(math.prod(shape) for shape in _shapes(hidden))


def random_weights(hidden: int, seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    weights = torch.cat([
        (torch.rand(rows * columns, generator=generator) * 2 - 1) / math.sqrt(rows)
        for rows, columns in _shapes(hidden)
    ])  # fmt: skip
    matrices(weights, hidden)[-1][:, DEPTH_OUTPUT:] = 0  # and stays so, if there is no depth
    return weights


def matrices(weights: Tensor, hidden: int) -> list[Tensor]:
    """Views of one flat vector, which lets the optimiser treat all weights at once."""
    shapes = _shapes(hidden)
    parts = weights.split([math.prod(shape) for shape in shapes])
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


class Decoder:
    """Works on up to `rays` rays in its own buffers, so a step allocates nothing.

    Inputs feed a ReLU layer and a gate that multiplies it, which lets direction act on features
    as highlights need. Another ReLU layer follows. One input is constant, in place of biases.
    """

    def __init__(self, weights: Tensor, hidden: int, rays: int) -> None:
        self._layers = matrices(weights, hidden)
        self._buffers = weights.new_empty(5, rays, hidden)
        self.weight_grads = torch.zeros_like(weights)
        self._layer_grads = matrices(self.weight_grads, hidden)

    def forward(self, inputs: Tensor) -> Tensor:
        to_value, to_gate, to_middle, to_output = self._layers
        self._inputs = inputs = inputs.to(to_value.dtype)
        value, gate, gated, middle, _ = self._used = self._buffers[:, : len(inputs)].unbind()
        torch.mm(inputs, to_value, out=value).relu_()
        torch.mul(value, torch.mm(inputs, to_gate, out=gate), out=gated)
        return torch.mm(gated, to_middle, out=middle).relu_() @ to_output

    def backward(self, output_grads: Tensor) -> Tensor:
        """The gradients in the latest inputs. Adds to `weight_grads`, times WEIGHT_SLOPE_SCALE."""
        to_value, to_gate, to_middle, to_output = self._layers
        value, gate, gated, middle, middle_grads = self._used
        output_grads = output_grads.to(to_value.dtype)
        _zero_where_off(torch.mm(output_grads, to_output.T, out=middle_grads), middle)
        self._add_grads(3, middle, output_grads)
        self._add_grads(2, gated, middle_grads)
        gated_grads = torch.mm(middle_grads, to_middle.T, out=gated)
        value_grads = _zero_where_off(gate.mul_(gated_grads), value)
        gate_grads = value.mul_(gated_grads)
        self._add_grads(1, self._inputs, gate_grads)
        self._add_grads(0, self._inputs, value_grads)
        return (value_grads @ to_value.T).addmm_(gate_grads, to_gate.T)

    def _add_grads(self, layer: int, before: Tensor, grads_after: Tensor) -> None:
        self._layer_grads[layer].addmm_(before.T, grads_after, alpha=WEIGHT_GRAD_SCALE)


def _zero_where_off(grads: Tensor, relu_output: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward.grad_input(grads, relu_output, 0, grad_input=grads)
