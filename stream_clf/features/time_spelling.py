"""Gives a time one spelling as a category, since each library writes ISO 8601 in its own way."""

from ..compiled import Bytes, compiled
from .texts import copy_bytes

LONGEST_TIME = 40

_DASH, _PLUS, _COLON, _POINT, _SPACE, _T, _Z, _ZERO, _NINE = b"-+:. TZ09"
_DATE_SIZE, _CLOCK_SIZE, _MOST_DECIMALS = 10, 8, 6


@compiled
def respell_time(text: Bytes, spelled: Bytes) -> int:
    """Write `2024-03-31T09:30:00.25+02:00`, or such a time of day, and return its size.

    Midnight without a zone is only its date. Return 0 for any other text.
    """
    if not _CLOCK_SIZE <= len(text) <= LONGEST_TIME or not _ZERO <= text[0] <= _NINE:
        return 0
    has_date = len(text) > _DATE_SIZE + _CLOCK_SIZE and text[4] == _DASH and text[7] == _DASH
    clock = _DATE_SIZE + 1 if has_date and (text[10] == _SPACE) | (text[10] == _T) else 0
    if text[clock + 2] != _COLON or text[clock + 5] != _COLON:
        return 0
    # A short text with a letter may be taken for a plain category, and never get here.
    for byte in text[: 0 if clock else len(text)]:
        if byte > _COLON:
            return 0
    at = size = clock + _CLOCK_SIZE
    if at < len(text) and text[at] == _POINT:
        at += 1
        while at < len(text) and _ZERO <= text[at] <= _NINE:
            at += 1
            if text[at - 1] != _ZERO and at <= clock + _CLOCK_SIZE + 1 + _MOST_DECIMALS:
                size = at
    copy_bytes(text, 0, size, spelled, 0)
    if clock:
        spelled[_DATE_SIZE] = _T
    if at < len(text):
        return _append_zone(text[at:], spelled, size)
    for byte in text[clock:size]:
        if not clock or (byte != _ZERO) & (byte != _COLON):
            return size
    return _DATE_SIZE


@compiled
def _append_zone(zone: Bytes, spelled: Bytes, at: int) -> int:
    """Of `Z`, `+02`, `+0200` or `+02:00`. Return the end, or 0 if it is none of them."""
    size, is_signed = len(zone), (zone[0] == _PLUS) | (zone[0] == _DASH)
    if not (size == 3 or 5 <= size <= 6 if is_signed else size == 1 and zone[0] == _Z):
        return 0
    for i in range(1, size):
        if not (zone[i] == _COLON if (size, i) == (6, 3) else _ZERO <= zone[i] <= _NINE):
            return 0
    spelled[at], spelled[at + 3] = zone[0] if is_signed else _PLUS, _COLON
    for i in range(2):
        spelled[at + 1 + i] = zone[1 + i] if size > 1 else _ZERO
        spelled[at + 4 + i] = zone[size - 2 + i] if size > 3 else _ZERO
    return at + 6
