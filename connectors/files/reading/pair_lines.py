"""Reads lines of a label and pairs of name and value into events."""

import numpy as np

from stream_clf.compiled import Bytes, IntMatrix, Ints, State, compiled, inlined, kernel
from stream_clf.compiled.bytewise import (
    bits_between,
    bits_equal,
    find_either,
    first_of,
    put_word,
    two_words,
)
from stream_clf.features.keys import key_of
from stream_clf.features.numbers import scan_number
from stream_clf.features.roles import BY_VALUE, DROP
from stream_clf.features.special_fields import SpecialFields
from stream_clf.features.writer import EventWriter
from stream_clf.limits import LONG_NAME, MAX_NAME_BYTES, MAX_RECORD_BYTES, TOO_LONG, TOO_WIDE

from .lines import SPACE

_BAR, _COLON, _HASH, _APOSTROPHE, _DOT, _EQUALS = b"|:#'.="
_WIDE, _LONG, _LONG_NAME, _NO_BAR, _BAD_LABEL, _BAD_PAIR = range(1, 7)
CAUSES = {
    _WIDE: TOO_WIDE,
    _LONG: TOO_LONG,
    _LONG_NAME: LONG_NAME,
    _NO_BAR: "no | before the features",
    _BAD_LABEL: "expected a class, an importance and a tag before the first |; costs are not read",
    _BAD_PAIR: "expected name:number",
}


class PairLines(State):
    writer: EventWriter
    has_namespaces: bool
    reads_words: bool
    """Whether a name without a value is a category, which costs a model less than a number."""
    special: SpecialFields
    spans: IntMatrix
    name: Bytes
    seen: Ints
    """A hash table of the line's entries, each plus `line_mark`, which spares clearing it."""
    line_mark: int

    @compiled
    def read_line(self, data: Bytes, start: int, end: int) -> int:
        self.line_mark += 1 << 24
        at = self._read_label(data, start, end)
        if at < 0:
            return -at
        prefix, prefix_role, scale = 0, BY_VALUE, 1.0
        while at < end:
            byte = data[at]
            if byte <= SPACE:
                at += 1
                continue
            if byte == _HASH and not self.has_namespaces:
                break
            is_namespace = byte == _BAR and self.has_namespaces
            if is_namespace:
                at, prefix, prefix_role = at + 1, 0, BY_VALUE
            at, size = self._read_name(data, at, end, prefix)
            if size > MAX_NAME_BYTES:
                return _LONG_NAME
            value, first, is_number = 1.0, at, True
            if at < end and data[at] == _COLON:
                first = at + 1
                value, stop = scan_number(data, first, end)
                at = _word_end(data, stop, end)
                is_number = first < stop == at
            if at == first and not (self.has_namespaces and is_number):
                return _BAD_PAIR
            role = self._role(size, prefix_role)
            if is_namespace:
                if not is_number:
                    return _BAD_PAIR
                scale, prefix_role = value, role
                if size:
                    self.name[size], prefix = _DOT, size + 1
            elif role != DROP:
                field, text = size, data[first:at]
                is_word = at == first and is_number and scale == 1 and self.reads_words
                if is_word:
                    field, text = _split_word(data[at - size + prefix : at], prefix)
                    role = self._role(field, role)
                if role != DROP and (is_word or not is_number or (role != BY_VALUE and at > first)):
                    entries, field_key = self.writer.entry_count, key_of(self.name, 0, field)
                    read = self.writer.add_text(self.name[:field], field_key, role, text)
                    if self.writer.entry_count == entries:
                        value = value if is_word else read
                    elif is_number or self.has_namespaces:
                        continue
                    else:
                        return _BAD_PAIR
                if role != DROP:
                    self._add(size, key_of(self.name, 0, size), value * scale)
        return 0

    @inlined
    def _role(self, size: int, inherited: int) -> int:
        """Of `name[:size]`, which is only hashed if some field is special."""
        if not len(self.special.keys):
            return inherited
        return self.special.find(self.name[:size], key_of(self.name, 0, size), inherited)[0]

    @compiled
    def _read_name(self, data: Bytes, at: int, end: int, size: int) -> tuple[int, int]:
        """Append it to `name[:size]`. Return where it ends in each."""
        taken, bar = 16, _BAR if self.has_namespaces else _COLON
        while taken == 16 and size <= MAX_NAME_BYTES:
            low, high = two_words(data, at, end)
            put_word(self.name, size, low)
            put_word(self.name, size + 8, high)
            marks = bits_equal(low, high, _COLON) | bits_equal(low, high, bar)
            taken = first_of(marks | bits_between(low, high, 0, SPACE))
            at, size = at + taken, size + taken
        return at, size

    @compiled
    def _add(self, size: int, key: int, value: float) -> None:
        """The values of a feature that a line repeats add up."""
        writer, mask = self.writer, len(self.seen) - 1
        first, slot = writer.starts[writer.event_count], key >> 2 & mask
        while self.seen[slot] >= self.line_mark:
            entry = first + self.seen[slot] - self.line_mark
            if writer.keys[entry] == key:
                writer.values[entry] += value
                return
            slot = (slot + 1) & mask
        entry = writer.entry_count
        writer.add_number(self.name[:size], key, value)
        if writer.entry_count > entry:
            self.seen[slot] = self.line_mark + entry - first

    @compiled
    def _read_label(self, data: Bytes, at: int, end: int) -> int:
        """Capture what stands before the features. Return where they start, or minus a problem."""
        event, words = self.writer.event_count, 0
        for row in range(len(self.spans)):
            self.spans[row, event] = 0
        while True:
            while at < end and data[at] <= SPACE:
                at += 1
            stop = _word_end(data, at, end)
            if stop == at:
                return -_NO_BAR if self.has_namespaces and at == end else at
            is_tag = data[at] == _APOSTROPHE or (stop < end and data[stop] == _BAR)
            part = 2 if is_tag and self.has_namespaces else words if words < 2 else 3
            for position in range(at, stop if part != 2 else at):
                if data[position] == _COLON:
                    return -_BAD_LABEL if self.has_namespaces else at
            if part == 1 and np.isnan(scan_number(data, at, stop)[0]):
                part = 2
            if part < 3:  # a third number is the base prediction, of no use here
                self.spans[2 * part, event] = at + (data[at] == _APOSTROPHE)
                self.spans[2 * part + 1, event] = stop
            if not self.has_namespaces:
                return stop
            at, words = stop, words + 1


@inlined
def _split_word(word: Bytes, prefix: int) -> tuple[int, Bytes]:
    """A bare word as a category of its namespace, or of the field before its = sign.

    Return the size of that field's name, and the category.
    """
    sign = find_either(word, 1, _EQUALS, _EQUALS)
    if sign < len(word) - 1:
        return prefix + sign, word[sign + 1 :]
    return max(prefix - 1, 0), word


@compiled
def _word_end(data: Bytes, at: int, end: int) -> int:
    while at < end and data[at] > SPACE and data[at] != _BAR:
        at += 1
    return at


@kernel
def read_pair_lines(
    lines: PairLines, data: Bytes, starts: Ints, ends: Ints, first: int, problems: Ints
) -> int:
    writer = lines.writer
    for record in range(first, len(starts)):
        start, end = starts[record], ends[record]
        problem = _LONG if end - start > MAX_RECORD_BYTES else lines.read_line(data, start, end)
        if problem or not writer.is_whole():
            problems[record] = max(writer.give_up(), problem)
            if writer.overflowed:
                return record
        else:
            writer.keep_event()
    return len(starts)
