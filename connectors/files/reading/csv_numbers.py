"""Numbers as spreadsheets show them: 1,5 or 1,234.50 or $12 or 15%; and NA among numbers."""

import itertools
import re
from collections.abc import Collection, Iterable
from typing import Self

import numpy as np

from stream_clf.compiled import Bytes, Ints, State, compiled
from stream_clf.features.values import MISSING_SPELLINGS, lower_case

_COMMA, _POINT, _MINUS, _PLUS, _ZERO, _PERCENT, _OPEN, _CLOSE, _SPACE, _E = b",.-+0%() e"

# These are categories in a column of words, and missing values in a column of numbers.
_GAPS: tuple[str, ...] = (
    "na",
    "none",
    "nil",
    "n.a.",
    "#na",
    "-",
    "--",
    "\N{EN DASH}",
    "\N{EM DASH}",
    ".",
    "missing",
)
_GAPS += ("#div/0!", "#value!", "#ref!", "#num!", "#null!", "(null)", "undefined", "unknown")
_NO_VALUES = {"", *_GAPS, *MISSING_SPELLINGS}
_NO_VALUES_AS_WRITTEN = {case(text) for text in _NO_VALUES for case in (str, str.upper, str.title)}
# Each sign, and the one byte that it is read as.
_MEANINGS = dict.fromkeys("$€£¥₹", "$") | dict.fromkeys(" '\u2019\xa0\u202f", " ") | {"\u2212": "-"}
_SIGNS = {sign.encode(): meaning for sign, meaning in _MEANINGS.items()}
# As Excel on Windows saves them.
_SIGNS |= {sign.encode("cp1252"): _MEANINGS[sign] for sign in "€£¥\u2019\xa0"}
_LEAST_SHARE_OF_NUMBERS = 0.8
_LONGEST_NUMBER = 40


def _table(spellings: Iterable[bytes]) -> Bytes:
    return np.array([list(spelling.ljust(10, b"\0")) for spelling in spellings], np.uint8)


_GAP_BYTES = _table(gap.encode() for gap in _GAPS)
_SIGN_BYTES, _SIGN_MEANINGS = _table(_SIGNS), _table(map(str.encode, _SIGNS.values()))[:, 0].copy()
_CURRENCY = ord("$")


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{group} ]\d\d\d?)*[{group} ]\d\d\d)"
    return re.compile(rf"[-+($ ]*(?=[.,]?\d){whole}([{decimal}]\d*)?([eE][+-]?\d+)?[$%) ]*-?")


_WITH_POINT, _WITH_COMMA = _pattern(".", ","), _pattern(",", ".")
_PLAIN = re.compile(r"(?:-?+[0-9]++(?:\.[0-9]++)?+(?:\0|\Z))*+")
_PLAIN_OR_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d\d\d")
_SAMPLED_SIGNS = {sign.decode(errors="backslashreplace"): byte for sign, byte in _SIGNS.items()}
_SAMPLED_SIGN = re.compile("|".join(map(re.escape, _SAMPLED_SIGNS)))


def _with_plain_signs(cell: str) -> str:
    return _SAMPLED_SIGN.sub(lambda sign: _SAMPLED_SIGNS[sign[0]], cell)


def _has_decimal_point(plain: str) -> bool:
    return "." in plain and not _PLAIN_OR_GROUPED.fullmatch(plain)


