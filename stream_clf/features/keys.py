"""The 64-bit keys that stand for features' names. Saved models depend on these functions.

A number's key comes from its field. A token (a category or a word) keeps its field's top bits,
so that an event whose fields are in key order has its tokens in key order too.
"""

import numpy as np

from ..compiled import Bytes, Ints, compiled, inlined, kernel
from ..compiled.bytewise import Word, first_bytes, folded_product, two_words, word_at
from .texts import Texts

# In a token's name, these stand between the field and the category or word.
CATEGORY_MARK = 0x1F
WORD_MARK = 0x1E

FIELD_BITS = -(1 << 44)
_FIRST_FACTOR, _SECOND_FACTOR = np.uint64(0xD851F42D4C957F2D), np.uint64(0xA545F4914F6CDD1D)
_SHOWN_MARKS = {CATEGORY_MARK: "=", WORD_MARK: ":"}


@inlined
def hash_of(seed: int, data: Bytes, start: int, end: int) -> int:
    """Two rounds of multiplying and folding for each sixteen bytes, after Wang Yi's wyhash."""
    running = _seeded(seed, end - start)
    while True:
        low, high = two_words(data, start, end)
        running, start = _mixed(running, low, high), start + 16
        if start >= end:
            return int(np.int64(running))


@compiled
def _seeded(seed: int, size: int) -> Word:
    return np.uint64(seed + (size + 1) * 0x1E3779B97F4A7C15)


@compiled
def _mixed(running: Word, low: Word, high: Word) -> Word:
    mixed = folded_product(low ^ _FIRST_FACTOR, high ^ running)
    return folded_product(mixed ^ running, _SECOND_FACTOR)


@compiled
def key_of(data: Bytes, start: int, end: int) -> int:
    """The key of a field with this name, and of a number in it. It is even and never zero."""
    return hash_of(0, data, start, end) & -2 | 2


@compiled
def token_key(field_key: int, token_hash: int) -> int:
    """An odd key. The hash is of the token's bytes, seeded with its field's key plus its mark."""
    return field_key & FIELD_BITS | token_hash & ~FIELD_BITS | 1


@inlined
def short_token_key(field_key: int, mark: int, data: Bytes, start: int, size: int) -> int:
    """The same, for a token of up to sixteen bytes, all sixteen of which must be there to read."""
    low, high = first_bytes(word_at(data, start), word_at(data, start + 8), size)
    return token_key(field_key, int(np.int64(_mixed(_seeded(field_key + mark, size), low, high))))


@compiled
def is_token(key: int) -> bool:
    return key & 1 == 1


def field_keys(names: Texts) -> Ints:
    keys = np.empty(len(names), np.int64)
    if len(names):  # so that importing compiles nothing
        _key_fields(names, keys)
    return keys


def shown(name: str) -> str:
    """A feature's name as users see it: `amount`, `city=York` or `text:word`."""
    return name.translate(_SHOWN_MARKS)


@kernel
def _key_fields(names: Texts, keys: Ints) -> None:
    for i in range(len(keys)):
        keys[i] = key_of(names.data, names.offsets[i], names.offsets[i + 1])
