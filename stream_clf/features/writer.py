"""Collects the sparse entries that a reader finds."""

import numpy as np

from ..compiled import Bytes, Floats, Ints, State, array, compiled, scratch
from ..limits import MAX_FEATURES_PER_EVENT, MAX_RECORD_BYTES
from .events import Events, columns_named
from .keys import CATEGORY_MARK, WORD_MARK, hash_byte, number_key, token_key
from .roles import BY_VALUE, TEXT
from .texts import Texts, copy_bytes
from .values import end_without_zero_fraction, read_number, trimmed
from .words import is_prose, next_word

_MAX_NAME_BYTES_PER_EVENT = 8 * MAX_RECORD_BYTES
_SPACE = ord(" ")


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

    def events(self, copy: bool = True) -> Events:
        """The events kept since `start`. Without `copy`, they last until the next `start`."""
        kept = np.copy if copy else np.asarray
        entries = self.entry_count
        name_offsets = kept(self.name_offsets[: entries + 1])
        return Events(
            columns=columns_named(()),
            matrix=np.empty((self.event_count, 0)),
            starts=kept(self.starts[: self.event_count + 1]),
            keys=kept(self.keys[:entries]),
            values=kept(self.values[:entries]),
            names=Texts(offsets=name_offsets, data=kept(self.names[: name_offsets[-1]])),
        )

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
    def add_number(self, field: Bytes, field_hash: int, value: float) -> None:
        if value == value and self._add_entry(field, 0, value) >= 0:
            self.keys[np.uint64(self.entry_count - 1)] = number_key(field_hash)

    @compiled
    def add_token(self, field: Bytes, field_hash: int, mark: int, token: Bytes) -> bool:
        """Return whether the token has a space or a sign of several bytes, as prose would."""
        at, names, entry = self._add_entry(field, 1 + len(token), 1.0), self.names, self.entry_count
        if at < 0:
            return False
        names[np.uint64(at)] = mark
        token_hash, may_be_prose = hash_byte(field_hash, mark), False
        for offset in range(len(token)):
            byte = names[np.uint64(at + 1 + offset)] = token[offset]
            token_hash = hash_byte(token_hash, byte)
            may_be_prose |= bool(np.int8(byte) <= _SPACE)
        self.keys[np.uint64(entry - 1)] = token_key(field_hash, token_hash)
        return may_be_prose

    @compiled
    def _add_entry(self, field: Bytes, more_bytes: int, value: float) -> int:
        """Return where the rest of the entry's name goes, or -1 if there is no room."""
        entry = self.entry_count
        at = self.name_offsets[np.uint64(entry)]
        if entry + 1 == len(self.keys) or at + len(field) + more_bytes > len(self.names):
            self.overflowed = True
            return -1
        self.name_offsets[np.uint64(entry + 1)] = at + len(field) + more_bytes
        self.values[np.uint64(entry)] = value
        self.entry_count = entry + 1
        return copy_bytes(field, 0, len(field), self.names, at)

    @compiled
    def add_text(self, field: Bytes, field_hash: int, role: int, text: Bytes) -> float:
        """Add what this text stands for. A number is returned instead, and NaN otherwise."""
        start, end = trimmed(text, 0, len(text))
        is_number, value = read_number(text, start, end)
        if is_number:
            if role == BY_VALUE or value != value:
                return value
            end = end_without_zero_fraction(text, start, end)
        may_be_prose = self.add_token(field, field_hash, CATEGORY_MARK, text[start:end])
        if role == TEXT or (role == BY_VALUE and may_be_prose and is_prose(text, start, end)):
            while start < end:
                size, start = next_word(text, start, end, self.word)
                if size:
                    self.add_token(field, field_hash, WORD_MARK, self.word[:size])
        return np.nan
