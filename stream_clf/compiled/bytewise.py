"""Eight bytes at once, as one unsigned word whose lowest byte is the first."""

from typing import Any, TypeAlias

import numpy as np

from .kernel import compiled
from .state import Bytes

Word: TypeAlias = Any

EVERY_BYTE = np.uint64(0x0101010101010101)
HIGH_BITS = np.uint64(0x8080808080808080)


def word_at(data: Bytes, at: int) -> Word:
    """The bytes `data[at:at + 8]`, which must exist."""
    return np.uint64(int.from_bytes(data[at : at + 8].tobytes(), "little"))


def put_word(data: Bytes, at: int, word: Word) -> None:
    data[at : at + 8] = list(int(word).to_bytes(8, "little"))


def prefetch(values: Any, at: int) -> None:
    """Have the processor start loading `values[at]`, which need not exist."""


def zero_bytes_before(word: Word) -> int:
    """How many of the first bytes are zero, up to 8."""
    return 8 - len(int(word).to_bytes(8, "little").lstrip(b"\0"))


@compiled
def flag_first(word: Word, byte: int) -> Word:
    """A word whose first byte that is not zero stands where `byte` first does."""
    difference = word ^ EVERY_BYTE * np.uint64(byte)
    return (difference - EVERY_BYTE) & ~difference & HIGH_BITS


@compiled
def find_either(data: Bytes, at: int, first: int, second: int) -> int:
    """Where one of two bytes next stands, or else the end of the data."""
    while at + 16 <= len(data):
        low, high = word_at(data, at), word_at(data, at + 8)
        size = zero_bytes_before(flag_first(low, first) | flag_first(low, second))
        more = zero_bytes_before(flag_first(high, first) | flag_first(high, second))
        size += more & -(size >> 3)
        at += size
        if size < 16:
            return at
    while at < len(data) and data[np.uint64(at)] != first and data[np.uint64(at)] != second:
        at += 1
    return at
