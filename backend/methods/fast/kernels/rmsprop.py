"""The optimiser of the grid."""

from __future__ import annotations

from ....compute.jit import Array, i32
from ....compute.lanes import inverse_root, load, prefetch, store, where_nonzero, zeros
from ....compute.workload import accesses
from .layout import LINE, LR_SCALE, Gradient

RATE, FORGETTING, EPSILON, DECAY = (row * LINE for row in range(4))  # rows of `tuning`
_LOOKAHEAD_LINES = 96


@accesses(20)
def update_line(
    line: int, values: Array, gradient: Gradient, moments: Array, tuning: Array, uniforms: Array
) -> None:
    """RMSprop on the values of one cache line that have a gradient, which it clears."""
    later = min(line + _LOOKAHEAD_LINES, len(gradient.touched) - 1)
    offset = later * LINE * i32(gradient.touched[later])
    prefetch(moments, offset)
    prefetch(values, offset)
    prefetch(gradient.values, offset)
    if gradient.touched[line] == 0:
        return
    gradient.touched[line] = 0
    offset = line * LINE
    grad, moment = load(gradient.values, offset, LINE), load(moments, offset, LINE)
    square = grad * grad
    average = moment + (square - moment) * load(tuning, FORGETTING, LINE)
    moment = where_nonzero(grad, where_nonzero(moment, average, square), moment)
    change = grad * inverse_root(moment + load(tuning, EPSILON, LINE))
    value = load(values, offset, LINE)
    change = where_nonzero(grad, change + value * load(tuning, DECAY, LINE), grad)
    store(values, offset, value - change * load(tuning, RATE, LINE) * uniforms[LR_SCALE])
    store(moments, offset, moment)
    store(gradient.values, offset, zeros(LINE))
