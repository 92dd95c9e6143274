"""How much work a launch is. Windows resets a GPU that spends two seconds on one.

Work is counted in *accesses*: reads and writes of an array, of one number or one vector each.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., None])

# A GTX 1650 has 14 multiprocessors and 128 GB/s. If every access took its own 32 bytes from
# memory, its launch would last 0.12 s. Larger cards have about as much bandwidth for each.
ACCESSES_PER_MULTIPROCESSOR = 2**25
SLOW_CARD_MULTIPROCESSORS = 14

ITEM_ACCESSES: dict[Callable[..., None], Callable[..., float]] = {}


def accesses(most: float | Callable[..., float]) -> Callable[[Function], Function]:
    """Declares a kernel, with the most for one item: a number, or a function of its arguments."""

    def declare(kernel: Function) -> Function:
        ITEM_ACCESSES[kernel] = most if callable(most) else lambda *_: most
        return kernel

    return declare


def items_per_launch(
    kernel: Callable[..., None], arguments: Sequence[Any], multiprocessors: int
) -> int:
    allowed = multiprocessors * ACCESSES_PER_MULTIPROCESSOR
    return max(int(allowed / ITEM_ACCESSES[kernel](*arguments)), 1)


def even_ranges(count: int, pieces: int, first: int = 0) -> list[tuple[int, int]]:
    return list(itertools.pairwise(first + count * piece // pieces for piece in range(pieces + 1)))


def ranges_of_at_most(most: float, start: int, stop: int) -> list[tuple[int, int]]:
    """As few as will do, and of one size, so that the last does not leave a GPU half idle."""
    pieces = max(math.ceil((stop - start) / most), 1)
    return even_ranges(stop - start, pieces, start) if stop > start else []
