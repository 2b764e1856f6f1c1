"""Finds the distinct ones among many texts or keys, so that Python reads each only once."""

import numpy as np

from ..compiled import Ints, kernel
from .keys import field_keys
from .texts import Texts

_ROOM_FOR_FEW = 4096
_DIGITS_ALIKE = np.frombuffer(bytes.maketrans(b"123456789", b"000000000"), np.uint8)


def distinct(texts: Texts, digits_alike: bool = False) -> tuple[Ints, list[bytes]]:
    """Each text's code, and the first text with each code. Codes count up from 0."""
    keyed = Texts(offsets=texts.offsets, data=_DIGITS_ALIKE[texts.data]) if digits_alike else texts
    codes, firsts = distinct_keys(field_keys(keyed))
    spans = texts.offsets[firsts].tolist(), texts.offsets[firsts + 1].tolist()
    return codes, [texts.data[start:end].tobytes() for start, end in zip(*spans, strict=True)]


def distinct_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Each key's code, and where each code first stands."""
    codes, firsts = np.empty((2, len(keys)), np.int64)
    count = _code(keys, np.zeros(_ROOM_FOR_FEW, np.int64), codes, firsts)
    if count < 0:
        count = _code(keys, np.zeros(2 << len(keys).bit_length(), np.int64), codes, firsts)
    return codes, firsts[:count]


@kernel
def _code(keys: Ints, table: Ints, codes: Ints, firsts: Ints) -> int:
    """Return the number of codes, or -1 if the table of codes plus one is too small."""
    count, mask = 0, len(table) - 1
    for i in range(len(keys)):
        place = keys[i] >> 2 & mask
        while table[place] and keys[firsts[table[place] - 1]] != keys[i]:
            place = (place + 1) & mask
        if not table[place]:
            if 2 * count > mask:
                return -1
            firsts[count], table[place] = i, count + 1
            count += 1
        codes[i] = table[place] - 1
    return count
