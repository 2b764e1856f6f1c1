"""Finds the distinct ones among many texts, so that Python reads each only once."""

import numpy as np

from ..compiled import Ints, kernel
from .keys import EMPTY_HASH, hash_byte, number_key
from .texts import Texts

_ZERO = ord("0")


def distinct(texts: Texts, digits_alike: bool = False) -> tuple[Ints, list[bytes]]:
    """Each text's code, and the first text with each code. Codes count up from 0."""
    codes, firsts = np.empty((2, len(texts)), np.int64)
    count = _code(texts, digits_alike, np.zeros((256, 2), np.int64), codes, firsts)
    if count < 0:
        table = np.zeros((4 << len(texts).bit_length(), 2), np.int64)
        count = _code(texts, digits_alike, table, codes, firsts)
    spans = texts.offsets[firsts[:count]].tolist(), texts.offsets[firsts[:count] + 1].tolist()
    return codes, [texts.data[start:end].tobytes() for start, end in zip(*spans, strict=True)]


@kernel
def _code(texts: Texts, digits_alike: bool, table: Ints, codes: Ints, firsts: Ints) -> int:
    """Return the number of codes, or -1 if the table of (key, code) is too small."""
    count, mask = 0, len(table) - 1
    for i in range(len(codes)):
        running = EMPTY_HASH
        for at in range(texts.offsets[i], texts.offsets[i + 1]):
            byte = int(np.int64(texts.data[np.uint64(at)]))
            running = hash_byte(running, _ZERO if digits_alike and 0 <= byte - _ZERO <= 9 else byte)
        key = number_key(running)
        slot = key >> 2 & mask
        while table[slot, 0] != key and table[slot, 0] != 0:
            slot = (slot + 1) & mask
        if table[slot, 0] == 0:
            if 2 * count > mask:
                return -1
            table[slot, 0], table[slot, 1], firsts[count] = key, count, i
            count += 1
        codes[i] = table[slot, 1]
    return count
