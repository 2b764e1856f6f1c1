"""Checks, counts and stamps events as they arrive."""

from collections import Counter

import numpy as np

from ..batch import NONE, Batch
from ..compiled import Ints
from ..errors import UsageError
from .clock import Clock
from .schedule import Arrivals
from .settings import Settings

_HEAVIEST = 1e30  # Sums and products of weights stay finite.


class Intake:
    def __init__(self, settings: Settings, assumed: int) -> None:
        self._settings = settings
        self.assumed = assumed
        """The code of the class that silence means, or `NONE`."""
        self.clock = Clock()
        self.counts: Counter[str] = Counter()

    def check(self, batch: Batch) -> None:
        if len(batch) and batch.times is None and self._settings.needs_times:
            raise UsageError("a span of time needs the events' times; name their field with --time")
        if len(batch) and batch.ids is None and self._settings.late_labels:
            raise UsageError("late labels are joined by id; name its field with --id")

    def admit(self, batch: Batch, codes: Ints) -> Arrivals:
        """`codes` are the events' own labels. An event of no weight loses its label."""
        counts = self.counts
        counts["events"] += len(batch)
        counts["rejected"] += len(batch.rejects)
        missing = int(np.count_nonzero(codes == NONE))
        if self._settings.late_labels:
            counts["ignored_inline"] += len(batch) - missing
        elif missing:
            counts["missing"] += missing
            codes = np.where(codes == NONE, self.assumed, codes)
        if batch.weights is None:
            weights = np.ones(len(batch))
        else:
            usable = np.isfinite(batch.weights) & (batch.weights > 0)
            counts["weightless"] += len(batch) - int(np.count_nonzero(usable))
            codes = np.where(usable, codes, NONE)
            weights = np.where(usable, np.minimum(batch.weights, _HEAVIEST, dtype=float), 0.0)
        return Arrivals(batch.events, codes, weights, self.clock.stamp(batch.times, len(batch)))

    def skipped(self) -> dict[str, int]:
        return {"weightless": self.counts["weightless"], "doubted_timestamps": self.clock.doubted}
