"""Leaves out each line of 64 bytes that repeats the one before it, as unused room does."""

import numpy as np

from .foreign import array_at, start_of
from .kernel import inlined, kernel
from .lanes import lanes
from .state import CACHE_LINE, Bytes, Ints

_WORDS = CACHE_LINE // 8


@kernel
def pack(addresses: Ints, sizes: Ints, lines: Ints, kept: Bytes) -> int:
    """Of these spans of memory, each padded to whole lines, copy the lines that are no repeats.

    Set a bit of `kept` for each, and return how many words they have.
    """
    line = end = 0
    for i in range(len(sizes)):
        whole, rest = sizes[i] // CACHE_LINE, sizes[i] % CACHE_LINE
        words = array_at(addresses[i], whole * _WORDS, np.int64(0))
        for at in range(0, len(words), _WORDS):
            before, change = max(at - _WORDS, 0), int(at == 0)
            for j in range(_WORDS):
                change |= words[at + j] ^ words[before + j]
            _copy_line(addresses[i] + 8 * at, start_of(lines) + 8 * end)
            kept[line >> 3] |= (change != 0) << (line & 7)
            line, end = line + 1, end + _WORDS * (change != 0)
        if rest:
            tail = array_at(addresses[i] + whole * CACHE_LINE, rest, np.uint8(0))
            target = array_at(start_of(lines) + 8 * end, CACHE_LINE, np.uint8(0))
            for j in range(CACHE_LINE):
                target[j] = tail[j] if j < rest else 0
            kept[line >> 3] |= 1 << (line & 7)
            line, end = line + 1, end + _WORDS
    return end


@kernel
def unpack(lines: Ints, kept: Bytes, words: Ints) -> int:
    """Fill `words`, and return how many words of `lines` that called for."""
    end = 0
    for line in range(len(words) // _WORDS):
        end += _WORDS * (int(np.int64(kept[line >> 3])) >> (line & 7) & 1)
        if not _WORDS <= end <= len(lines):
            return -1
        _copy_line(start_of(lines) + 8 * (end - _WORDS), start_of(words) + line * CACHE_LINE)
    return end


@inlined
def _copy_line(source: int, target: int) -> None:
    like = np.float64(0)
    array_at(target, _WORDS, like)[lanes(0)] = array_at(source, _WORDS, like)[lanes(0)]
