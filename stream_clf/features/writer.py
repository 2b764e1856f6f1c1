"""Collects the sparse entries that a reader finds."""

from typing import Any

import numpy as np

from ..compiled import Bytes, Floats, Ints, State, array, compiled, inlined, scratch
from ..compiled.bytewise import copy_sixteen, may_read_sixteen
from ..limits import MAX_FEATURES_PER_EVENT, MAX_RECORD_BYTES
from .events import Events, columns_named
from .keys import CATEGORY_MARK, WORD_MARK, hash_of, short_token_key, token_key
from .roles import BY_VALUE, TEXT
from .texts import Texts, append_bytes, copy_bytes
from .time_spelling import LONGEST_TIME, respell_time
from .values import end_without_zero_fraction, is_plain_category, read_number, trimmed
from .words import is_prose, next_word

_MAX_NAME_BYTES_PER_EVENT = 8 * MAX_RECORD_BYTES
_FEWEST_HANDED_OVER = 2**14


class EventWriter(State):
    """A reader adds an event's entries, then keeps or discards them.

    An entry that does not fit sets `overflowed`. The reader then discards the event and returns,
    and Python calls `grow` and has it read that event again.
    """

    event_count: int
    entry_count: int
    overflowed: bool
    starts: Ints = array("event bounds")
    keys: Ints = array("entries")
    values: Floats = array("entries")
    name_offsets: Ints = array("entries")
    names: Bytes = array("name bytes")
    word: Bytes = scratch(48)
    time: Bytes = scratch(LONGEST_TIME + 8)

    def __init__(self) -> None:
        super().__init__()
        self.resize("entries", 256)
        self.resize("name bytes", 4096)

    def start(self, most_events: int) -> None:
        self.event_count = self.entry_count = 0
        if len(self.starts) <= most_events:
            self.resize("event bounds", most_events + 1)

    def grow(self) -> None:
        self.resize("entries", 2 * len(self.keys))
        self.resize("name bytes", 2 * len(self.names))
        self.overflowed = False

    def events(self) -> Events:
        """The events kept since `start`."""
        entries, name_bytes = self.entry_count, self.name_offsets[self.entry_count]
        return Events(
            columns=columns_named(()),
            matrix=np.empty((self.event_count, 0)),
            starts=self._handed_over("starts", self.event_count + 1),
            keys=self._handed_over("keys", entries),
            values=self._handed_over("values", entries),
            names=Texts(
                offsets=self._handed_over("name_offsets", entries + 1),
                data=self._handed_over("names", name_bytes),
            ),
        )

    def _handed_over(self, field: str, size: int) -> Any:
        """The start of an array, for keeps. A large, well filled one is replaced, not copied."""
        values = getattr(self, field)
        if size < max(len(values) // 4, _FEWEST_HANDED_OVER):
            return values[:size].copy()
        setattr(self, field, fresh := np.empty_like(values))
        fresh[0] = 0
        return values[:size]

    @compiled
    def keep_event(self) -> None:
        self.event_count += 1
        self.starts[self.event_count] = self.entry_count

    @compiled
    def discard_event(self) -> None:
        self.entry_count = self.starts[self.event_count]

    @compiled
    def is_whole(self) -> bool:
        return not self.overflowed and not self.event_is_too_large()

    @compiled
    def give_up(self) -> int:
        """Discard the event. Return 1 if it is too large, in which case growing is no cure."""
        is_too_large = self.event_is_too_large()
        self.overflowed &= not is_too_large
        self.discard_event()
        return int(is_too_large)

    @compiled
    def event_is_too_large(self) -> bool:
        first = self.starts[self.event_count]
        name_bytes = self.name_offsets[self.entry_count] - self.name_offsets[first]
        too_many = self.entry_count - first > MAX_FEATURES_PER_EVENT
        return bool(too_many or name_bytes > _MAX_NAME_BYTES_PER_EVENT)

    @compiled
    def has_room(self, more_entries: int, names_end: int) -> bool:
        if self.entry_count + more_entries >= len(self.keys) or names_end + 16 > len(self.names):
            self.overflowed = True
            return False
        return True

    @compiled
    def add_number(self, field: Bytes, field_key: int, value: float) -> None:
        if value == value:
            self._add_entry(field, 0, field_key, value)

    @compiled
    def _add_token(self, field: Bytes, field_key: int, mark: int, token: Bytes) -> None:
        key = token_key(field_key, hash_of(field_key + mark, token, 0, len(token)))
        at = self._add_entry(field, 1 + len(token), key, 1.0)
        if at >= 0:
            self.names[at] = mark
            append_bytes(token, 0, len(token), self.names, at + 1)

    @inlined
    def _add_entry(self, field: Bytes, more_bytes: int, key: int, value: float) -> int:
        """Return where the rest of the entry's name goes, or -1 if there is no room."""
        entry = self.entry_count
        at = self.name_offsets[entry]
        end = at + len(field) + more_bytes
        if not self.has_room(1, end):
            return -1
        self.keys[entry], self.values[entry], self.name_offsets[entry + 1] = key, value, end
        self.entry_count = entry + 1
        if 0 < len(field) <= 16 and may_read_sixteen(field, 0):
            copy_sixteen(field, 0, self.names, at)
        else:
            copy_bytes(field, 0, len(field), self.names, at)
        return int(at + len(field))

    @inlined
    def add_short_token(
        self, field: Bytes, field_key: int, mark: int, data: Bytes, start: int, size: int
    ) -> None:
        """Add a token of up to sixteen bytes, all sixteen of which must be there to read."""
        key = short_token_key(field_key, mark, data, start, size)
        at, names = self._add_entry(field, 1 + size, key, 1.0), self.names
        if at >= 0:
            names[at] = mark
            copy_sixteen(data, start, names, at + 1)

    @inlined
    def add_text(self, field: Bytes, field_key: int, role: int, text: Bytes) -> float:
        """Add what this text stands for. A number is returned instead, and NaN otherwise."""
        is_readable = len(text) > 0 and may_read_sixteen(text, 0)
        if role != TEXT and is_readable and is_plain_category(text, 0, len(text)):
            self.add_short_token(field, field_key, CATEGORY_MARK, text, 0, len(text))
            return np.nan
        return self._add_any_text(field, field_key, role, text)

    @compiled
    def _add_any_text(self, field: Bytes, field_key: int, role: int, text: Bytes) -> float:
        start, end = trimmed(text, 0, len(text))
        is_number, value = read_number(text, start, end)
        if is_number:
            if role == BY_VALUE or value != value:
                return value
            end = end_without_zero_fraction(text, start, end)
        size = respell_time(text[start:end], self.time)
        category = self.time[:size] if size else text[start:end]
        self._add_token(field, field_key, CATEGORY_MARK, category)
        if role == TEXT or (role == BY_VALUE and is_prose(text, start, end)):
            while start < end:
                size, start = next_word(text, start, end, self.word)
                if 0 < size <= 16:
                    self.add_short_token(field, field_key, WORD_MARK, self.word, 0, size)
                elif size:
                    self._add_token(field, field_key, WORD_MARK, self.word[:size])
        return np.nan
