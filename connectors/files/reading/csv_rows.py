"""Splits delimited text into rows and cells."""

import numpy as np

from stream_clf.compiled import Bytes, IntMatrix, Ints, State, compiled, inlined, kernel
from stream_clf.compiled.bytewise import Word, bit_count, bits_from, find_either, lowest_bit
from stream_clf.compiled.lanes import WIDTH
from stream_clf.features.numbers import ShortNumbers, scan_number
from stream_clf.features.values import is_plain_category, trimmed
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
    has_categories: Ints
    short_numbers: ShortNumbers
    is_last: bool
    at: int
    count: int
    records: IntMatrix
    """Rows `START`, `END` and `OUTCOME`, with a column for each record."""
    bounds: Ints
    """The current row's cell `i` lies between `bounds[i]` and `bounds[i + 1]`, without either."""
    cell: Bytes
    cell_size: int

    @compiled
    def read_row(self, data: Bytes, start: int) -> tuple[int, int]:
        """Hand a row's cells to the table. Return its outcome, and where its line feed stands."""
        count, end = self._split(data, start)
        if end < 0:
            return end, line_end(data, start)
        if end == len(data) and not self.is_last:
            return _UNFINISHED, end
        if end - start > MAX_RECORD_BYTES:
            return LONG, end
        self.bounds[count + 1] = end - (start < end and data[end - 1] == _RETURN)
        filled = count = self._join_spaces(count) + 1 if self.separator == SPACE else count + 1
        while filled and self._is_empty(data, filled - 1):
            filled -= 1
        if filled == 0 or self._is_header(data, start, end):
            return _SKIPPED, end
        if count < self.least_cells or filled > len(self.table.slots):
            # A stray quote may have swallowed good lines, which are read again.
            return count, line_end(data, start)
        self._put_cells(data, end + 16 <= len(data))
        return KEPT, end

    @compiled
    def _split(self, data: Bytes, at: int) -> tuple[int, int]:
        """Note a row's separators. Return their count, and the row's end or an outcome."""
        bounds, count = self.bounds, 0
        bounds[0] = at - 1
        while at < len(data):
            stops = bits_from(data, at, NEWLINE) | bits_from(data, at, _QUOTE)
            before_stop = (stops - np.uint64(1)) & ~stops
            count = _note_bits(bits_from(data, at, self.separator) & before_stop, at, bounds, count)
            at += lowest_bit(stops)
            if not stops:
                continue
            if data[at] == NEWLINE:
                return count, at
            end = 0
            if trimmed(data, bounds[count] + 1, at + 1)[0] == at:
                end = self._plainly_quoted(data, at)[1] or self._read_quoted(data, at)
            if end < 0:
                return count, end
            at = end or find_either(data, at, self.separator, NEWLINE)
        return count, len(data)

    @compiled
    def _join_spaces(self, count: int) -> int:
        """Of spaces in a run, let only the first be a separator. Return how many are left."""
        bounds, kept, before = self.bounds, 0, self.bounds[0]
        for bound in bounds[1 : count + 1]:
            bounds[kept + 1] = bound
            kept, before = kept + (bound > before + 1), bound
        bounds[kept + 1] = bounds[count + 1]
        return kept

    @compiled
    def _put_cells(self, data: Bytes, may_read_on: bool) -> None:
        table, bounds, done = self.table, self.bounds, 0
        in_lanes = may_read_on and len(table.in_matrix) >= WIDTH and self.style.group != _POINT
        # First, since lanes that load what was only just stored one by one must wait.
        for slot in range(len(table.in_matrix) if in_lanes else 0):
            column = table.in_matrix[slot]
            self.short_numbers.note(slot, data, bounds[column] + 1, bounds[column + 1])
        while done < len(table.in_entries):
            done = self._put_categories(data, done) if may_read_on else done
            if done < len(table.in_entries):
                self._put_cell(data, table.in_entries[done])
                done += 1
        for column in table.in_capture:
            self._put_cell(data, column)
        numbers = table.matrix[table.writer.event_count]
        # The last lanes may reach into the rows to come.
        if in_lanes and self.short_numbers.read(len(table.in_matrix), numbers):
            return
        for slot, column in enumerate(table.in_matrix):
            if not (in_lanes and numbers[slot] == numbers[slot]):
                numbers[slot], stop = scan_number(data, bounds[column] + 1, bounds[column + 1])
                if stop < bounds[column + 1] or self.style.group == _POINT:
                    self._put_cell(data, column)

    @compiled
    def _put_categories(self, data: Bytes, done: int) -> int:
        """Go on through `table.in_entries` while the cells are plain categories or empty."""
        columns, categories, count = self.table.in_entries, self.table.categories, 0
        while done < len(columns):
            column, categories.owners[count] = columns[done], done
            start = categories.starts[count] = self.bounds[column] + 1
            size = categories.sizes[count] = self.bounds[column + 1] - start
            is_category = is_plain_category(data, start, size) & self.has_categories[column]
            if not is_category | (size == 0):
                break
            done, count = done + 1, count + (size > 0)
        categories.write(data, count, self.table.writer)
        return done

    @compiled
    def _put_cell(self, data: Bytes, column: int) -> None:
        text, start, end = self._text(data, column)
        if self.style.is_numeric[column] and start < end:
            size = self.style.respell(text[start:end])
            if size >= 0:
                text, start, end = self.style.digits, 0, size
        self.table.put(column, text[start:end])

    @compiled
    def _is_empty(self, data: Bytes, column: int) -> bool:
        _, start, end = self._text(data, column)
        return start == end

    @inlined
    def _text(self, data: Bytes, column: int) -> tuple[Bytes, int, int]:
        """Where a cell stands, without its quotes and padding."""
        start, end = trimmed(data, self.bounds[column] + 1, self.bounds[column + 1])
        if start < end and data[start] == _QUOTE:
            return self._unquoted(data, start, end)
        return data, start, end

    @compiled
    def _unquoted(self, data: Bytes, start: int, end: int) -> tuple[Bytes, int, int]:
        closing, cell_end = self._plainly_quoted(data, start)
        if cell_end:
            start, end = trimmed(data, start + 1, closing)
        elif self._read_quoted(data, start) > 0:
            data = self.cell
            start, end = trimmed(data, 0, self.cell_size)
        return data, start, end

    @compiled
    def _plainly_quoted(self, data: Bytes, start: int) -> tuple[int, int]:
        """Where the closing quote stands, and the cell's end; or 0 if it takes `_read_quoted`."""
        closing = find_either(data[: start + MAX_RECORD_BYTES], start + 1, _QUOTE, _RETURN)
        end = closing + 1
        is_plain = (
            end < min(len(data), start + MAX_RECORD_BYTES)
            and data[closing] == _QUOTE
            and (data[end] == self.separator or data[end] == NEWLINE)
        )
        return closing, end if is_plain else 0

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


@compiled
def _note_bits(bits: Word, at: int, bounds: Ints, count: int) -> int:
    """Append the positions of the bits to `bounds[1:]`, and return the new count."""
    end = count + bit_count(bits)
    # Four at a time, if need be too many, since a branch on each could not be predicted.
    for i in range(count, end, 4):
        second = _without_lowest(bits)
        third = _without_lowest(second)
        fourth = _without_lowest(third)
        bounds[i + 1], bounds[i + 2] = at + lowest_bit(bits), at + lowest_bit(second)
        bounds[i + 3], bounds[i + 4] = at + lowest_bit(third), at + lowest_bit(fourth)
        bits = _without_lowest(fourth)
    return end


@compiled
def _without_lowest(bits: Word) -> Word:
    return bits & bits - np.uint64(1)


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
