"""Splits delimited text into rows and cells."""

import math

from stream_clf.compiled import Bytes, IntMatrix, State, compiled, kernel
from stream_clf.compiled.bytewise import find_either, first_flagged, flag_first, word_at
from stream_clf.features.numbers import scan_number
from stream_clf.features.values import flag_first_unusual, trimmed
from stream_clf.limits import MAX_RECORD_BYTES

from .csv_numbers import NumberStyle
from .lines import NEWLINE, SPACE, line_end
from .table import Table

_QUOTE, _BACKSLASH, _RETURN, _POINT = b'"\\\r.'

# What became of a row. A count of cells, if wrong, is given as it is.
KEPT, NOT_CLOSED, LONG, WIDE = 0, -1, -2, -3
_SKIPPED, _UNFINISHED = -4, -5
START, END, OUTCOME = range(3)


class CsvRows(State):
    table: Table
    separator: int
    least_cells: int
    header: Bytes
    """The header's line, which is skipped where files were joined."""
    style: NumberStyle
    is_last: bool
    at: int
    count: int
    records: IntMatrix
    """Rows `START`, `END` and `OUTCOME`, with a column for each record."""
    cell: Bytes
    cell_size: int

    @compiled
    def read_row(self, data: Bytes, start: int) -> tuple[int, int]:
        """Hand a row's cells to the table. Return its outcome, and where its line feed stands."""
        table, separator, size = self.table, self.separator, len(data)
        slots, numbers = table.slots, table.matrix[table.writer.event_count]
        at, column, cell_count = start, 0, 0
        while True:
            if self.style.group != _POINT:
                at, column, filled = table.read_short_numbers(data, at, separator, column)
                cell_count = max(cell_count, filled)
            if column < len(slots) and slots[column] < 0:
                at, passed = self._read_short_texts(data, at, column)
                if passed > column:
                    cell_count = column = passed
            while separator == SPACE and at < size and data[at] == SPACE:
                at += 1
            end = find_either(data, at, separator, NEWLINE)
            is_row_end = end == size or data[end] == NEWLINE
            stop = end - (is_row_end and at < end and data[end - 1] == _RETURN)
            slot = slots[column] if column < len(slots) else -1
            value, scanned = math.nan, -1
            if slot >= 0 and self.style.group != _POINT:
                value, scanned = scan_number(data, at, stop)
            if scanned == stop:
                numbers[slot] = value
                has_text = at < stop
            else:
                end, has_text = self._read_cell(data, at, stop, end, column)
                if end < 0:
                    return end, line_end(data, start)
                is_row_end = end == size or data[end] == NEWLINE
            at, column = end + (not is_row_end), column + 1
            cell_count = column if has_text else cell_count
            if is_row_end:
                break
        if at == size and not self.is_last:
            return _UNFINISHED, at
        if at - start > MAX_RECORD_BYTES:
            return LONG, at
        if cell_count == 0 or self._is_header(data, start, at):
            return _SKIPPED, at
        if column < self.least_cells or cell_count > len(slots):
            # A stray quote may have swallowed good lines, which are read again.
            return column, line_end(data, start)
        return KEPT, at

    @compiled
    def _read_short_texts(self, data: Bytes, at: int, column: int) -> tuple[int, int]:
        """Pass the cells that hold one short, unquoted word. Return the next and its column."""
        table, separator = self.table, self.separator
        while column < len(table.slots) and at + 17 <= len(data) and table.slots[column] < 0:
            low, high = word_at(data, at), word_at(data, at + 8)
            size = first_flagged(flag_first(low, separator), flag_first(high, separator))
            plain = first_flagged(flag_first_unusual(low), flag_first_unusual(high))
            is_word = 0 < size <= min(plain, 15) and data[at] != _QUOTE
            if not is_word or self.style.is_numeric[column]:
                break
            table.defer(column, data, at, at + size)
            at, column = at + size + 1, column + 1
        return at, column

    @compiled
    def _read_cell(
        self, data: Bytes, at: int, stop: int, end: int, column: int
    ) -> tuple[int, bool]:
        """Defer the cell that, if unquoted, ends at `end`. Return its real end or an outcome."""
        at, stop = trimmed(data, at, stop)
        text = data
        if at < stop and data[at] == _QUOTE:
            closed = self._read_quoted(data, at)
            if closed < 0:
                return closed, False
            if closed > 0:
                text, end = self.cell, closed
                at, stop = trimmed(text, 0, self.cell_size)
        has_text = at < stop
        if column < len(self.table.slots):
            if self.style.is_numeric[column] and has_text:
                size = self.style.respell(text[at:stop])
                if size >= 0:
                    text, at, stop = self.style.digits, 0, size
            self.table.defer(column, text, at, stop)
        return end, has_text

    @compiled
    def _read_quoted(self, data: Bytes, start: int) -> int:
        """Put its text into `cell`. Return its end, an outcome, or 0 if the quote is mere text."""
        at, size, limit = start + 1, 0, min(len(data), start + MAX_RECORD_BYTES)
        spans_lines = False
        while at < limit:
            byte = data[at]
            at += 1
            if byte == _QUOTE:
                end = at
                while end < len(data) and data[end] != self.separator and data[end] <= SPACE:
                    if data[end] == NEWLINE:
                        break
                    end += 1
                if end == len(data) or data[end] == self.separator or data[end] == NEWLINE:
                    self.cell_size = size
                    return end
                if data[at] == _QUOTE:
                    at += 1
                elif data[at - 2] == _BACKSLASH:
                    size -= 1
                else:
                    return NOT_CLOSED if spans_lines else 0
            spans_lines |= byte == NEWLINE
            if byte != _RETURN:
                self.cell[size] = byte
                size += 1
        if limit - start == MAX_RECORD_BYTES:
            return NOT_CLOSED if spans_lines else LONG
        return NOT_CLOSED if self.is_last else _UNFINISHED

    @compiled
    def _is_header(self, data: Bytes, start: int, end: int) -> bool:
        start += 3 * (data[start] == 0xEF)  # a byte-order mark
        end -= data[end - 1] == _RETURN
        if end - start != len(self.header):
            return False
        same = 0
        while start + same < end and data[start + same] == self.header[same]:
            same += 1
        return same == len(self.header)


@kernel
def read_rows(rows: CsvRows, data: Bytes) -> bool:
    """Go on from `rows.at`. Return whether the table's writer must grow first."""
    table = rows.table
    while rows.at < len(data):
        outcome, end = rows.read_row(data, rows.at)
        if end == len(data) and not rows.is_last:
            outcome = _UNFINISHED
        if outcome == KEPT and not table.keep_row():
            outcome = _UNFINISHED
        if outcome != KEPT and table.drop_row():
            outcome = WIDE
        if outcome == _UNFINISHED:
            break
        if outcome != _SKIPPED:
            record = rows.count
            rows.records[START, record], rows.records[END, record] = rows.at, end
            rows.records[OUTCOME, record] = outcome
            rows.count += 1
        rows.at = min(end + 1, len(data))
    return table.writer.overflowed
