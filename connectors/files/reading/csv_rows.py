"""Splits delimited text into rows and cells."""

import numpy as np

from stream_clf.compiled import Bytes, IntMatrix, Ints, State, compiled, kernel
from stream_clf.features.numbers import scan_number
from stream_clf.features.texts import copy_bytes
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
        at, column, cell_count, is_blank = start, 0, 0, True
        reads_points = self.style.group != _POINT
        while True:
            slot = slots[np.uint64(column)] if column < len(slots) else -1
            if slot >= 0 and reads_points:
                value, stop = scan_number(data, at, size)
                if at < stop < size and data[np.uint64(stop)] == separator:
                    numbers[np.uint64(slot)] = value
                    at, column, is_blank = stop + 1, column + 1, False
                    continue
                end = stop + (stop < size and data[np.uint64(stop)] == _RETURN)
                if at < stop and end < size and data[np.uint64(end)] == NEWLINE:
                    numbers[np.uint64(slot)] = value
                    at, column, cell_count, is_blank = end, column + 1, column + 1, False
                    break
            at = self._read_cell(data, at)
            if at < 0:
                return at, line_end(data, start)
            if self.cell_size:
                is_blank, cell_count = False, column + 1
            if column < len(slots):
                if self.style.is_numeric[column]:
                    self.cell_size = self.style.respell(self.cell, self.cell_size)
                table.defer(column, self.cell, 0, self.cell_size)
            column += 1
            if at == size or data[np.uint64(at)] == NEWLINE:
                break
            at += 1
        if at == size and not self.is_last:
            return _UNFINISHED, at
        if at - start > MAX_RECORD_BYTES:
            return LONG, at
        if is_blank or self._is_header(data, start, at):
            return _SKIPPED, at
        if column < self.least_cells or cell_count > len(slots):
            # A stray quote may have swallowed good lines, which are read again.
            return column, line_end(data, start)
        return KEPT, at

    @compiled
    def _read_cell(self, data: Bytes, at: int) -> int:
        """Put a cell's text into `cell`, and return where it ends, or else an outcome."""
        separator, size = self.separator, len(data)
        while at < size and data[np.uint64(at)] == SPACE and separator != SPACE:
            at += 1
        if at < size and data[np.uint64(at)] == _QUOTE:
            end = self._read_quoted(data, at)
            if end != 0:
                return end
        end = stop = at
        while end < size:
            byte = data[np.uint64(end)]
            if byte == separator or byte == NEWLINE:  # noqa: SIM109
                break
            end += 1
            stop = end if byte > SPACE else stop
        self.cell_size = copy_bytes(data, at, stop, self.cell, 0)
        return end

    @compiled
    def _read_quoted(self, data: Bytes, start: int) -> int:
        """Like `_read_cell`, but return 0 if the quote is only a part of the text."""
        at, size, limit = start + 1, 0, min(len(data), start + MAX_RECORD_BYTES)
        spans_lines = False
        while at < limit:
            byte = data[np.uint64(at)]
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
                self.cell[np.uint64(size)] = byte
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
        return start + same == end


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
