"""The pieces of JSON's grammar below objects and arrays."""

import math

import numpy as np

from ..compiled import Bytes, compiled, inlined
from ..compiled.bytewise import Word, first_of_either, put_word, two_words, word_at
from .numbers import scan_number

QUOTE, _BACKSLASH, _SPACE, _U = b'"\\ u'

_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -(2**20))
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]

_NULL = np.uint64(int.from_bytes(b"null", "little"))
# Python's json module writes the last three.
_LITERALS = {b"true": 1.0, b"false": 0.0, b"NaN": math.nan}
_LITERALS |= {b"Infinity": math.inf, b"-Infinity": -math.inf}
_LITERAL_BYTES = np.array([list(literal.ljust(10, b"\0")) for literal in _LITERALS], np.uint8)
_LITERAL_VALUES = np.array(list(_LITERALS.values()))


@compiled
def skip_spaces(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Where the next byte that is no white space stands, and that byte (0 at the end)."""
    while at < end:
        byte = int(np.int64(data[at]))
        if byte > _SPACE or byte == 0:
            return at, byte
        at += 1
    return at, 0


@compiled
def is_null(word: Word) -> bool:
    return bool(word & np.uint64(0xFFFFFFFF) == _NULL)


@compiled
def scan_bare_value(data: Bytes, start: int, end: int) -> tuple[float, int]:
    """Read a number or a literal. Return its value and its end, which is `start` if it is none."""
    if is_null(two_words(data, start, end)[0]):
        return math.nan, start + 4
    value, stop = scan_number(data, start, end)
    if stop > start:
        return value, stop
    for i in range(len(_LITERAL_VALUES)):
        size = 0
        while start + size < end and 0 < _LITERAL_BYTES[i, size] == data[start + size]:
            size += 1
        if _LITERAL_BYTES[i, size] == 0:
            return _LITERAL_VALUES[i], start + size
    return value, start


@compiled
def plain_size(data: Bytes, start: int, end: int) -> int:
    """Of a short string without escapes whose sixteen bytes are there to read, or else 0."""
    if start + 17 > len(data):
        return 0
    size = first_of_either(word_at(data, start), word_at(data, start + 8), QUOTE, _BACKSLASH)
    return size if start + size < end and data[start + size] == QUOTE else 0


@inlined
def unescape(data: Bytes, at: int, end: int, target: Bytes, size: int) -> tuple[int, int]:
    """Append the string that opens at `at` to `target[:size]`, which needs room for it and 16 more.

    Return the position after its closing quote (-1 if it is broken) and the new size.
    """
    at += 1
    while at < end:
        low, high = two_words(data, at, end)
        put_word(target, size, low)
        put_word(target, size + 8, high)
        plain = first_of_either(low, high, QUOTE, _BACKSLASH)
        at, size = at + plain, size + plain
        if plain == 16:
            continue
        at += 1
        if data[at - 1] == QUOTE:
            return at, size
        if at + 4 < end and data[at] == _U:
            code, at = _code_point(data, at + 1, end)
            if code < 0:
                break
            size = _append_utf8(code, target, size)
        elif at == end or _ESCAPED[data[at]] == 0:
            break
        else:
            target[size] = _ESCAPED[data[at]]
            at, size = at + 1, size + 1
    return -1, size


@compiled
def _code_point(data: Bytes, at: int, end: int) -> tuple[int, int]:
    code = _four_hex_digits(data, at)
    if 0xD800 <= code < 0xDC00 and at + 10 <= end and data[at + 4] == _BACKSLASH:
        low = _four_hex_digits(data, at + 6)
        if data[at + 5] == _U and 0xDC00 <= low < 0xE000:
            return 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF), at + 10
    return code, at + 4


@compiled
def _four_hex_digits(data: Bytes, at: int) -> int:
    code = 0
    for offset in range(4):
        code = code * 16 + _HEX[data[at + offset]]
    return code


@compiled
def _append_utf8(code: int, target: Bytes, size: int) -> int:
    following = int(code >= 0x80) + int(code >= 0x800) + int(code >= 0x10000)
    target[size] = (0xFF80 >> following if following else 0) | code >> 6 * following
    for offset in range(1, following + 1):
        target[size + offset] = 0x80 | code >> 6 * (following - offset) & 0x3F
    return size + following + 1
