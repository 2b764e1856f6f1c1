"""Finds the separator and the header in the start of a CSV file."""

import csv
import functools
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from ...fields import folded

_SEPARATORS = ",\t;|"
_ROWS_SEARCHED = 200
_STATED_SEPARATOR = re.compile(r'"?sep=(.)"?\s*$', re.IGNORECASE)


class Row(NamedTuple):
    cells: list[str]
    first_line: int
    next_line: int


class Header(NamedTuple):
    separator: str
    row: Row
    body: list[list[str]]
    """The first rows below it."""
    is_named: bool
    """Whether it holds a field that the user named."""
    has_title: bool


def find_header(lines: list[bytes], named: Collection[str]) -> Header | None:
    """The likeliest header, which is None if all lines are blank."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    stated = _STATED_SEPARATOR.match(_text_of(lines[0])) if lines else None
    wanted, whole = {folded(name) for name in named if not name.isdigit()}, b"".join(lines)
    # Separators that never occur all read the file as one column, so the tab stands for them.
    present = (s for s in _SEPARATORS + " " if s == "\t" or s.encode() in whole)
    headers: list[Header] = []
    for separator in stated[1] if stated else present:
        is_last_resort = separator == " " or separator.encode() not in whole
        if not (is_last_resort and any(h.is_named and h.row.cells[1:] for h in headers)):
            headers += filter(None, [_header(lines, separator, wanted)])
    return max(headers, key=_merit, default=None)


def _text_of(line: bytes) -> str:
    return line.decode(errors="backslashreplace").replace("\r", "") + "\n"


def _merit(header: Header) -> tuple[float, ...]:
    width = len(header.row.cells)
    fitting = sum(_fits(cells, width) for cells in header.body)
    share = round(fitting / len(header.body), 1) if header.body else 1
    is_split = width > 1 and header.separator != " "
    is_even = width > 1 and share > 0.5
    is_words = not any(cell.lstrip("-")[:1].isdigit() for cell in header.row.cells)
    # Where both split evenly, the commas are within numbers.
    return header.is_named, is_split, is_even, is_words, share, header.separator != ",", width


def _fits(cells: list[str], width: int) -> bool:
    return len(cells) >= width and not any(cells[width:])


def _header(lines: list[bytes], separator: str, wanted: set[str]) -> Header | None:
    rows = _rows(lines, separator)
    if not rows:
        return None
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    filled = [len(row.cells) - row.cells.count("") for row in rows]
    most_filled = max(n for n, row in zip(filled, rows, strict=True) if len(row.cells) == width)
    # A title has few cells, even when a spreadsheet pads it with separators.
    full = [i for i, n in enumerate(filled) if n > most_filled / 2 or n == most_filled - 1 > 1]

    @functools.cache
    def is_named(i: int) -> bool:
        return bool(wanted) and not wanted.isdisjoint(map(folded, rows[i].cells))

    first = next(filter(is_named, [*full, *range(len(rows))]), None)
    first = full[0] if first is None else first
    body = [row.cells for row in rows[first + 1 :]]
    return Header(separator, rows[first], body, is_named(first), first > 0)


def _rows(lines: list[bytes], separator: str) -> list[Row]:
    reader = csv.reader(map(_text_of, lines), delimiter=separator, skipinitialspace=True)
    rows, line = [], 0
    for cells in reader:
        cells = list(map(str.strip, cells))
        if any(cells):
            rows.append(Row(cells, line, reader.line_num))
        if len(rows) == _ROWS_SEARCHED:
            break
        line = reader.line_num
    return rows
