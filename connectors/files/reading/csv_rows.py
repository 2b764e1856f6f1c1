"""Reads rows of delimited text into a table."""

from stream_clf.compiled import Bytes, IntMatrix, Ints, State, compiled, kernel
from stream_clf.compiled.lanes import WIDTH
from stream_clf.features.numbers import ShortNumbers, scan_number
from stream_clf.features.values import is_plain_category
from stream_clf.limits import MAX_RECORD_BYTES

from .csv_cells import LONG, UNFINISHED, Cells
from .csv_numbers import NumberStyle
from .lines import RETURN, line_end
from .table import Table

_POINT = ord(".")

# What became of a row, besides what `Cells` says. A count of cells, if wrong, is given as it is.
KEPT, WIDE, _SKIPPED = 0, -4, -5
START, END, OUTCOME = range(3)


class CsvRows(State):
    table: Table
    cells: Cells
    least_cells: int
    header: Bytes
    """The header's line, which is skipped where files were joined."""
    style: NumberStyle
    has_categories: Ints
    short_numbers: ShortNumbers
    at: int
    count: int
    records: IntMatrix
    """Rows `START`, `END` and `OUTCOME`, with a column for each record."""

    def choose_point(self) -> None:
        """For a block. A comma is only a decimal one in the columns that began with numbers."""
        are_numeric = self.style.is_numeric[self.table.in_matrix].all()
        self.short_numbers.point = self.style.decimal if are_numeric else _POINT

    @compiled
    def read_row(self, data: Bytes, start: int) -> tuple[int, int]:
        """Hand a row's cells to the table. Return its outcome, and where its line feed stands."""
        count, end = self.cells.find(data, start)
        if end < 0:
            return end, line_end(data, start)
        if end == len(data) and not self.cells.is_last:
            return UNFINISHED, end
        if end - start > MAX_RECORD_BYTES:
            return LONG, end
        filled = count
        while filled and self.cells.is_empty(data, filled - 1):
            filled -= 1
        if filled == 0 or self._is_header(data, start, end):
            return _SKIPPED, end
        if count < self.least_cells or filled > len(self.table.slots):
            # A stray quote may have swallowed good lines, which are read again.
            return count, line_end(data, start)
        self._put_cells(data, end + 16 <= len(data))
        return KEPT, end

    @compiled
    def _put_cells(self, data: Bytes, may_read_on: bool) -> None:
        table, done = self.table, 0
        in_lanes = may_read_on and len(table.in_matrix) >= WIDTH
        in_lanes &= self.short_numbers.point != self.style.group
        # First, since lanes that load what was only just stored one by one must wait.
        for slot in range(len(table.in_matrix) if in_lanes else 0):
            start, end = self.cells.bare(data, table.in_matrix[slot])
            self.short_numbers.note(slot, data, start, end)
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
                start, end = self.cells.bare(data, column)
                numbers[slot], stop = scan_number(data, start, end)
                if stop < end or self.style.group == _POINT:
                    self._put_cell(data, column)

    @compiled
    def _put_categories(self, data: Bytes, done: int) -> int:
        """Go on through `table.in_entries` while the cells are plain categories or empty."""
        columns, categories, count = self.table.in_entries, self.table.categories, 0
        while done < len(columns):
            column, categories.owners[count] = columns[done], done
            start, end = self.cells.bare(data, column)
            size = end - start
            categories.starts[count], categories.sizes[count] = start, size
            is_category = is_plain_category(data, start, size) & self.has_categories[column]
            if not is_category | (size == 0):
                break
            done, count = done + 1, count + (size > 0)
        categories.write(data, count, self.table.writer)
        return done

    @compiled
    def _put_cell(self, data: Bytes, column: int) -> None:
        text, start, end = self.cells.text(data, column)
        if self.style.is_numeric[column] and start < end:
            size = self.style.respell(text[start:end])
            if size >= 0:
                text, start, end = self.style.digits, 0, size
        self.table.put(column, text[start:end])

    @compiled
    def _is_header(self, data: Bytes, start: int, end: int) -> bool:
        start += 3 * (data[start] == 0xEF)  # a byte-order mark
        end -= data[end - 1] == RETURN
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
        if end == len(data) and not rows.cells.is_last:
            outcome = UNFINISHED
        if outcome == KEPT and not table.keep_row():
            outcome = UNFINISHED
        if outcome != KEPT and table.drop_row():
            outcome = WIDE
        if outcome == UNFINISHED:
            break
        if outcome != _SKIPPED:
            record = rows.count
            rows.records[START, record], rows.records[END, record] = rows.at, end
            rows.records[OUTCOME, record] = outcome
            rows.count += 1
        rows.at = min(end + 1, len(data))
    return table.writer.overflowed
