"""Finds the words in UTF-8 text."""

import numpy as np

from ..compiled import Bytes, compiled
from ..compiled.bytewise import LOWER_CASE_BITS, bits_between, first_of, put_word, two_words

_SPACE, _ZERO, _NINE, _A, _Z = b" 09az"

# Of the characters of one and two bytes, the lower-case form of letters and digits; else 0.
_FOLDED = np.array(
    [
        ord(lower) if c.isalnum() and len((lower := c.lower()).encode()) == len(c.encode()) else 0
        for c in map(chr, range(0x800))
    ]
)
_FOLDED[0x300:0x370] = range(0x300, 0x370)  # combining accents

SEPARATOR, LETTER, WHOLE_WORD = range(3)


@compiled
def character_at(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The character's kind, its size in bytes, and its lower-case code if of one or two bytes."""
    lead = int(np.int64(data[at]))
    size = 1 if lead < 0xC0 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if 0x80 <= lead < 0xC2 or at + size > end:
        return SEPARATOR, 1, 0
    if size <= 2:
        code = _FOLDED[lead if size == 1 else (lead & 0x1F) << 6 | data[at + 1] & 0x3F]
        return LETTER if code else SEPARATOR, size, code
    if lead == 0xE2 or (lead == 0xE3 and data[at + 1] == 0x80) or lead == 0xEF:
        return SEPARATOR, size, 0  # punctuation and symbols
    # Chinese and Japanese have no spaces, so each sign is a word; so is an emoji.
    return WHOLE_WORD if 0xE3 <= lead <= 0xE9 or size == 4 else LETTER, size, 0


@compiled
def is_prose(data: Bytes, start: int, end: int) -> bool:
    """Whether text has letters on both sides of a space, or a run of signs that need none."""
    letters = spaced = False
    signs = 0
    while start < end:
        kind, size, code = character_at(data, start, end)
        signs += kind == WHOLE_WORD
        if kind != SEPARATOR and not _ZERO <= code <= _NINE:
            if spaced or signs > 4:
                return True
            letters = True
        elif data[start] <= _SPACE:
            spaced = letters
        start += size
    return False


@compiled
def next_word(data: Bytes, at: int, end: int, word: Bytes) -> tuple[int, int]:
    """Put the next word into `word`, in lower case and cut to fit. Return its size and its end.

    A long number becomes `#` for each digit: its length says more than its value.
    """
    at += at < end and data[at] == _SPACE
    size = _plain_word(data, at, end, word)
    if size:
        return size, at + size
    digits = 0
    while at < end:
        kind, width, code = character_at(data, at, end)
        if size and kind != LETTER:
            break
        if kind != SEPARATOR and size + width <= len(word):
            digits += _ZERO <= code <= _NINE
            if width == 1:
                word[size] = code
            elif width == 2:
                word[size], word[size + 1] = 0xC0 | code >> 6, 0x80 | code & 0x3F
            else:
                for offset in range(width):
                    word[size + offset] = data[at + offset]
            size += width
        at += width
        if kind == WHOLE_WORD:
            break
    if digits == size and size >= 4:
        for offset in range(size):
            word[offset] = 35
    return size, at


@compiled
def _plain_word(data: Bytes, at: int, end: int, word: Bytes) -> int:
    """Take a short word of ASCII that starts with a letter, and return its size; or return 0."""
    low, high = two_words(data, at, end)
    lower = low | LOWER_CASE_BITS, high | LOWER_CASE_BITS
    size = first_of(~(bits_between(*lower, _A, _Z) | bits_between(low, high, _ZERO, _NINE)))
    if size == 16 or low & np.uint64(0xFF) < 64 or (at + size < end and data[at + size] >= 0x80):
        return 0
    put_word(word, 0, lower[0])
    put_word(word, 8, lower[1])
    return size
