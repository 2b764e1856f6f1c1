"""Splits the rows of an ARFF file into values."""

import numpy as np

from stream_clf.compiled import Bytes, Ints, State, compiled, kernel
from stream_clf.compiled.bytewise import bits_equal, first_of, word_at
from stream_clf.features.numbers import scan_number, short_number
from stream_clf.features.texts import Texts
from stream_clf.limits import MAX_RECORD_BYTES, TOO_LONG, TOO_WIDE

from .lines import SPACE
from .table import Table

_COMMA, _PERCENT, _OPEN, _CLOSE, _SINGLE_QUOTE, _QUOTE, _BACKSLASH, _TAB = b",%{}'\"\\\t"
_UNESCAPED = np.arange(256, dtype=np.uint8)
_UNESCAPED[list(b"nrt")] = list(b"\n\r\t")
_WIDE, _LONG, _FEW, _MANY, _NOT_CLOSED, _BAD_INDEX, _REPEATED = range(1, 8)
CAUSES = {
    _WIDE: TOO_WIDE,
    _LONG: TOO_LONG,
    _FEW: "fewer values than attributes",
    _MANY: "more values than attributes",
    _NOT_CLOSED: "a quote or a brace is never closed",
    _BAD_INDEX: "a sparse value lacks the index of an attribute",
    _REPEATED: "a sparse row has two values for one attribute",
}


class ArffRows(State):
    table: Table
    omitted: Texts
    filled: Ints
    """The columns that get their `omitted` value."""
    last_seen: Ints
    row_number: int
    cell: Bytes
    cell_size: int

    @compiled
    def read_row(self, line: Bytes) -> int:
        self.row_number += 1
        at, column, count = _skip(line, 0), 0, len(self.last_seen)
        is_sparse = at < len(line) and line[at] == _OPEN
        at = _skip(line, at + is_sparse)
        while (
            at < len(line) and line[at] != _PERCENT and line[at] != (_CLOSE if is_sparse else _OPEN)
        ):
            if is_sparse:
                index, stop = scan_number(line, at, len(line))
                if not 0 <= index < count or index != int(index) or _skip(line, stop) == stop:
                    return _BAD_INDEX
                at, column = _skip(line, stop), int(index)
                if self.last_seen[column] == self.row_number:
                    return _REPEATED
            if column == count:
                return _MANY
            at = self._read_cell(line, at, is_sparse)
            if at < 0:
                return _NOT_CLOSED
            self._put(column, self.cell[: self.cell_size])
            column += 1
            if not is_sparse:
                at, column = self._read_short_numbers(line, at, column)
        if not is_sparse:
            return _FEW if column < count else self._read_weight(line, at)
        if at == len(line) or line[at] != _CLOSE:
            return _NOT_CLOSED
        omitted = self.omitted
        for column in self.filled:
            if self.last_seen[column] != self.row_number:
                self._put(
                    column, omitted.data[omitted.offsets[column] : omitted.offsets[column + 1]]
                )
        return self._read_weight(line, _skip_comma(line, at + 1))

    @compiled
    def _put(self, column: int, text: Bytes) -> None:
        self.last_seen[column] = self.row_number
        self.table.put(column, text)

    @compiled
    def _read_short_numbers(self, line: Bytes, at: int, column: int) -> tuple[int, int]:
        """Pass the values that are the commonest kind of number. Return the next and its column."""
        slots, numbers = self.table.slots, self.table.matrix[self.table.writer.event_count]
        while column < len(slots) and at + 16 <= len(line) and slots[column] >= 0:
            # With the end found first, the processor starts on the next value during this one.
            end = at + first_of(bits_equal(word_at(line, at), word_at(line, at + 8), _COMMA))
            is_number, value = short_number(line, at, end)
            if not is_number:
                break
            numbers[slots[column]] = value
            at, column = end + 1, column + 1
        return _skip(line, at), column

    @compiled
    def _read_weight(self, line: Bytes, at: int) -> int:
        column, has_more = len(self.last_seen), at < len(line) and line[at] != _PERCENT
        if column == len(self.table.slots):
            return _MANY if has_more else 0
        self.cell_size = 0
        if has_more and (line[at] != _OPEN or self._read_cell(line, at + 1, True) < 0):
            return _MANY
        self.table.put(column, self.cell[: self.cell_size])
        return 0

    @compiled
    def _read_cell(self, line: Bytes, at: int, in_braces: bool) -> int:
        """Put a value into `cell`. Return where the next one starts, or -1."""
        quote = line[at] if at < len(line) else 0
        is_quoted = (quote == _QUOTE) | (quote == _SINGLE_QUOTE)
        at += is_quoted
        size = 0
        while at < len(line):
            byte = line[at]
            if not is_quoted:
                starts_comment = byte == _PERCENT and line[at - 1] <= SPACE
                if byte == _COMMA or starts_comment or byte == (_CLOSE if in_braces else _TAB):
                    break
            elif byte == quote:
                break
            elif byte == _BACKSLASH and at + 1 < len(line):
                at += 1
                byte = _UNESCAPED[line[at]]
            self.cell[size] = byte
            at, size = at + 1, size + 1
        self.cell_size = size
        return -1 if is_quoted and at == len(line) else _skip_comma(line, at + is_quoted)


@compiled
def _skip(line: Bytes, at: int) -> int:
    while at < len(line) and line[at] <= SPACE:
        at += 1
    return at


@compiled
def _skip_comma(line: Bytes, at: int) -> int:
    at = _skip(line, at)
    return _skip(line, at + 1) if at < len(line) and line[at] == _COMMA else at


@kernel
def read_arff_rows(
    rows: ArffRows, data: Bytes, starts: Ints, ends: Ints, first: int, problems: Ints
) -> int:
    for record in range(first, len(starts)):
        line = data[starts[record] : ends[record]]
        problem = _LONG if len(line) > MAX_RECORD_BYTES else rows.read_row(line)
        if problem or not rows.table.keep_row():
            problems[record] = max(rows.table.drop_row(), problem)
            if rows.table.writer.overflowed:
                return record
    return len(starts)
