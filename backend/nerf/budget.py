"""How much of the training time, or of the steps, has been used."""

from __future__ import annotations

import math
import time


class Budget:
    """With `steps`, nothing that affects the model depends on the clock."""

    def __init__(self, seconds: float, steps: int | None = None, earlier_rays: int = 0) -> None:
        self.by_steps = steps is not None
        self.total = steps or seconds
        self.steps = 0
        self.rays, self.earlier_rays = 0, earlier_rays  # the latter in runs that this one resumes
        self.useful_rays = math.inf  # a time budget ends early once this many are drawn
        self.skipped = 0.0  # seconds
        self._start = time.perf_counter()

    def skip(self, seconds: float, steps: int, rays: int) -> None:
        """Counts what an interrupted job used of this same budget."""
        self.skipped, self.steps, self.rays = seconds, steps, rays
        self.earlier_rays -= rays

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start + self.skipped

    @property
    def share(self) -> float:
        if self.by_steps:
            return self.steps / self.total
        return max(self.seconds / self.total, self.rays / self.useful_rays)
