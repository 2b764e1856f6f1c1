"""The types and values of columns in Arrow's C data interface, whose structs are rows of words."""

import math

import numpy as np

from ..compiled import FloatMatrix, compiled
from ..compiled.bytewise import prefetch
from ..compiled.foreign import array_at, int_at

SCHEMA_WORDS, ARRAY_WORDS = 9, 10
FORMAT, NAME, METADATA, _, FIELD_COUNT, FIELDS, FIELD_DICTIONARY, RELEASE_SCHEMA = range(0, 64, 8)
LENGTH, NULL_COUNT, OFFSET, _, _, BUFFERS, CHILDREN, DICTIONARY, RELEASE_ARRAY = range(0, 72, 8)
GET_SCHEMA, GET_NEXT = 0, 8

# A whole number's kind is its size in bytes, and is negative if it has a sign.
WHOLE_KINDS = {"c": -1, "s": -2, "i": -4, "l": -8, "C": 1, "S": 2, "I": 4, "L": 8}
_DOUBLE, _SINGLE, _BIT, _VIEW = range(16, 20)
NUMBER_KINDS = WHOLE_KINDS | {"g": _DOUBLE, "f": _SINGLE, "b": _BIT}
# A text's is that of its offsets.
TEXT_KINDS = {"u": -4, "U": -8, "vu": _VIEW}

_VIEW_SIZE, _LONGEST_IN_VIEW = 16, 12


@compiled
def buffer_of(column: int, index: int) -> int:
    return int_at(int_at(column + BUFFERS) + 8 * index)


@compiled
def validity_of(column: int) -> int:
    """The bits that tell which values are not null, or 0 if none is."""
    return buffer_of(column, 0) if int_at(column + NULL_COUNT) else 0


@compiled
def bit_at(bits: int, at: int) -> int:
    return int(array_at(bits + (at >> 3), 1, np.uint8(0))[0] >> (at & 7) & 1)


@compiled
def whole_at(values: int, kind: int, at: int) -> int:
    size = abs(kind)
    if size == 8:
        return int_at(values + 8 * at)
    if size == 4:
        whole = np.int64(array_at(values + 4 * at, 1, np.uint32(0))[0])
    elif size == 2:
        whole = np.int64(array_at(values + 2 * at, 1, np.uint16(0))[0])
    else:
        whole = np.int64(array_at(values + at, 1, np.uint8(0))[0])
    spare_bits = 64 - 8 * size if kind < 0 else 0
    return int(whole << spare_bits >> spare_bits)


@compiled
def text_at(column: int, kind: int, at: int) -> tuple[int, int]:
    """The address and the size of a text."""
    values = buffer_of(column, 1)
    if kind == _VIEW:
        view = array_at(values + _VIEW_SIZE * at, 4, np.int32(0))
        start, size = values + _VIEW_SIZE * at + 4, np.int64(view[0])
        if size > _LONGEST_IN_VIEW:
            start = buffer_of(column, 2 + view[2]) + view[3]
    else:
        first = whole_at(values, kind, at)
        start, size = buffer_of(column, 2) + first, np.int64(whole_at(values, kind, at + 1) - first)
    return start, int(size)


@compiled
def copy_numbers(column: int, kind: int, at: int, rows: FloatMatrix, place: int) -> None:
    """Fill `rows[:, place]` with the values from `at` on, and with NaN for null."""
    values, validity, count = buffer_of(column, 1), validity_of(column), len(rows)
    if kind == _DOUBLE:
        doubles = array_at(values + 8 * at, count, np.float64(0))
        for i in range(0, count, 8):
            prefetch(doubles, count + i)
        for i in range(count):
            rows[i, place] = doubles[i]
    else:
        for i in range(count):
            if kind == _SINGLE:
                rows[i, place] = array_at(values + 4 * at, count, np.float32(0))[i]
            elif kind == _BIT:
                rows[i, place] = bit_at(values, at + i)
            else:
                whole = whole_at(values, kind, at + i)
                rows[i, place] = float(np.uint64(whole)) if kind > 0 else float(whole)
    for i in range(count if validity else 0):
        # A table lookup, since a branch could not be predicted.
        rows[i, place] *= _FACTORS[bit_at(validity, at + i)]


_FACTORS = np.array([math.nan, 1.0])
