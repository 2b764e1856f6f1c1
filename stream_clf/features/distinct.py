"""Finds the distinct ones among many texts, so that Python reads each only once."""

import numpy as np

from ..compiled import Ints, kernel
from .keys import key_of
from .texts import Texts

_DIGITS_ALIKE = np.frombuffer(bytes.maketrans(b"123456789", b"000000000"), np.uint8)


def distinct(texts: Texts, digits_alike: bool = False) -> tuple[Ints, list[bytes]]:
    """Each text's code, and the first text with each code. Codes count up from 0."""
    codes, firsts = np.empty((2, len(texts)), np.int64)
    keyed = Texts(offsets=texts.offsets, data=_DIGITS_ALIKE[texts.data]) if digits_alike else texts
    count = _code(keyed, np.zeros((256, 2), np.int64), codes, firsts)
    if count < 0:
        table = np.zeros((4 << len(texts).bit_length(), 2), np.int64)
        count = _code(keyed, table, codes, firsts)
    spans = texts.offsets[firsts[:count]].tolist(), texts.offsets[firsts[:count] + 1].tolist()
    return codes, [texts.data[start:end].tobytes() for start, end in zip(*spans, strict=True)]


@kernel
def _code(texts: Texts, table: Ints, codes: Ints, firsts: Ints) -> int:
    """Return the number of codes, or -1 if the table of (key, code) is too small."""
    count, mask = 0, len(table) - 1
    for i in range(len(codes)):
        key = key_of(texts.data, texts.offsets[i], texts.offsets[i + 1])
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
