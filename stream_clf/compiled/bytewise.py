"""Many bytes at once: eight as a word whose lowest byte is the first, or a bit for each."""

from typing import Any, TypeAlias

import numpy as np

from .foreign import start_of
from .kernel import compiled, inlined
from .state import Bytes

Word: TypeAlias = Any

EVERY_BYTE = np.uint64(0x0101010101010101)
HIGH_BITS = np.uint64(0x8080808080808080)
LOWER_CASE_BITS = np.uint64(0x2020202020202020)

STRIDE = 64

_SMALLEST_PAGE = 4096
_FIRST_BYTES = (np.tri(17, 16, k=-1, dtype=np.uint8) * np.uint8(255)).view(np.uint64)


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


def lowest_bit(bits: Word) -> int:
    """The position of the lowest bit that is set, or 64."""
    return ((int(bits) | 1 << 64) & -(int(bits) | 1 << 64)).bit_length() - 1


def bit_count(bits: Word) -> int:
    return int(bits).bit_count()


def bits_between(low: Word, high: Word, least: int, most: int) -> int:
    """A bit for each of sixteen bytes that lies in this range."""
    values = (int(high) << 64 | int(low)).to_bytes(16, "little")
    return sum(1 << i for i, byte in enumerate(values) if least <= byte <= most)


def bits_in_stride(data: Bytes, at: int, byte: int) -> Word:
    """A bit for each of `STRIDE` bytes, which must exist, that is this byte."""
    return np.packbits(data[at : at + STRIDE] == byte, bitorder="little").view(np.uint64)[0]


@compiled
def may_read_sixteen(data: Bytes, at: int) -> bool:
    """From a byte that exists. Reading past the end is harmless within one page of memory."""
    return (start_of(data) + at) % _SMALLEST_PAGE <= _SMALLEST_PAGE - 16


@compiled
def copy_sixteen(source: Bytes, start: int, target: Bytes, at: int) -> None:
    low, high = word_at(source, start), word_at(source, start + 8)
    put_word(target, at, low)
    put_word(target, at + 8, high)


@compiled
def first_bytes(low: Word, high: Word, count: int) -> tuple[Word, Word]:
    """With zeros from `count` on, which is 16 at most."""
    return low & _FIRST_BYTES[count, 0], high & _FIRST_BYTES[count, 1]


@inlined
def two_words(data: Bytes, at: int, end: int) -> tuple[Word, Word]:
    """The sixteen bytes from `at` on, with zeros from `end` on."""
    left = end - at
    if left >= 16:
        return word_at(data, at), word_at(data, at + 8)
    if left > 0 and may_read_sixteen(data, at):
        return first_bytes(word_at(data, at), word_at(data, at + 8), left)
    return _words_by_bytes(data, at, end)


@compiled
def _words_by_bytes(data: Bytes, at: int, end: int) -> tuple[Word, Word]:
    low = high = np.uint64(0)
    while end > at:
        end -= 1
        low, high = low << 8 | np.uint64(data[end]), high << 8 | low >> 56
    return low, high


@compiled
def bits_equal(low: Word, high: Word, byte: int) -> int:
    return bits_between(low, high, byte, byte)


@compiled
def first_of(bits: int) -> int:
    """How many of sixteen bytes stand before the first whose bit is set."""
    return lowest_bit(bits | 1 << 16)


@compiled
def first_of_either(low: Word, high: Word, first: int, second: int) -> int:
    return first_of(bits_equal(low, high, first) | bits_equal(low, high, second))


@inlined
def bits_from(data: Bytes, at: int, byte: int) -> Word:
    """As `bits_in_stride`, but up to the end of the data at most."""
    if at + STRIDE <= len(data):
        return bits_in_stride(data, at, byte)
    return _bits_by_bytes(data[at:], byte)


@compiled
def _bits_by_bytes(data: Bytes, byte: int) -> Word:
    bits = np.uint64(0)
    for i in range(len(data)):
        bits |= np.uint64(data[i] == byte) << np.uint64(i)
    return bits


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
