"""An even sample of a stream's events, of bounded size, whatever the batches were."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..batch import NONE, Labels
from ..compiled import Bytes, Floats, Ints
from ..features.events import Events
from ..features.keys import CATEGORY_MARK, FIELD_BITS, WORD_MARK, field_keys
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
        matrix, columns = events.matrix[rows], events.columns
        present = matrix == matrix
        sizes, fields = present.sum(axis=1), np.broadcast_to(columns.keys, matrix.shape)[present]
        kinds, values = np.full(len(fields), NUMBER, np.uint8), matrix[present]
        self._name(columns.keys, columns.names, np.flatnonzero(present.any(axis=0)))
        if not (events.starts[rows + 1] > events.starts[rows]).any():
            return sizes, fields, kinds, values
        owners, *more = self._read_entries(events.take(rows))
        owners = np.concatenate([np.repeat(np.arange(len(rows)), sizes), owners])
        order = np.argsort(owners, kind="stable")
        pairs: Any = zip((fields, kinds, values), more, strict=True)
        fields, kinds, values = (np.concatenate(pair)[order] for pair in pairs)
        return np.bincount(owners, minlength=len(rows)), fields, kinds, values

    def _read_entries(self, events: Events) -> tuple[Ints, Ints, Bytes, Floats]:
        """Each entry's event, field, kind and value. Words only mark their text as prose."""
        data, starts, ends = events.names.data, events.names.offsets[:-1], events.names.offsets[1:]
        is_token = events.keys & 1 == 1
        marks = np.append(np.flatnonzero((data == CATEGORY_MARK) | (data == WORD_MARK)), len(data))
        field_ends = np.where(is_token, np.minimum(marks[marks.searchsorted(starts)], ends), ends)
        is_word = is_token & (np.append(data, np.uint8(0))[field_ends] == WORD_MARK)
        kept = np.flatnonzero(~is_word & (events.values == events.values))
        names = Texts.gather(data, starts[kept], field_ends[kept])
        fields = field_keys(names)
        self._name(fields, names, np.unique(fields, return_index=True)[1])
        is_prose = np.append(is_word[1:], False)
        kinds = np.where(is_token, np.where(is_prose, PROSE, CATEGORY), NUMBER).astype(np.uint8)
        values = np.where(is_token, events.keys & ~FIELD_BITS, events.values)
        owners = np.repeat(np.arange(len(events)), np.diff(events.starts))
        return owners[kept], fields, kinds[kept], values[kept]

    def _name(self, keys: Ints, names: Texts, places: Ints) -> None:
        for place, key in zip(places.tolist(), keys[places].tolist(), strict=True):
            if key not in self.names:
                self.names[key] = names[place]
