"""Eight bytes at once, as one unsigned word whose lowest byte is the first."""

from typing import Any, TypeAlias

import numpy as np

from .foreign import start_of
from .kernel import compiled, inlined
from .state import Bytes

Word: TypeAlias = Any

EVERY_BYTE = np.uint64(0x0101010101010101)
HIGH_BITS = np.uint64(0x8080808080808080)
LOWER_CASE_BITS = np.uint64(0x2020202020202020)

_SMALLEST_PAGE = 4096
_FIRST_BYTES = (np.tri(16, k=-1, dtype=np.uint8) * np.uint8(255)).view(np.uint64)


def word_at(data: Bytes, at: int) -> Word:
    """The bytes `data[at:at + 8]`, which must exist."""
    return np.uint64(int.from_bytes(data[at : at + 8].tobytes(), "little"))


def put_word(data: Bytes, at: int, word: Word) -> None:
    data[at : at + 8] = list(int(word).to_bytes(8, "little"))


def prefetch(values: Any, at: int) -> None:
    """Have the processor start loading `values[at]`, which need not exist."""


def folded_product(first: Word, second: Word) -> Word:
    """The upper half of the 128-bit product, exclusive-or the lower half."""
    upper, lower = divmod(int(first) * int(second), 2**64)
    return np.uint64(upper ^ lower)


def zero_bytes_before(word: Word) -> int:
    """How many of the first bytes are zero, up to 8."""
    return 8 - len(int(word).to_bytes(8, "little").lstrip(b"\0"))


@inlined
def two_words(data: Bytes, at: int, end: int) -> tuple[Word, Word]:
    """The sixteen bytes from `at` on, with zeros from `end` on."""
    left = end - at
    if left >= 16:
        return word_at(data, at), word_at(data, at + 8)
    # Reading past the end is harmless within one page of memory.
    if left > 0 and (start_of(data) + at) % _SMALLEST_PAGE <= _SMALLEST_PAGE - 16:
        low, high = word_at(data, at), word_at(data, at + 8)
        return low & _FIRST_BYTES[left, 0], high & _FIRST_BYTES[left, 1]
    return _words_by_bytes(data, at, end)


@compiled
def _words_by_bytes(data: Bytes, at: int, end: int) -> tuple[Word, Word]:
    low = high = np.uint64(0)
    while end > at:
        end -= 1
        low, high = low << 8 | np.uint64(data[end]), high << 8 | low >> 56
    return low, high


@compiled
def flag_first(word: Word, byte: int) -> Word:
    """A word whose first byte that is not zero stands where `byte` first does."""
    return flag_first_below(word ^ EVERY_BYTE * np.uint64(byte), 1)


@compiled
def flag_first_below(word: Word, byte: int) -> Word:
    return (word - EVERY_BYTE * np.uint64(byte)) & ~word & HIGH_BITS


@compiled
def flag_between(word: Word, least: int, most: int) -> Word:
    """Flag each byte in this range. That is only right up to the first that is no ASCII."""
    above = word + EVERY_BYTE * np.uint64(0x7F - most)
    return word + EVERY_BYTE * np.uint64(0x80 - least) & ~above & HIGH_BITS


@compiled
def first_flagged(low: Word, high: Word) -> int:
    """How many of sixteen bytes stand before the first that is not zero."""
    size = zero_bytes_before(low)
    return size + (zero_bytes_before(high) & -(size >> 3))


@compiled
def first_of_either(low: Word, high: Word, first: int, second: int) -> int:
    return first_flagged(
        flag_first(low, first) | flag_first(low, second),
        flag_first(high, first) | flag_first(high, second),
    )


@inlined
def find_either(data: Bytes, at: int, first: int, second: int) -> int:
    """Where one of two bytes next stands, or else the end of the data."""
    while at < len(data):
        low, high = two_words(data, at, len(data))
        size = first_of_either(low, high, first, second)
        if size < 16:
            return at + size
        at += 16
    return len(data)
