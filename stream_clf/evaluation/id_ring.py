"""The latest of a numbered run of ids, with a search by id."""

import numpy as np

from ..compiled import Ints, State, array, compiled, kernel, scratch
from ..features.keys import key_of
from ..features.texts import Texts
from ..saved import Tree

NO_ID = 0
NOT_FOUND = -1

_SAVED = ("ids", "times", "places", "labels")


class IdRing(State):
    """Entries `tail` to `end`. Entries of one bucket are chained from the newest back.

    A chain stops at `tail`, so forgetting an entry costs nothing.
    """

    ids: Ints = array("slots")
    times: Ints = array("slots")
    places: Ints = array("slots")
    labels: Ints = array("slots")
    earlier: Ints = scratch("slots")
    buckets: Ints = scratch("slots", fill=NOT_FOUND)
    tail: int
    head: int
    """No entry before this one is still waiting."""
    end: int

    @compiled
    def slot(self, number: int) -> int:
        return number & (len(self.ids) - 1)

    @compiled
    def find(self, key: int) -> int:
        """The number of the newest entry with this id."""
        number: int = self.buckets[self.slot(key)]
        while number >= self.tail and self.ids[self.slot(number)] != key:
            number = self.earlier[self.slot(number)]
        return number if number >= self.tail else NOT_FOUND

    @compiled
    def append(self, key: int, time: int, place: int, label: int) -> None:
        slot = self.slot(self.end)
        self.ids[slot], self.times[slot], self.labels[slot] = key, time, label
        self.places[slot] = place
        if key != NO_ID:
            self.earlier[slot] = self.buckets[self.slot(key)]
            self.buckets[self.slot(key)] = self.end
        self.end += 1

    def between(self, name: str, start: int, end: int) -> Ints:
        """A copy of one field of these entries."""
        values = getattr(self, name)
        first = self.slot(start) if len(values) else 0
        wrapped = max(first + end - start - len(values), 0)
        return np.concatenate([values[first : first + end - start], values[:wrapped]])

    def make_room(self, count: int) -> None:
        if self.end - self.tail + count >= len(self.ids):
            self.load(self.tree(), count)

    def tree(self) -> Tree:
        return self.tail, self.head, [self.between(name, self.tail, self.end) for name in _SAVED]

    def load(self, tree: Tree, room: int = 0) -> None:
        self.tail, self.head, columns = tree
        self.end = self.tail
        self.resize("slots", 0)
        self.resize("slots", 1 << (len(columns[0]) + room + 1024).bit_length())
        _append_all(self, *columns)


def id_keys(ids: Texts) -> Ints:
    """A 64-bit hash of each id, and `NO_ID` for an empty one."""
    keys = np.empty(len(ids), np.int64)
    _hash_ids(ids, keys)
    return keys


@kernel
def _append_all(ring: IdRing, ids: Ints, times: Ints, places: Ints, labels: Ints) -> None:
    for i in range(len(ids)):
        ring.append(ids[i], times[i], places[i], labels[i])


@kernel
def _hash_ids(ids: Texts, keys: Ints) -> None:
    for i in range(len(keys)):
        start, end = ids.offsets[i], ids.offsets[i + 1]
        # Buckets are picked by the low bits, of which a key's first two are fixed.
        keys[i] = key_of(ids.data, start, end) >> 2 if end > start else NO_ID
