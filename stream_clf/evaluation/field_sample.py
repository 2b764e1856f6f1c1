"""An even sample of a stream's events, of bounded size, whatever the batches were."""

from collections.abc import Hashable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..batch import NONE, Labels
from ..compiled import Bytes, Floats, Ints, State, compiled, kernel
from ..compiled.bytewise import find_either
from ..features.distinct import distinct_keys
from ..features.events import Events
from ..features.keys import CATEGORY_MARK, FIELD_BITS, WORD_MARK, is_token, key_of
from ..features.texts import Texts
from ..saved import Tree

MAX_EVENTS = 2**15
MAX_VALUES = 2**18

NUMBER, CATEGORY, PROSE = range(3)

# Multiples of the golden ratio spread evenly, and fall in step with no rhythm of the stream.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MOST_PARTS = 256
_NAMES_KEPT_IDLE = 1000


class Part(NamedTuple):
    """Sampled events in stream order. Event `i` owns the next `sizes[i]` values."""

    positions: Ints
    labels: Ints
    sizes: Ints
    fields: Ints
    kinds: Bytes
    values: Floats
    """A number, or a hash of the text."""

    def where(self, kept: NDArray[np.bool_]) -> "Part":
        owned = np.repeat(kept, self.sizes)
        by_event = self.positions[kept], self.labels[kept], self.sizes[kept]
        return Part(*by_event, self.fields[owned], self.kinds[owned], self.values[owned])