class NumberStyle(State):
    """How a file writes its numbers, and which of its columns hold numbers."""

    decimal: int
    group: int
    is_numeric: Ints
    digits: Bytes

    @classmethod
    def of(
        cls, rows: list[list[str]], width: int, separator: str, literal: Collection[int]
    ) -> tuple[Self, str | None]:
        """The style of a file's first rows, and a note on it. Units stay in `literal` columns."""
        columns = itertools.islice(itertools.zip_longest([""] * width, *rows, fillvalue=""), width)
        is_numeric, plain, points, commas, unclear = [], [], 0, 0, None
        for position, column in enumerate(columns):
            values = set(column) - _NO_VALUES_AS_WRITTEN
            if _PLAIN.fullmatch("\0".join(values)):
                is_numeric.append(bool(values) or not any(column))
                plain.append(values)
                continue
            cells = [cell for cell in values if cell.lower() not in _NO_VALUES]
            joined = "".join(cells)
            cells = [_with_plain_signs(cell) for cell in cells if len(cell) < _LONGEST_NUMBER]
            by_point, by_comma = (
                set(filter(p.fullmatch, cells)) for p in (_WITH_POINT, _WITH_COMMA)
            )
            has_units = position in literal and re.search("[^-+.,\\d\\s]", joined)
            count = len(by_point | by_comma)
            is_numeric.append(count > _LEAST_SHARE_OF_NUMBERS * len(cells) and not has_units)
            if is_numeric[-1]:
                points, commas = (
                    points + len(by_point - by_comma),
                    commas + len(by_comma - by_point),
                )
                unclear = unclear or min((c for c in by_point & by_comma if "," in c), default=None)
        # Counting the plain columns' points is only worth it if it can change the verdict.
        for values in plain:
            if points <= commas:
                points += sum(map(_has_decimal_point, values))
        decimal, group, note = _POINT, _COMMA, None
        if commas > points:
            decimal, group, note = _COMMA, _POINT, "numbers have decimal commas"
        elif not points:
            decimal, group = (_COMMA, _SPACE) if separator == ";" else (decimal, group)
            meaning = "a decimal comma" if separator == ";" else "a thousands separator"
            note = unclear and f"the comma in numbers such as {unclear} is read as {meaning}"
        flags, digits = np.array(is_numeric, np.int64), np.empty(64, np.uint8)
        return cls(decimal=decimal, group=group, is_numeric=flags, digits=digits), note

    @compiled
    def respell(self, cell: Bytes) -> int:
        """Put a number plainly into `digits`, and a gap as nothing. Return the size, or -1."""
        size = len(cell)
        if not 0 <= cell[size - 1] - _ZERO <= 9:
            if _match(_GAP_BYTES, cell, 0, size)[1] == size:
                return 0
        elif size == 1 + (cell[0] == _MINUS):  # as most labels are
            return -1
        written = self._write_digits(cell, size) if size < _LONGEST_NUMBER else 0
        return written if written else -1

    @compiled
    def _write_digits(self, cell: Bytes, size: int) -> int:
        """Return the size of the plain number, or 0 if the cell holds none."""
        at = written = run = groups = 0
        in_fraction = has_digits = is_over = False
        if cell[size - 1] == _MINUS and 0 <= cell[0] - _ZERO <= 9:  # as accounts write it
            self.digits[0], written, size = _MINUS, 1, size - 1
        while at < size:
            byte, width = int(np.int64(cell[at])), 1
            if not 0 <= byte - _ZERO <= 9 and byte != _POINT and byte != _COMMA:
                sign, width = _match(_SIGN_BYTES, cell, at, size)
                byte, width = (_SIGN_MEANINGS[sign], width) if width else (byte, 1)
            at += width
            before_digit = at < size and 0 <= cell[at] - _ZERO <= 9
            if 0 <= byte - _ZERO <= 9 and not is_over:
                has_digits, run = True, run + 1
            elif (byte == self.group or byte == _SPACE) and run and before_digit:
                if in_fraction or run > 3 or (written == run and self.digits[0] == _ZERO):
                    return 0
                run, groups = 0, groups + 1
                continue
            elif groups and run != 3:
                return 0
            elif byte == self.decimal and not in_fraction and not is_over:
                byte, in_fraction, groups = _POINT, True, 0
            elif byte | 32 == _E and has_digits and not is_over:
                byte, in_fraction, has_digits, groups = _E, True, False, 0
            elif not has_digits and (byte == _MINUS or byte == _PLUS or byte == _OPEN):  # noqa: SIM109
                byte = _PLUS if byte == _PLUS else _MINUS
            elif byte == _CURRENCY or byte == _SPACE or byte == _CLOSE or byte == _PERCENT:  # noqa: SIM109
                is_over = has_digits
                if byte == _PERCENT and at == size:
                    self.digits[written], self.digits[written + 1] = _E, _MINUS
                    self.digits[written + 2], written = _ZERO + 2, written + 3
                continue
            else:
                return 0
            self.digits[written] = byte
            written += 1
        return written if has_digits and not (groups and run != 3) else 0


@compiled
def _match(spellings: Bytes, cell: Bytes, at: int, end: int) -> tuple[int, int]:
    """The longest of the spellings that stands at `at` in any letter case, and its size."""
    best = best_size = 0
    for i in range(len(spellings)):
        size = 0
        while at + size < end and 0 < spellings[i, size] == lower_case(cell[at + size]):
            size += 1
        if spellings[i, size] == 0 and size > best_size:
            best, best_size = i, size
    return best, best_size
