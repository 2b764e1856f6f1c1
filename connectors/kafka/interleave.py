"""Puts the records of many partitions into one order of time, however fast each is fetched.

Otherwise a backlog of events, read ahead of its labels, would time out for nothing.
"""

import dataclasses
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_clf.batch import Batch, Labels
from stream_clf.compiled import Ints
from stream_clf.engine import LateLabels
from stream_clf.evaluation.classes import Classes
from stream_clf.features.events import Events
from stream_clf.features.texts import Texts

from ..decoding import taken
from .records import Partition


@dataclasses.dataclass
class Piece:
    """Consecutive decoded records of one partition. The arrays go with the batch's events."""

    batch: Batch
    keys: Texts
    times: Ints
    offsets: Ints
    reject_offsets: Ints
    tombstone_offsets: Ints
    next_offset: int
    size: int
    """In bytes, as fetched."""

    def split(self, count: int) -> tuple[Self, Self]:
        """Before event `count`."""
        cut = int(self.offsets[count])
        return self._between(0, count, 0, cut), self._between(
            count, len(self.batch), cut, self.next_offset
        )

    def _between(self, start: int, end: int, first_offset: int, next_offset: int) -> Self:
        rows, span = np.arange(start, end), (first_offset, next_offset)
        rejects = slice(*self.reject_offsets.searchsorted(span))
        batch = taken(self.batch, rows)
        batch.rejects = self.batch.rejects[rejects]
        return type(self)(
            batch,
            self.keys.take(rows),
            self.times[start:end],
            self.offsets[start:end],
            self.reject_offsets[rejects],
            self.tombstone_offsets[slice(*self.tombstone_offsets.searchsorted(span))],
            next_offset,
            self.size * len(rows) // len(self.batch),
        )


class Step(NamedTuple):
    """What the engine takes next."""

    batch: Batch
    """Its rejects are those of labels too."""
    keys: Texts
    """The record keys of the batch's events."""
    labels: LateLabels | None
    tombstones: int
    positions: dict[Partition, int]


class Interleaver:
    """Merges as one merges sorted lists, keeping each partition's own order.

    On a tie a label comes before an event, as in a replay, and then the lower partition first.
    """

    def __init__(self, partitions: Collection[Partition], labels_topic: str | None) -> None:
        self._labels_topic = labels_topic
        ranked = sorted(partitions, key=lambda p: (p.topic != labels_topic, p))
        self._queues: dict[Partition, deque[Piece]] = {p: deque() for p in ranked}

    def add(self, partition: Partition, piece: Piece) -> None:
        self._queues[partition].append(piece)

    def bytes_held(self, partition: Partition) -> int:
        return sum(piece.size for piece in self._queues[partition])

    def take(self, behind: Collection[Partition], most: int) -> Step | None:
        """Records that nothing unfetched can precede. Partitions that are not `behind` are idle."""
        queues = {partition: queue for partition, queue in self._queues.items() if queue}
        for queue in queues.values():
            if len(queue[0].batch) > (count := most // len(queues) + 1):
                queue.extendleft(reversed(queue.popleft().split(count)))
        heads = {partition: queue[0] for partition, queue in queues.items()}
        counts = {partition: 0 for partition, head in heads.items() if not len(head.batch)}
        if not counts and heads and all(self._queues[partition] for partition in behind):
            more = {p for p in heads if p in behind or len(self._queues[p]) > 1}
            counts = {p: n for p, n in _counts_before_horizon(heads, more).items() if n}
        if not counts:
            return None
        return self._merged({p: self._pop(p, count) for p, count in counts.items()})

    def _pop(self, partition: Partition, count: int) -> Piece:
        queue = self._queues[partition]
        piece = queue.popleft()
        if count < len(piece.batch):
            piece, rest = piece.split(count)
            queue.appendleft(rest)
        return piece

    def _merged(self, pieces: Mapping[Partition, Piece]) -> Step:
        labels = [p for at, p in pieces.items() if at.topic == self._labels_topic and len(p.batch)]
        events = [p for at, p in pieces.items() if at.topic != self._labels_topic and len(p.batch)]
        batch, keys, event_times = _in_order(events)
        late = None
        if labels:
            joined, _, label_times = _in_order(labels)
            late = LateLabels.of(joined)
            late.positions = event_times.searchsorted(label_times)
        batch.rejects = [reject for piece in pieces.values() for reject in piece.batch.rejects]
        tombstones = sum(len(piece.tombstone_offsets) for piece in pieces.values())
        positions = {partition: piece.next_offset for partition, piece in pieces.items()}
        return Step(batch, keys, late, tombstones, positions)


def _counts_before_horizon(
    heads: Mapping[Partition, Piece], more: Collection[Partition]
) -> dict[Partition, int]:
    """What follows a head comes after its latest time, so all before the earliest such is safe."""
    limits = [(head.times.max(), rank) for rank, (p, head) in enumerate(heads.items()) if p in more]
    if not limits:
        return {partition: len(head.batch) for partition, head in heads.items()}
    horizon, limiting = min(limits)
    return {
        partition: int(_clock(head).searchsorted(horizon, "right" if rank <= limiting else "left"))
        for rank, (partition, head) in enumerate(heads.items())
    }


def _clock(piece: Piece) -> Ints:
    return np.maximum.accumulate(piece.times)


def _in_order(pieces: Sequence[Piece]) -> tuple[Batch, Texts, Ints]:
    if not pieces:
        none = np.zeros(0, np.int64)
        return Batch(Events.dense((), np.zeros((0, 0))), Labels(none, [])), Texts.of([]), none
    times = np.concatenate([_clock(piece) for piece in pieces])
    if len(pieces) == 1:
        return dataclasses.replace(pieces[0].batch), pieces[0].keys, times
    order, whole = times.argsort(kind="stable"), _concatenated([piece.batch for piece in pieces])
    keys = Texts.concatenate([piece.keys for piece in pieces]).take(order)
    return taken(whole, order), keys, times[order]


def _concatenated(batches: Sequence[Batch]) -> Batch:
    classes, first = Classes(limit=np.iinfo(np.int64).max), batches[0]
    codes = np.concatenate([classes.encode(batch.labels) for batch in batches])
    return Batch(
        Events.concatenate([batch.events for batch in batches]),
        Labels(codes, classes.values),
        None if first.weights is None else np.concatenate([b.weights for b in batches]),
        None if first.ids is None else Texts.concatenate([b.ids for b in batches if b.ids]),
        None if first.times is None else np.concatenate([b.times for b in batches]),
    )
