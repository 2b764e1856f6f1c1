"""Arithmetic on eight floats at once.

`values[lanes(j)]` reads or writes `values[j:j + 8]`. Operators and the functions here take such
lanes and plain floats alike, so one rule serves a dense run of features and a single one.
LLVM's own vectoriser gives up on short loops, and would choose the order of sums itself.
"""

from typing import Any, TypeAlias

import numpy as np

WIDTH = 8

Lanes: TypeAlias = Any
"""Eight floats or one; as an index, eight positions or one."""


def padded(size: int) -> int:
    """Round up to a whole number of lanes."""
    return (size + WIDTH - 1) // WIDTH * WIDTH


def lanes(start: int) -> Lanes:
    """The index of eight elements of a one-dimensional float array.

    Lanes are always doubles: an array of singles can be read by them, but not written.
    """
    return slice(start, start + WIDTH)


def spread(value: float) -> Lanes:
    """The same value in all eight lanes."""
    return np.full(WIDTH, value)


def scattered(positions: Any, start: int) -> Lanes:
    """The index of the elements at the eight positions from `positions[start]` on."""
    return positions[lanes(start)]


def count_below(integers: Any, start: int, bound: int) -> int:
    """How many of the eight integers from `start` on are less than the bound."""
    return int(np.count_nonzero(integers[lanes(start)] < bound))


def first_equal_or_zero(integers: Any, start: int, value: int) -> int:
    """Which of the eight integers from `start` on is the first such, or 8 if none is."""
    return int(np.append(np.isin(integers[lanes(start)], (value, 0)), True).argmax())


def total(values: Lanes) -> float:
    """The sum over lanes, always in the same order."""
    return float(np.sum(values))


def largest(values: Lanes) -> float:
    return float(np.max(values))


def sums_before(values: Lanes) -> Lanes:
    """In each lane, the sum of the lanes before it."""
    return np.append(0.0, np.cumsum(values[:-1]))


def last(values: Lanes) -> float:
    return float(values[-1])


def where(condition: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    return np.where(condition, if_true, if_false)


def maximum(first: Lanes, second: Lanes) -> Lanes:
    """The larger value; `second` if either is NaN."""
    return np.where(first > second, first, second)


def minimum(first: Lanes, second: Lanes) -> Lanes:
    """The smaller value; `second` if either is NaN."""
    return np.where(first < second, first, second)


def sqrt(values: Lanes) -> Lanes:
    return np.sqrt(values)


def squared(values: Lanes) -> Lanes:
    """numba would make a loop of `values**2`."""
    return values * values


def multiply_add(first: Lanes, second: Lanes, addend: Lanes) -> Lanes:
    """`first * second + addend`, rounded once in compiled code."""
    return first * second + addend


def power_of_two(exponent: Lanes) -> Lanes:
    """Two to a whole number from -1022 to 1023. Compiled, -1023 gives 0 and 1024 infinity."""
    return np.exp2(exponent)
