"""One process's share of an export."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TypeVar

from ..backend.core.errors import NerfLabError

MAX_SHARDS = 100_000
View = TypeVar("View")


@dataclass(frozen=True)
class Shard:
    """The default is the whole export."""

    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Shard:
        """N/N is 0/N, so that counting from 0 and counting from 1 both cover every view."""
        typed = re.fullmatch(r"\s*(\d{1,9})\s*(?:/|of)\s*(\d{1,9})\s*", text)
        if not typed or not 1 <= int(typed[2]) <= MAX_SHARDS:
            raise NerfLabError(
                f"shard is {text!r}; give I/N, such as 0/4, with N from 1 to {MAX_SHARDS:,} and I "
                "from 0 to N-1, or from 1 to N."
            )
        index, count = map(int, typed.groups())
        if index > count:
            raise NerfLabError(
                f"shard is {text!r}; of {count} shards, I runs from 0 to {count - 1}, or from 1 "
                f"to {count}."
            )
        return cls(index % count, count)

    def share(self, views: list[View]) -> list[View]:
        """Every Nth view, since neighbours take about as long to render."""
        return views[self.index :: self.count]
