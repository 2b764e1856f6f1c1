"""Flattens JSON objects into events. Mappings, frames, files and topics all come through here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..compiled import Bytes, IntMatrix, Ints, State, compiled, inlined, kernel, scratch
from ..limits import (
    LONG_NAME,
    MAX_NAME_BYTES,
    MAX_NESTING,
    MAX_RECORD_BYTES,
    TOO_DEEP,
    TOO_LONG,
    TOO_WIDE,
)
from .events import Events
from .json_text import QUOTE, plain_size, scan_bare_value, skip_spaces, unescape
from .keys import CATEGORY_MARK, key_of
from .roles import BY_VALUE, DROP, TEXT, Roles
from .special_fields import SpecialFields
from .texts import Texts, captured_texts, copy_bytes, write_decimal
from .values import is_plain_category
from .writer import EventWriter

_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST, _COMMA, _COLON, _DOT = b"{}[],:."

_BROKEN, _NOT_AN_OBJECT, _TOO_LONG, _TOO_DEEP, _LONG_NAME, _TOO_WIDE = range(1, 7)
PROBLEMS = {
    _BROKEN: "not valid JSON",
    _NOT_AN_OBJECT: "not a JSON object",
    _TOO_LONG: TOO_LONG,
    _TOO_DEEP: TOO_DEEP,
    _LONG_NAME: LONG_NAME,
    _TOO_WIDE: TOO_WIDE,
}


class JsonRecords(NamedTuple):
    events: Events
    captured: dict[str, Texts]
    """By field, each event's text: a string's contents, or any other value's JSON."""
    problems: Ints
    """For each record, 0 if it gave an event, or else a key of `PROBLEMS`."""


