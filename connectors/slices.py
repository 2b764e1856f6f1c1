"""Cuts a source's batches into slices, and knows how to resume between two of them."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from stream_clf.batch import Batch
from stream_clf.saved import Tree

_FEWEST_EVENTS, _MOST_EVENTS, _FASTEST_GROWTH = 64, 2**24, 16
_LONGEST_WAIT = 0.25


class Source(Protocol):
    notes: list[str]
    bytes_total: int | None

    @property
    def bytes_done(self) -> int: ...

    def read(self, timeout: float | None = None) -> Batch | None: ...

    def position(self) -> Tree: ...

    def close(self) -> None: ...


class Slicer:
    """A source only knows places between batches, so this counts how far into one a run is."""

    def __init__(self, open_at: Callable[[Tree], Source], position: Tree, can_reread: bool) -> None:
        start: Tree = position or (None, None, 0, 0)
        self._before, self._after, self._events_done, self._rejects_done = start
        self.source = open_at(self._before)
        self._open_at, self._is_unchecked = open_at, can_reread and self._before != self._after
        self._bytes_done = 0
        self.size = 4 * _FEWEST_EVENTS
        """The most events that the next slice may have."""

    def position(self) -> Tree:
        """The places before and after the batch in hand, and how much of it was given out."""
        return self._before, self._after, self._events_done, self._rejects_done

    def share_done(self) -> float | None:
        total = self.source.bytes_total
        return self._bytes_done / total if total else None

    def __iter__(self) -> Iterator[tuple[Batch, Batch | None]]:
        """Each slice with its batch. While the source is idle, there is no slice."""
        while True:
            self._bytes_done = self.source.bytes_done
            batch = self.source.read(_LONGEST_WAIT)
            if batch is not None and not len(batch) and not batch.rejects:
                yield batch, None
                continue
            self._check_unchanged()
            self._after = self.source.position()
            if batch is None:
                self._before = self._after
                return
            yield from ((batch, part) for part in self._slices(batch))

    def _check_unchanged(self) -> None:
        """Have the source vouch for the batch that an earlier run did part of."""
        if self._is_unchecked and self.source.position() != self._after:
            with contextlib.closing(self._open_at(self._after)) as source:
                source.read()
        self._is_unchecked = False

    def _slices(self, batch: Batch) -> Iterator[Batch]:
        events, rejects = len(batch), len(batch.rejects)
        bytes_before, bytes_each = (
            self._bytes_done,
            (self.source.bytes_done - self._bytes_done) / max(events, 1),
        )
        end = -1
        while end < events:
            start = min(self._events_done, events)
            end = min(start + self.size, events)
            part = batch.between(start, end)
            part.rejects = batch.rejects[self._rejects_done :]
            # What a resumed run has to pass over may reach into the next batch.
            self._events_done = max(self._events_done, end)
            self._rejects_done = max(self._rejects_done, rejects)
            if end == events:
                self._before = self._after
                self._events_done -= events
                self._rejects_done -= rejects
            self._bytes_done = bytes_before + int(bytes_each * end)
            yield part


class PacedSlicer(Slicer):
    """Slices of a steady duration, so that a slow model cannot hold up a checkpoint or a stop."""

    def __init__(
        self, open_at: Callable[[Tree], Source], position: Tree, can_reread: bool, seconds: float
    ) -> None:
        super().__init__(open_at, position, can_reread)
        self.seconds = seconds

    def __iter__(self) -> Iterator[tuple[Batch, Batch | None]]:
        for batch, part in super().__iter__():
            began = time.perf_counter()
            yield batch, part
            if part:
                fitting = int(len(part) * self.seconds / (time.perf_counter() - began))
                largest = min(self.size * _FASTEST_GROWTH, _MOST_EVENTS)
                self.size = max(min(fitting, largest), _FEWEST_EVENTS)
