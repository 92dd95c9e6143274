"""The optimiser of the grid."""

from __future__ import annotations

from ....compute.jit import Array, jitable
from ....compute.lanes import inverse_root, item, load, prefetch, store, where_nonzero, zeros
from ....compute.slots import slot_count, slots
from ....compute.workload import accesses
from .layout import LINE, LR_SCALE, Gradient

RATE, FORGETTING, EPSILON, DECAY = (row * LINE for row in range(4))  # rows of `tuning`


@accesses(lambda *arguments: 20 * arguments[-1])
def update_lines(
    run: int, values: Array, gradient: Gradient, moments: Array, tuning: Array, uniforms: Array,
    run_length: int,
) -> None:  # fmt: skip
    """RMSprop on the values that have a gradient, which it clears, in a run of cache lines."""
    line, end = run * run_length, min((run + 1) * run_length, len(gradient.touched))
    found, due, waiting = slots(line), slots(line), 0
    while line < end or waiting:
        count = 0
        while line < end and count < slot_count():
            found[count] = line
            count += int(item(gradient.touched, line))
            line += 1
        for slot in range(count):
            prefetch(moments, found[slot] * LINE)
            prefetch(values, found[slot] * LINE)
            prefetch(gradient.values, found[slot] * LINE)
        for slot in range(waiting):  # one turn late, when they have been fetched
            _update(due[slot], values, gradient, moments, tuning, uniforms)
        for slot in range(count):
            due[slot] = found[slot]
        waiting = count


@jitable
def _update(
    line: int, values: Array, gradient: Gradient, moments: Array, tuning: Array, uniforms: Array
) -> None:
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
