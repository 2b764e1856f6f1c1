"""Joins a source's batches into ones that are worth a trip to the workers."""

import time

from stream_clf.batch import Batch
from stream_clf.saved import Tree

from ..slices import Source

_MOST_VALUES = 2**22
_LONGEST_WAIT = 1.0


class Gathered:
    """`ends_at_rejects` keeps rejects in their order among those of a label log."""

    def __init__(self, source: Source, most_events: int, ends_at_rejects: bool) -> None:
        self._source, self._most_events = source, most_events
        self._ends_at_rejects = ends_at_rejects
        self.notes, self.bytes_total = source.notes, source.bytes_total
        self._ahead: Batch | None = None
        self._note_place()

    def read(self, timeout: float | None = None) -> Batch | None:
        parts: list[Batch] = []
        deadline = time.monotonic() + _LONGEST_WAIT
        while not parts or (self._wants_more(parts) and time.monotonic() < deadline):
            batch = self._source.read(timeout) if self._ahead is None else self._ahead
            if parts and batch is not None and not _are_alike(parts[0], batch):
                self._ahead = batch
                break
            self._ahead = None
            self._note_place()
            if batch is None:
                break
            parts.append(batch)
        return Batch.concatenate(parts) if parts else None

    def position(self) -> Tree:
        return self._position

    def close(self) -> None:
        self._source.close()

    def _note_place(self) -> None:
        self._position, self.bytes_done = self._source.position(), self._source.bytes_done

    def _wants_more(self, parts: list[Batch]) -> bool:
        if not len(parts[-1]) or (self._ends_at_rejects and parts[-1].rejects):
            return False
        values = sum(part.events.matrix.size + 4 * len(part.events.keys) for part in parts)
        return sum(map(len, parts)) < self._most_events and values < _MOST_VALUES


def _are_alike(first: Batch, second: Batch) -> bool:
    def shape(batch: Batch) -> tuple[object, ...]:
        optional = (batch.weights, batch.ids, batch.times)
        return batch.events.columns.names.to_list(), *(part is None for part in optional)

    return shape(first) == shape(second)
