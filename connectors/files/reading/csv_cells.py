"""Finds the cells of a row of delimited text, and takes off their quotes."""

import numpy as np

from stream_clf.compiled import Bytes, Ints, State, compiled, inlined
from stream_clf.compiled.bytewise import STRIDE, Word, bit_count, bits_from, find_either, lowest_bit
from stream_clf.features.values import trimmed
from stream_clf.limits import MAX_RECORD_BYTES

from .lines import NEWLINE, RETURN, SPACE

_QUOTE, _BACKSLASH = b'"\\'

# Why a row has no end.
NOT_CLOSED, LONG, UNFINISHED = -1, -2, -3
_NOT_PLAIN = -4

_NO_BITS, _FIRST_BIT, _LAST = np.uint64(0), np.uint64(1), STRIDE - 1


class Cells(State):
    separator: int
    is_last: bool
    """Whether no more data will follow."""
    bounds: Ints
    """The current row's cell `i` lies between `bounds[i]` and `bounds[i + 1]`, without either."""
    margin: int
    """The byte that some of its cells open with: a plain quote or a space. Or else 0."""
    cell: Bytes
    cell_size: int

    def reserve(self, data_size: int) -> None:
        if len(self.cell) < data_size + 8:
            self.cell = np.empty(2 * data_size + 8, np.uint8)
            self.bounds = np.empty(len(self.cell), np.int64)

    @compiled
    def find(self, data: Bytes, start: int) -> tuple[int, int]:
        """Return how many cells a row has, and where its line feed stands or why it has no end."""
        self.bounds[0] = start - 1
        count, end = self._split_in_strides(data, start)
        if end == _NOT_PLAIN:
            count, end = self._split_cell_by_cell(data, start)
        self.bounds[count + 1] = end - (start < end and data[end - 1] == RETURN)
        return 1 + (self._join_spaces(count) if self.separator == SPACE else count), end

    @compiled
    def _split_in_strides(self, data: Bytes, at: int) -> tuple[int, int]:
        """Note a row's separators, if its quotes only wrap whole cells. Return as `find` does."""
        count, inside, opened, closed, self.margin = 0, _NO_BITS, _FIRST_BIT, _NO_BITS, 0
        while at < len(data):
            newlines, quotes = bits_from(data, at, NEWLINE), bits_from(data, at, _QUOTE)
            row, separators = newlines ^ newlines - _FIRST_BIT, bits_from(data, at, self.separator)
            if quotes & row | inside | closed:
                self.margin, returns = _QUOTE, bits_from(data, at, RETURN)
                inside ^= _running_parity(quotes)
                separators &= ~inside
                closing, ends = quotes & ~inside, separators | newlines | returns & newlines >> 1
                # A doubled quote counts as one that closes and one that opens.
                after_closing = closing << 1 | closed
                loose = quotes & inside & ~(separators << 1 | opened | after_closing)
                loose |= after_closing & ~(ends | quotes) | (newlines | returns) & inside
                if loose & row:
                    break
                inside, closed = _NO_BITS - (inside >> _LAST), closing >> _LAST
            count = _note_bits(separators & row, at, self.bounds, count)
            if newlines:
                if count and not self.margin and data[self.bounds[1] + 1] == SPACE:
                    self.margin = SPACE
                return count, at + lowest_bit(newlines)
            at, opened = at + STRIDE, separators >> _LAST
        self.margin = 0
        return 0, _NOT_PLAIN

    @compiled
    def _split_cell_by_cell(self, data: Bytes, at: int) -> tuple[int, int]:
        count = 0
        while True:
            end = find_either(data, at, self.separator, NEWLINE)
            start = trimmed(data, at, end)[0]
            if start < end and data[start] == _QUOTE:
                end = self._plainly_quoted(data, start)[1] or self._read_quoted(data, start) or end
            if not 0 <= end < len(data) or data[end] == NEWLINE:
                return count, end
            count, at = count + 1, end + 1
            self.bounds[count] = end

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
    def is_empty(self, data: Bytes, column: int) -> bool:
        _, start, end = self.text(data, column)
        return start == end

    @inlined
    def bare(self, data: Bytes, column: int) -> tuple[int, int]:
        """Where a cell stands without the row's `margin`. It is sooner found than its `text`."""
        start, end = self.bounds[column] + 1, self.bounds[column + 1]
        if self.margin:
            has_margin = (data[start] == self.margin) & (start < end)
            return start + has_margin, end - (has_margin & (self.margin == _QUOTE))
        return start, end

    @inlined
    def text(self, data: Bytes, column: int) -> tuple[Bytes, int, int]:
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
        closing = find_either(data[: start + MAX_RECORD_BYTES], start + 1, _QUOTE, RETURN)
        end = closing + 1
        is_plain = (
            end < min(len(data), start + MAX_RECORD_BYTES)
            and data[closing] == _QUOTE
            and (data[end] == self.separator or data[end] == NEWLINE)
        )
        return closing, end if is_plain else 0

    @compiled
    def _read_quoted(self, data: Bytes, start: int) -> int:
        """Put its text into `cell`. Return its end, why it has none, or 0 for a loose quote."""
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
            if byte != RETURN:
                self.cell[size] = byte
                size += 1
        if limit - start == MAX_RECORD_BYTES:
            return NOT_CLOSED if spans_lines else LONG
        return NOT_CLOSED if self.is_last else UNFINISHED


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
def _running_parity(bits: Word) -> Word:
    """Set from each odd bit up to the next, as between quotes (Langdale and Lemire, 2019)."""
    for step in range(6):
        bits ^= bits << (1 << step)
    return bits


@compiled
def _without_lowest(bits: Word) -> Word:
    return bits & bits - _FIRST_BIT
