"""Kafka records in bulk, as the clients hand them over and take them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_clf.compiled import Bytes, Ints, compiled, kernel
from stream_clf.features.texts import Texts


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Fetched(NamedTuple):
    """Consecutive committed records of one partition; there may be none."""

    partition: Partition
    offsets: Ints
    timestamps: Ints
    """Milliseconds since 1970."""
    keys: Texts
    """A null key is empty."""
    values: Texts
    tombstones: NDArray[np.bool_]
    next_offset: int
    """Where to read on. Markers, aborted records and compaction leave gaps before it."""

    def rows(self, rows: Ints) -> "Fetched":
        return self._replace(
            offsets=self.offsets[rows],
            timestamps=self.timestamps[rows],
            keys=self.keys.take(rows),
            values=self.values.take(rows),
            tombstones=self.tombstones[rows],
        )

    def before(self, offset: int) -> "Fetched":
        if self.next_offset <= offset:
            return self
        return self.rows(np.flatnonzero(self.offsets < offset))._replace(next_offset=offset)


def by_partition(
    keys: Texts | None, values: Texts, partitions: int, keyless: int
) -> Iterator[tuple[int, Texts | None, Texts]]:
    """Split records as Java's producer would. Those without a key go to partition `keyless`."""
    if keys is None or partitions == 1:
        yield keyless, keys, values
        return
    chosen = np.full(len(keys), keyless, np.int64)
    _choose_partitions(keys, partitions, chosen)
    for number in np.unique(chosen).tolist():
        rows = np.flatnonzero(chosen == number)
        yield number, keys.take(rows), values.take(rows)


@kernel
def _choose_partitions(keys: Texts, partitions: int, chosen: Ints) -> None:
    for i in range(len(chosen)):
        start, end = keys.offsets[i], keys.offsets[i + 1]
        if end > start:
            chosen[i] = (_murmur2(keys.data, start, end) & 0x7FFFFFFF) % partitions


@compiled
def _murmur2(data: Bytes, start: int, end: int) -> int:
    factor, low_bits = 0x5BD1E995, 0xFFFFFFFF
    state = 0x9747B28C ^ (end - start)
    for at in range(start, end, 4):
        word = 0
        for i in range(min(4, end - at)):
            word |= int(np.int64(data[at + i])) << 8 * i
        if at + 4 <= end:
            word = word * factor & low_bits
            state = (state * factor ^ (word ^ word >> 24) * factor) & low_bits
        else:
            state = (state ^ word) * factor & low_bits
    state = (state ^ state >> 13) * factor & low_bits
    return state ^ state >> 15
