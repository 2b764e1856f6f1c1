"""The 64-bit keys that stand for features' names. Saved models depend on these functions.

A number's key comes from its field. A token (a category or a word) keeps its field's top bits,
so that an event whose fields are in key order has its tokens in key order too.
"""

import numpy as np

from ..compiled import Bytes, Ints, compiled, kernel
from .texts import Texts

EMPTY_HASH = -0x340D631B7BDDDCDB  # FNV-1a's offset basis

# In a token's name, these stand between the field and the category or word.
CATEGORY_MARK = 0x1F
WORD_MARK = 0x1E

FIELD_BITS = -(1 << 44)
_SHOWN_MARKS = {CATEGORY_MARK: "=", WORD_MARK: ":"}


@compiled
def hash_byte(running: int, byte: int) -> int:
    return (running ^ byte) * 0x100000001B3


@compiled
def hash_bytes(running: int, data: Bytes, start: int, end: int) -> int:
    for position in range(start, end):
        running = hash_byte(running, data[np.uint64(position)])
    return running


@compiled
def number_key(field_hash: int) -> int:
    """Scramble a hash into a key, which is even and never zero."""
    key = (field_hash ^ (field_hash >> 32 & 0xFFFFFFFF)) * 0x5851F42D4C957F2D
    key = (key ^ (key >> 29 & 0x7FFFFFFFF)) * 0x2545F4914F6CDD1D
    return (key ^ (key >> 32 & 0xFFFFFFFF)) & -2 | 2


@compiled
def token_key(field_hash: int, token_hash: int) -> int:
    """The odd key of a token; `token_hash` continues `field_hash` over the mark and the token."""
    return number_key(field_hash) & FIELD_BITS | number_key(token_hash) & ~FIELD_BITS | 1


@compiled
def is_token(key: int) -> bool:
    return key & 1 == 1


def field_hashes(names: Texts) -> tuple[Ints, Ints]:
    """The hash of each field's name, and the key of a number in that field."""
    hashes, keys = np.empty((2, len(names)), np.int64)
    if len(names):  # so that importing compiles nothing
        _hash_fields(names, hashes, keys)
    return hashes, keys


def shown(name: str) -> str:
    """A feature's name as users see it: `amount`, `city=York` or `text:word`."""
    return name.translate(_SHOWN_MARKS)


@kernel
def _hash_fields(names: Texts, hashes: Ints, keys: Ints) -> None:
    for i in range(len(keys)):
        hashes[i] = hash_bytes(EMPTY_HASH, names.data, names.offsets[i], names.offsets[i + 1])
        keys[i] = number_key(hashes[i])