class FieldSample:
    """Holds the events whose rank is below a bar, and halves the bar whenever it is full."""

    def __init__(self) -> None:
        self.events = 0
        self.halvings = 0
        self.names: dict[int, str] = {}
        self.label_codes: dict[Hashable, int] = {}
        ints = np.empty(0, np.int64)
        self._hold(Part(ints, ints, ints, ints, np.empty(0, np.uint8), np.empty(0)))

    def add(self, events: Events, labels: Labels) -> None:
        first, self.events = self.events, self.events + len(events)
        rows = np.flatnonzero(self._is_sampled(np.arange(first, self.events)))
        width = 1 + events.matrix.shape[1] + len(events.keys) // max(len(events), 1)
        step = max(MAX_VALUES // width, 1)
        while len(rows):
            taken, rows = rows[:step], rows[step:]
            codes = self._coded(labels.codes[taken], labels.values)
            self._append(Part(first + taken, codes, *self._read(events, taken)))
            rows = rows[self._is_sampled(first + rows)]

    def whole(self) -> Part:
        if len(self._parts) > 1:
            self._hold(Part(*map(np.concatenate, zip(*self._parts, strict=True))))
        return self._parts[0]

    def merge(self, other: Self) -> None:
        part = other.whole()
        labels = self._coded(part.labels, list(other.label_codes))
        self.events += other.events
        self.names |= other.names
        self._parts.append(part._replace(labels=labels))
        self._thin(max(self.halvings, other.halvings))

    def snapshot(self) -> Tree:
        return {
            "events": self.events,
            "halvings": self.halvings,
            "keys": np.array(list(self.names), np.int64),
            "names": Texts.of(self.names.values()).snapshot(),
            "labels": list(self.label_codes),
            "part": tuple(self.whole()),
        }

    def restore(self, tree: Tree) -> None:
        self.events, self.halvings = tree["events"], tree["halvings"]
        self.names = dict(zip(tree["keys"].tolist(), Texts(**tree["names"]).to_list(), strict=True))
        self.label_codes = {label: code for code, label in enumerate(tree["labels"])}
        self._hold(Part(*map(np.copy, tree["part"])))

    def _is_sampled(self, positions: Ints) -> NDArray[np.bool_]:
        # Counting from one gives the first event no rank of zero, which would never leave.
        return (positions + 1).view(np.uint64) * _GOLDEN <= np.uint64(2**64 - 1 >> self.halvings)

    def _hold(self, part: Part) -> None:
        self._parts = [part]
        self._held_events, self._held_values = len(part.sizes), len(part.values)

    def _is_full(self) -> bool:
        return self._held_events > MAX_EVENTS or self._held_values > MAX_VALUES

    def _append(self, part: Part) -> None:
        self._parts.append(part)
        self._held_events += len(part.sizes)
        self._held_values += len(part.values)
        if self._is_full():
            self._thin(self.halvings + 1)
        elif len(self._parts) > _MOST_PARTS:
            self.whole()

    def _thin(self, halvings: int) -> None:
        part, self.halvings = self.whole(), halvings
        self._hold(part.where(self._is_sampled(part.positions)))
        if self._is_full():
            return self._thin(halvings + 1)
        part, labels = self.whole(), list(self.label_codes)
        if len(self.names) > _NAMES_KEPT_IDLE:
            self.names = {key: self.names[key] for key in np.unique(part.fields).tolist()}
        self.label_codes = {}
        self._hold(part._replace(labels=self._coded(part.labels, labels)))

    def _coded(self, codes: Ints, values: list[Hashable]) -> Ints:
        own = np.full(len(values) + 1, NONE)
        for code in np.flatnonzero(np.bincount(codes + 1)[1:]).tolist():
            own[code] = self.label_codes.setdefault(values[code], len(self.label_codes))
        return own.take(codes)

    def _read(self, events: Events, rows: Ints) -> tuple[Ints, Ints, Bytes, Floats]:
        """The sizes, fields, kinds and values of these events."""
        entries = int((events.starts[rows + 1] - events.starts[rows]).sum())
        most = len(rows) * events.matrix.shape[1] + entries
        fields, sources = np.empty((2, most), np.int64)
        found = _Found(sizes=np.empty_like(rows), field_keys=fields, sources=sources)
        found.kinds, found.values = np.empty(most, np.uint8), np.empty(most)
        _read_rows(events, rows, found)
        used = slice(found.count)
        if entries or not self.names.keys() >= set(events.columns.keys.tolist()):
            self._name(events, fields[used], sources)
        return found.sizes, fields[used].copy(), found.kinds[used].copy(), found.values[used].copy()

    def _name(self, events: Events, fields: Ints, sources: Ints) -> None:
        firsts = distinct_keys(fields)[1]
        for key, source in zip(fields[firsts].tolist(), sources[firsts].tolist(), strict=True):
            if key not in self.names:
                name = events.columns.names[~source] if source < 0 else events.names[source]
                has_text = source >= 0 and is_token(events.keys[source])
                self.names[key] = name.partition(chr(CATEGORY_MARK))[0] if has_text else name


class _Found(State):
    count: int
    sizes: Ints
    field_keys: Ints
    kinds: Bytes
    values: Floats
    sources: Ints
    """An entry, or the complement of a column."""

    @compiled
    def add(self, field: int, kind: int, value: float, source: int) -> None:
        self.field_keys[self.count], self.kinds[self.count] = field, kind
        self.values[self.count], self.sources[self.count] = value, source
        self.count += value == value


@kernel
def _read_rows(events: Events, rows: Ints, found: _Found) -> None:
    for i, row in enumerate(rows):
        first = found.count
        for column, key in enumerate(events.columns.keys):
            found.add(key, NUMBER, events.matrix[row, column], ~column)
        for entry in range(events.starts[row], events.starts[row + 1]):
            key = events.keys[entry]
            if not is_token(key):
                found.add(key, NUMBER, events.values[entry], entry)
                continue
            name = events.names.data[events.names.offsets[entry] : events.names.offsets[entry + 1]]
            mark = find_either(name, 0, CATEGORY_MARK, WORD_MARK)
            if mark == len(name) or name[mark] == CATEGORY_MARK:
                found.add(key_of(name, 0, mark), CATEGORY, float(key & ~FIELD_BITS), entry)
            elif found.count > first and found.kinds[found.count - 1] == CATEGORY:
                # Words follow their text, and only mark it as prose.
                found.kinds[found.count - 1] = PROSE
        found.sizes[i] = found.count - first
