"""The optimiser of the grid."""

from __future__ import annotations

from .lanes import inverse_root, load, prefetch, store, where_nonzero, zeros
from .layout import LINE, PACE, Array, Gradient, i32
from .workload import accesses

RATE, FORGETTING, EPSILON, DECAY = (row * LINE for row in range(4))  # rows of `tuning`
_LOOKAHEAD_LINES = 96


@accesses(20)
def update_line(
    line: int, values: Array, gradient: Gradient, moments: Array, tuning: Array, knobs: Array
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
    slope, moment = load(gradient.values, offset, LINE), load(moments, offset, LINE)
    square = slope * slope
    average = moment + (square - moment) * load(tuning, FORGETTING, LINE)
    moment = where_nonzero(slope, where_nonzero(moment, average, square), moment)
    change = slope * inverse_root(moment + load(tuning, EPSILON, LINE))
    value = load(values, offset, LINE)
    change = where_nonzero(slope, change + value * load(tuning, DECAY, LINE), slope)
    store(values, offset, value - change * load(tuning, RATE, LINE) * knobs[PACE])
    store(moments, offset, moment)
    store(gradient.values, offset, zeros(LINE))
