"""Checks, counts and stamps events as they arrive."""

from collections import Counter

import numpy as np

from ..batch import NONE, Batch
from ..compiled import Ints
from ..errors import UsageError
from ..features.events import Events
from .clock import Clock, Stamped
from .schedule import Arrivals, counting
from .settings import Settings

VALUES_PER_PLACE = 32
"""Against `max_waiting`, an event counts once for each so many values, or part of them."""

_HEAVIEST = 1e30  # Sums and products of weights stay finite.


class Intake:
    def __init__(self, settings: Settings, assumed: int) -> None:
        self._settings = settings
        self.assumed = assumed
        """The code of the class that silence means, or `NONE`."""
        self.clock = Clock.of(settings)
        self.place = 0
        self.counts: Counter[str] = Counter()

    def check(self, batch: Batch) -> None:
        if len(batch) and batch.times is None and self._settings.needs_times:
            raise UsageError("a span of time needs the events' times; name their field with --time")
        if len(batch) and batch.ids is None and self._settings.late_labels:
            raise UsageError("late labels are joined by id; name its field with --id")

    def admit(self, batch: Batch, codes: Ints) -> tuple[Arrivals, Stamped]:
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
        times, places = self.clock.stamp(batch.times, len(batch)), self._places(batch.events)
        return Arrivals(batch.events, codes, weights, times.stamps, places), times

    def _places(self, events: Events) -> Ints:
        if not (self._settings.late_labels or self._settings.delay):
            return counting(len(events))
        values = np.diff(events.starts)
        if events.matrix.shape[1] + values.max(initial=0) <= VALUES_PER_PLACE:
            places = counting(len(events) + 1)[1:] + self.place
        else:
            values += np.count_nonzero(events.matrix == events.matrix, axis=1)
            places = np.maximum(-(-values // VALUES_PER_PLACE), 1).cumsum() + self.place
        self.place = int(places[-1]) if len(places) else self.place
        return places

    def skipped(self) -> dict[str, int]:
        return {"weightless": self.counts["weightless"], "doubted_timestamps": self.clock.doubted}
