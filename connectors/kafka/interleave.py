"""Puts the records of many partitions into one order of time, however fast each is fetched.

Otherwise a backlog of events, read ahead of its labels, would time out for nothing.
"""

import dataclasses
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_clf.batch import Batch
from stream_clf.compiled import Ints
from stream_clf.engine import LateLabels
from stream_clf.evaluation.clock import MOST_PENDING, Clock
from stream_clf.features.texts import Texts

from .records import Partition

_NO_KEYS = Texts.of([])
_NO_TIMES = np.zeros(0, np.int64)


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
        cut, end = int(self.offsets[count]), len(self.batch)
        return self._between(0, count, 0, cut), self._between(count, end, cut, self.next_offset)

    def _between(self, start: int, end: int, first_offset: int, next_offset: int) -> Self:
        span = first_offset, next_offset
        rejects = slice(*self.reject_offsets.searchsorted(span))
        batch = self.batch.between(start, end)
        batch.rejects = self.batch.rejects[rejects]
        return type(self)(
            batch,
            self.keys.between(start, end),
            self.times[start:end],
            self.offsets[start:end],
            self.reject_offsets[rejects],
            self.tombstone_offsets[slice(*self.tombstone_offsets.searchsorted(span))],
            next_offset,
            self.size * (end - start) // len(self.batch),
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
        """A few records count for nothing, since their turn may depend on the next."""
        queue = self._queues[partition]
        is_few = sum(len(piece.batch) for piece in queue) <= MOST_PENDING
        return 0 if is_few else sum(piece.size for piece in queue)

    def take(self, behind: Collection[Partition], most: int) -> Step | None:
        """Records that nothing unfetched can precede. Partitions that are not `behind` are idle."""
        queues = {partition: queue for partition, queue in self._queues.items() if queue}
        clocks = {p: _NO_TIMES for p, queue in queues.items() if not len(queue[0].batch)}
        if not clocks and queues and all(partition in queues for partition in behind):
            clocks = {p: _clock(queue, most, p in behind) for p, queue in queues.items()}
            clocks = _earliest(clocks, behind, most) if all(map(len, clocks.values())) else {}
        if not clocks:
            return None
        popped = {
            partition: self._pop(partition, len(clock)) for partition, clock in clocks.items()
        }
        labels = [partition for partition in clocks if partition.topic == self._labels_topic]
        events = [partition for partition in clocks if partition.topic != self._labels_topic]
        batch, keys, event_times = _in_order(events, popped, clocks)
        joined, _, label_times = _in_order(labels, popped, clocks)
        late = None
        if len(joined):
            late = LateLabels.of(joined)
            late.positions = event_times.searchsorted(label_times)
        pieces = [piece for own in popped.values() for piece in own]
        batch.rejects = [reject for piece in pieces for reject in piece.batch.rejects]
        tombstones = sum(len(piece.tombstone_offsets) for piece in pieces)
        return Step(
            batch, keys, late, tombstones, {p: own[-1].next_offset for p, own in popped.items()}
        )

    def _pop(self, partition: Partition, count: int) -> list[Piece]:
        queue, pieces = self._queues[partition], []
        while queue and len(queue[0].batch) <= count:
            pieces.append(queue.popleft())
            count -= len(pieces[-1].batch)
        if count:
            first, queue[0] = queue[0].split(count)
            pieces.append(first)
        return pieces


def _clock(queue: Iterable[Piece], most: int, is_behind: bool) -> Ints:
    """The latest time so far, at each of a partition's next records.

    A wild timestamp would hold its partition back until all others ran dry. So records whose time
    is still pending are left for later, unless the partition ends with them.
    """
    ahead, clock = most + MOST_PENDING, Clock()
    times = np.concatenate([piece.times[:ahead] for piece in queue])[:ahead]
    stamps = clock.stamp(times, len(times)).stamps
    return stamps[: min(most, len(times) - clock.pending * is_behind)]


def _earliest(
    clocks: Mapping[Partition, Ints], behind: Collection[Partition], most: int
) -> dict[Partition, Ints]:
    """Cut the clocks at the earliest point past which some partition's next record is unknown."""
    parts = list(clocks.values())
    unknown = [partition in behind or len(clock) == most for partition, clock in clocks.items()]
    if limits := [(clock[-1], rank) for rank, clock in enumerate(parts) if unknown[rank]]:
        horizon, limiting = min(limits)
        parts = [
            clock[: clock.searchsorted(horizon, "right" if rank <= limiting else "left")]
            for rank, clock in enumerate(parts)
        ]
    counts = np.array([len(part) for part in parts])
    if counts.sum() > most:
        ranks = np.arange(len(parts)).repeat(counts)[np.concatenate(parts).argsort(kind="stable")]
        counts = np.bincount(ranks[:most], minlength=len(parts))
    return {
        p: clock[:count] for (p, clock), count in zip(clocks.items(), counts, strict=True) if count
    }


def _in_order(
    partitions: Sequence[Partition],
    popped: Mapping[Partition, list[Piece]],
    clocks: Mapping[Partition, Ints],
) -> tuple[Batch, Texts, Ints]:
    pieces = [piece for partition in partitions for piece in popped[partition] if len(piece.batch)]
    if not pieces:
        return Batch.empty(), _NO_KEYS, _NO_TIMES
    times = np.concatenate([clocks[partition] for partition in partitions])
    if len(pieces) == 1:
        return dataclasses.replace(pieces[0].batch), pieces[0].keys, times
    order, whole = (
        times.argsort(kind="stable"),
        Batch.concatenate([piece.batch for piece in pieces]),
    )
    keys = Texts.concatenate([piece.keys for piece in pieces]).take(order)
    return whole.take(order), keys, times[order]
