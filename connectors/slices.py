"""Cuts batches into slices of a steady duration, so that a slow model cannot hold up a stop."""

import time
from collections.abc import Iterator
from typing import Any

from stream_clf.batch import Batch, Labels
from stream_clf.evaluation.held import events_between
from stream_clf.features.texts import Texts
from stream_clf.saved import Tree

_FEWEST_EVENTS, _MOST_EVENTS, _FASTEST_GROWTH = 64, 2**24, 16


class Slicer:
    """A source only knows places between batches, so this counts how far into one a run is."""

    def __init__(self, seconds: float, done: Tree = None) -> None:
        self._seconds, self._size = seconds, 4 * _FEWEST_EVENTS
        self._events_done, self._rejects_done = done or (0, 0)

    def done(self) -> tuple[int, int]:
        """The events and rejects that were given out since the last whole batch."""
        return self._events_done, self._rejects_done

    def slices(self, batch: Batch) -> Iterator[tuple[Batch, bool]]:
        """Each slice that is still to do, and whether it ends the batch."""
        is_last = False
        while not is_last:
            start = min(self._events_done, len(batch))
            end = min(start + self._size, len(batch))
            part, is_last = _between(batch, start, end), end == len(batch)
            part.rejects = batch.rejects[self._rejects_done :]
            self._events_done = max(self._events_done, end) - is_last * len(batch)
            rejects = len(batch.rejects)
            self._rejects_done = max(self._rejects_done, rejects) - is_last * rejects
            began = time.perf_counter()
            yield part, is_last
            if len(part):
                fitting = int(len(part) * self._seconds / (time.perf_counter() - began))
                largest = min(self._size * _FASTEST_GROWTH, _MOST_EVENTS)
                self._size = max(min(fitting, largest), _FEWEST_EVENTS)


def _between(batch: Batch, start: int, end: int) -> Batch:
    def cut(column: Any) -> Any:
        return None if column is None else column[start:end]

    ids = batch.ids
    if ids is not None and end - start < len(batch):
        offsets = ids.offsets[start : end + 1]
        ids = Texts(offsets=offsets - offsets[0], data=ids.data[offsets[0] : offsets[-1]])
    labels = Labels(cut(batch.labels.codes), batch.labels.values)
    events = events_between(batch.events, start, end)
    return Batch(events, labels, cut(batch.weights), ids, cut(batch.times))