class JsonReader(State):
    """Nested names are joined by dots. In a list, a number or an object is named by position."""

    writer: EventWriter
    special: SpecialFields
    # The first `capture_count` special fields are no features; their text is handed back.
    capture_count: int
    captured: Bytes
    captured_size: int
    captured_before_record: int
    captured_spans: IntMatrix
    name: Bytes = scratch("record bytes")
    text: Bytes = scratch("record bytes")
    # One place for each open object or list.
    name_sizes: Ints = scratch(MAX_NESTING + 1)
    name_keys: Ints = scratch(MAX_NESTING + 1)
    roles: Ints = scratch(MAX_NESTING + 1)
    member_counts: Ints = scratch(MAX_NESTING + 1)
    closers: Ints = scratch(MAX_NESTING + 1)
    captures: Ints = scratch(MAX_NESTING + 1)
    openings: Ints = scratch(MAX_NESTING + 1)

    def __init__(self, roles: Roles, capture: Sequence[str] = ()) -> None:
        special = dict.fromkeys(capture, DROP)
        self.capture = list(special)
        special |= {f: role for f, role in roles.by_field().items() if f not in special}
        super().__init__(
            writer=EventWriter(),
            special=SpecialFields(special, exact=len(self.capture)),
            capture_count=len(self.capture),
        )

    def read(self, data: Bytes, starts: Ints, ends: Ints) -> JsonRecords:
        """Read the records `data[starts[i]:ends[i]]`."""
        count, sizes = len(starts), ends - starts
        self.writer.start(count)
        self.reserve(int(sizes.max(initial=0)))
        self.captured = np.empty(sizes.sum() if self.capture else 0, np.uint8)
        self.captured_size = 0
        self.captured_spans = np.empty((2 * self.capture_count, count), np.int64)
        problems = np.zeros(count, np.int64)
        done = 0
        while (done := _read_records(self, data, starts, ends, done, problems)) < count:
            self.writer.grow()
        spans = self.captured_spans[:, : self.writer.event_count]
        captured = captured_texts(self.capture, self.captured, spans)
        return JsonRecords(self.writer.events(), captured, problems)

    def reserve(self, record_bytes: int) -> None:
        needed = min(record_bytes, MAX_RECORD_BYTES) + 2 * MAX_NAME_BYTES
        if len(self.name) < needed:
            self.resize("record bytes", 2 * needed)

    @compiled
    def read_record(self, data: Bytes, start: int, end: int) -> int:
        """Write one record as an event and return 0, or return its problem, or -1 to `grow`."""
        self.captured_before_record = self.captured_size
        self._clear_record()
        problem = _TOO_LONG if end - start > MAX_RECORD_BYTES else self._read(data, start, end)
        if self.writer.event_is_too_large():
            problem = _TOO_WIDE
        elif self.writer.overflowed:
            problem = -1
        if problem:
            self.writer.overflowed = False
            self._clear_record()
        else:
            self.writer.keep_event()
        return problem

    @inlined
    def _clear_record(self) -> None:
        self.writer.discard_event()
        self.captured_size = self.captured_before_record
        for row in range(2 * self.capture_count):
            self.captured_spans[row, self.writer.event_count] = 0

    @compiled
    def _read(self, data: Bytes, start: int, end: int) -> int:
        return self._flatten(data, start, end)

    @compiled
    def _flatten(self, data: Bytes, at: int, end: int) -> int:
        at, byte = skip_spaces(data, at, end)
        if byte != _OPEN_OBJECT:
            return _NOT_AN_OBJECT
        depth = 0
        self.name_sizes[0], self.roles[0] = 0, BY_VALUE
        self.member_counts[0], self.closers[0], self.captures[0] = 0, _CLOSE_OBJECT, -1
        at += 1
        while depth >= 0:
            at, byte = skip_spaces(data, at, end)
            if byte == self.closers[depth]:
                at += 1
                self._capture(self.captures[depth], data[self.openings[depth] : at])
                depth -= 1
                continue
            if self.member_counts[depth]:
                if byte != _COMMA:
                    return _BROKEN
                at, byte = skip_spaces(data, at + 1, end)
            at, size = self._read_name(depth, data, at, end)
            if at < 0:
                return _BROKEN
            if size > MAX_NAME_BYTES:
                return _LONG_NAME
            key = key_of(self.name, 0, size)
            role, place = self.special.find(self.name[:size], key, self.roles[depth])
            capture = place if place < self.capture_count else -1
            at, byte = skip_spaces(data, at, end)
            if byte == _OPEN_OBJECT or byte == _OPEN_LIST:  # noqa: SIM109
                depth += 1
                if depth >= MAX_NESTING:
                    return _TOO_DEEP
                self.name_sizes[depth], self.name_keys[depth] = size, key
                self.roles[depth], self.captures[depth], self.openings[depth] = role, capture, at
                self.member_counts[depth] = 0
                self.closers[depth] = _CLOSE_OBJECT if byte == _OPEN_OBJECT else _CLOSE_LIST
                at += 1
                continue
            is_listed = self.closers[depth] == _CLOSE_LIST
            field = (self.name_sizes[depth], self.name_keys[depth]) if is_listed else (size, key)
            at = self._read_value(data, at, end, self.name[:size], key, field, role, capture)
            if at < 0:
                return _BROKEN
        return 0 if skip_spaces(data, at, end)[0] == end else _BROKEN

    @inlined
    def _read_value(
        self,
        data: Bytes,
        at: int,
        end: int,
        name: Bytes,
        key: int,
        field: tuple[int, int],
        role: int,
        capture: int,
    ) -> int:
        """Take a value that is no object or list. Return its end, or -1 if it is broken.

        A text belongs to `field`, which is given as a size of the name's start, and its key.
        """
        is_string = at < end and data[at] == QUOTE
        if is_string and role != DROP and role != TEXT:
            size = plain_size(data, at + 1, end)
            if size and is_plain_category(data, at + 1, size):
                name = name[: field[0]]
                self.writer.add_short_token(name, field[1], CATEGORY_MARK, data, at + 1, size)
                return at + size + 2
        if is_string:
            stop, text_size = unescape(data, at, end, self.text, 0)
            text, value = self.text[:text_size], np.nan
        else:
            value, stop = scan_bare_value(data, at, end)
            text = data[at:stop] if value == value else data[at:at]
        if stop <= at:
            return -1
        if role == DROP:
            self._capture(capture, text)
            return stop
        if is_string or role != BY_VALUE:
            value = self.writer.add_text(name[: field[0]], field[1], role, text)
        self.writer.add_number(name, key, value)
        return stop

    @compiled
    def _read_name(self, depth: int, data: Bytes, at: int, end: int) -> tuple[int, int]:
        """Extend `name` by the next member's key or position; return where its value is, or -1."""
        size, position = self.name_sizes[depth], self.member_counts[depth]
        self.member_counts[depth] += 1
        if depth:
            self.name[size] = _DOT
            size += 1
        if self.closers[depth] == _CLOSE_LIST:
            return at, write_decimal(position, self.name, size)
        if at == end or data[at] != QUOTE:
            return -1, size
        at, size = unescape(data, at, end, self.name, size)
        if at < 0:
            return -1, size
        at, byte = skip_spaces(data, at, end)
        return at + 1 if byte == _COLON else -1, size

    @compiled
    def _capture(self, capture: int, text: Bytes) -> None:
        # Only a captured field inside another can fail to fit.
        if capture >= 0 and self.captured_size + len(text) <= len(self.captured):
            event = self.writer.event_count
            self.captured_spans[2 * capture, event] = self.captured_size
            self.captured_size = copy_bytes(text, 0, len(text), self.captured, self.captured_size)
            self.captured_spans[2 * capture + 1, event] = self.captured_size


@kernel
def _read_records(
    reader: JsonReader, data: Bytes, starts: Ints, ends: Ints, first: int, problems: Ints
) -> int:
    for record in range(first, len(starts)):
        problem = reader.read_record(data, starts[record], ends[record])
        if problem < 0:
            return record
        problems[record] = problem
    return len(starts)
