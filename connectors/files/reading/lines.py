"""Finds the lines in a block of text."""

import numpy as np

from stream_clf.compiled import Bytes, Ints, compiled, kernel
from stream_clf.compiled.bytewise import STRIDE, bits_from, lowest_bit

NEWLINE, RETURN, SPACE = b"\n\r "


@kernel
def count_newlines(data: Bytes) -> int:
    count = at = 0
    while at + STRIDE <= len(data):
        within = np.uint8(0)  # narrow, so that a whole vector of bytes is counted at once
        for offset in range(STRIDE):
            within = np.uint8(within + (data[at + offset] == NEWLINE))
        count, at = count + int(np.int64(within)), at + STRIDE
    for position in range(at, len(data)):
        count += data[position] == NEWLINE
    return count


@compiled
def line_end(data: Bytes, at: int) -> int:
    """Where the next line feed stands, or else the end of the data."""
    while at < len(data):
        newlines = bits_from(data, at, NEWLINE)
        if newlines:
            return at + lowest_bit(newlines)
        at += STRIDE
    return len(data)


def split_lines(data: Bytes, is_last: bool, comment: int = 0) -> tuple[Ints, Ints, int]:
    """The starts and ends of the whole lines, bar blanks and comments, and the size of all."""
    starts, ends = np.empty((2, count_newlines(data) + 2), np.int64)
    count = _split_lines(data, is_last, comment or SPACE, starts, ends)
    return starts[:count], ends[:count], int(starts[count])


@kernel
def _split_lines(data: Bytes, is_last: bool, comment: int, starts: Ints, ends: Ints) -> int:
    count = at = 0
    while at < len(data):
        end = line_end(data, at)
        if end == len(data) and not is_last:
            break
        first = at
        while first < end and 0 < data[first] <= SPACE:
            first += 1
        if first < end and data[first] != comment:
            starts[count], ends[count] = at, end
            count += 1
        at = min(end + 1, len(data))
    starts[count] = at
    return count
