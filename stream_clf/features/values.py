"""Decides what a piece of text is: missing, a number, a category or prose."""

import math

import numpy as np

from ..compiled import Bytes, compiled, inlined
from ..compiled.bytewise import bits_between, bits_equal, first_of, word_at
from .numbers import scan_number

_LONGEST_SPELLING = 9
_SPACE, _QUOTE, _POINT, _ZERO, _CAPITAL_A, _CAPITAL_E, _E, _Z, _LAST_ASCII = b' ".0AEez\x7f'


def _packed(spelling: str) -> int:
    return sum(ord(letter) << 7 * place for place, letter in enumerate(reversed(spelling)))


# "NA" and "none" are left out: they are a country and a common category.
MISSING_SPELLINGS = ("?", "n/a", "#n/a", "nan", "null", "\\n", "<na>")
_SPELLINGS = dict.fromkeys(MISSING_SPELLINGS, math.nan)
_SPELLINGS |= {"true": 1.0, "false": 0.0}
_SPELLINGS |= dict.fromkeys(("inf", "+inf", "infinity", "+infinity"), math.inf)
_SPELLINGS |= dict.fromkeys(("-inf", "-infinity"), -math.inf)
_PACKED_SPELLINGS = np.array([_packed(spelling) for spelling in _SPELLINGS])
_SPELLED_VALUES = np.array(list(_SPELLINGS.values()))

_NUMBER, _SPELLING = 1, 2
_MAY_START, _MAY_END = np.zeros((2, 256), np.uint8)
_MAY_START[list(b"+-.0123456789")] = _MAY_END[list(b".0123456789")] = _NUMBER
for _spelling in _SPELLINGS:
    _MAY_START[[ord(_spelling[0]), ord(_spelling[0].upper())]] |= _SPELLING
    _MAY_END[[ord(_spelling[-1]), ord(_spelling[-1].upper())]] |= _SPELLING


@compiled
def trimmed(data: Bytes, start: int, end: int) -> tuple[int, int]:
    while start < end and data[start] <= _SPACE:
        start += 1
    while start < end and data[end - 1] <= _SPACE:
        end -= 1
    return start, end


@inlined
def is_plain_category(data: Bytes, start: int, size: int) -> bool:
    """Whether this is short, ASCII, one word, and at a glance no number. Most categories are.

    Sixteen bytes from `start` on must be there to read. It takes no branch.
    """
    low, high = word_at(data, start), word_at(data, start + 8)
    exponents = bits_equal(low, high, _E) | bits_equal(low, high, _CAPITAL_E)
    has_letter = first_of(bits_between(low, high, _CAPITAL_A, _Z) & ~exponents) < size
    kinds = _MAY_START[data[start]] & _MAY_END[data[start + (size - 1 & 15)]]
    is_word = (size > 0) & (size <= first_of(~bits_between(low, high, _QUOTE + 1, _LAST_ASCII)))
    return bool(is_word & (kinds <= _NUMBER * has_letter))


@compiled
def read_number(data: Bytes, start: int, end: int) -> tuple[bool, float]:
    """Whether trimmed text is a number, a boolean or a missing value (NaN), and its value."""
    if start == end:
        return True, math.nan
    kinds = _MAY_START[data[start]] & _MAY_END[data[end - 1]]
    if kinds & _NUMBER:
        value, stop = scan_number(data, start, end)
        if stop == end:
            return True, value
    if kinds & _SPELLING and end - start <= _LONGEST_SPELLING:
        packed = 0
        for position in range(start, end):
            packed = packed << 7 | lower_case(min(int(np.int64(data[position])), 127))
        for i in range(len(_PACKED_SPELLINGS)):
            if packed == _PACKED_SPELLINGS[i]:
                return True, _SPELLED_VALUES[i]
    return False, math.nan


@compiled
def lower_case(byte: int) -> int:
    return byte | 32 if 65 <= byte <= 90 else byte


@compiled
def end_without_zero_fraction(data: Bytes, start: int, end: int) -> int:
    """Where a number ends once a trailing `.0` is cut, so that 5 and 5.0 are one category."""
    at = end
    while at > start and data[at - 1] == _ZERO:
        at -= 1
    return at - 1 if at - 1 > start and data[at - 1] == _POINT else end
