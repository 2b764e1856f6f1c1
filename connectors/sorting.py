"""Sorts a log that starts out of time order, as exports with the newest record first do."""

import dataclasses
from collections.abc import Callable

import numpy as np

from stream_clf.batch import Batch
from stream_clf.compiled import Ints
from stream_clf.errors import InputError
from stream_clf.evaluation.clock import Clock
from stream_clf.evaluation.settings import Settings
from stream_clf.limits import MAX_SORTED_BYTES
from stream_clf.saved import Tree

from .slices import Source

_FEWEST_FALLS, _FALLS_PER_RISE = 2, 20
_NOTE = "the events were not in time order, so they were sorted in memory, and are numbered so"


def sorting(open_at: Callable[[Tree], Source], settings: Settings) -> Callable[[Tree], Source]:
    """A sorted log is one batch, so a run that resumes past the start has nothing to sort."""
    return lambda place: open_at(place) if place else _Sorting(open_at(None), settings)


class _Sorting:
    """The first batch decides. Disorder that shows only later fails the run at its end."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self._source, self._clock, self._is_decided = source, Clock.of(settings), False
        self.notes, self.bytes_total = source.notes, source.bytes_total

    @property
    def bytes_done(self) -> int:
        return self._source.bytes_done

    def read(self, timeout: float | None = None) -> Batch | None:
        batch = self._source.read(timeout)
        if self._is_decided or batch is None or batch.times is None or not len(batch):
            return batch
        self._is_decided = True
        self._clock.stamp(batch.times, len(batch))
        if not _is_falling(batch.times) and self._clock.stale <= len(batch) / 2:
            return batch
        self.notes.append(_NOTE)
        return _sorted(self._with_the_rest(batch))

    def position(self) -> Tree:
        return self._source.position()

    def close(self) -> None:
        self._source.close()

    def _with_the_rest(self, first: Batch) -> Batch:
        parts, size = [first], 0
        while (batch := self._source.read()) is not None:
            parts.append(batch)
            events = batch.events
            size += events.matrix.nbytes + 24 * len(events.keys) + len(events.names.data)
            if (size := size + 64 * len(batch)) > MAX_SORTED_BYTES:
                raise InputError(
                    "the events are not in time order, and too many to sort in memory; "
                    "sort them by time, oldest first"
                )
        return Batch.concatenate(parts)


def _is_falling(times: Ints) -> bool:
    steps = np.diff(times)
    falls, rises = int((steps < 0).sum()), int((steps > 0).sum())
    return falls >= max(_FEWEST_FALLS, _FALLS_PER_RISE * rises)


def _sorted(batch: Batch) -> Batch:
    """In a log that runs backwards, events with one timestamp are backwards too."""
    assert batch.times is not None
    rows = np.arange(len(batch))[:: -1 if _is_falling(batch.times) else 1]
    rows = rows[batch.times[rows].argsort(kind="stable")]
    return dataclasses.replace(batch.take(rows), rejects=batch.rejects)
