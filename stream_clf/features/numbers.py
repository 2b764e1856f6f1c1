"""Reads text as a number, where it is one."""

import math

import numpy as np

from ..compiled import Bytes, Floats, Ints, State, compiled, inlined
from ..compiled.bytewise import EVERY_BYTE, HIGH_BITS, Word, lowest_bit, word_at
from ..compiled.lanes import multiply_add, padded

_MAX_EXPONENT = 290
_PLUS, _MINUS, _POINT, _ZERO, _E = b"+-.0e"
_LOWER_CASE_BIT = 32
_BITS_OF_TWO_TO_THE_52 = int(np.float64(2**52).view(np.int64))


def _split_power_of_ten(exponent: int) -> tuple[float, float]:
    top, bottom = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
    high_top, high_bottom = (top / bottom).as_integer_ratio()
    return top / bottom, (top * high_bottom - high_top * bottom) / (bottom * high_bottom)


# Each power as the nearest float and the rest: twice a float's precision.
_POWERS = np.array([_split_power_of_ten(e) for e in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)])
_WHOLE_POWERS = 10 ** np.arange(9)
_SIGNED_POWERS = np.concatenate([10.0 ** np.arange(8), -(10.0 ** np.arange(8))])


@inlined
def scan_number(data: Bytes, start: int, end: int) -> tuple[float, int]:
    """Read the decimal number at `start`. Return it and where it stops, or NaN and `start`."""
    # Most numbers have few digits and no exponent, and take no branch that depends on them.
    if start + 24 <= len(data):
        negative = data[start] == _MINUS
        at = start + negative
        whole, whole_size = _leading_digits(word_at(data, at))
        at += whole_size
        has_point = data[at] == _POINT
        fraction, size = _leading_digits(word_at(data, at + 1) if has_point else np.uint64(0))
        at += has_point + size
        if 0 < whole_size < 8 and size < 8 and at <= end and data[at] | _LOWER_CASE_BIT != _E:
            value = (whole * _WHOLE_POWERS[size] + fraction) / _SIGNED_POWERS[size + 8 * negative]
            return value, at
    return _scan_any_number(data, start, end)


@compiled
def short_number(data: Bytes, start: int, end: int) -> tuple[bool, float]:
    """Whether the span is a plain number of up to eight characters after its sign, and its value.

    Nine bytes from `start` on must exist.
    """
    negative = data[start] == _MINUS
    word = word_at(data, start + negative)
    return _number_in_word(word, end - start - negative, negative, _POINT)


@inlined
def _number_in_word(word: Word, size: int, negative: int, mark: int) -> tuple[bool, float]:
    digits = (word ^ EVERY_BYTE * np.uint64(_ZERO)) << (-8 * size & 63)
    point = _not_digits(digits) >> 7
    has_point = np.uint64(point != 0)
    before, at_point = point - has_point, point * np.uint64(0xFF)
    others = digits ^ at_point & EVERY_BYTE * np.uint64(mark ^ _ZERO)
    is_plain = (point & before | others & at_point) == 0
    # The digits before the point move up into its place.
    number = _eight_digits((others & before) << 8 | others & ~before)
    # Without AVX-512, lanes cannot count bits, look up a table or convert 64 bits in one step.
    power = (-1.0 if negative else 1.0) * (1e4 if point & np.uint64(0x00000000FFFFFFFF) else 1.0)
    power *= 100.0 if point & np.uint64(0x0000FFFF0000FFFF) else 1.0
    power *= 10.0 if point & np.uint64(0x00FF00FF00FF00FF) else 1.0
    fits = (int(np.int64(has_point)) < size) & (size <= 8)
    whole = np.int64(number | _BITS_OF_TWO_TO_THE_52).view(np.float64) - 2.0**52
    return is_plain & fits, whole / power


class ShortNumbers(State):
    """Reads many spans as `short_number` does, in a loop that LLVM gives vector code."""

    point: int = _POINT
    words: Ints
    sizes: Ints
    """Doubled, with the sign in the lowest bit."""

    def __init__(self, most: int) -> None:
        words, sizes = np.zeros((2, padded(most)), np.int64)
        super().__init__(words=words, sizes=sizes)

    @compiled
    def note(self, i: int, data: Bytes, start: int, end: int) -> None:
        negative = data[start] == _MINUS
        self.words[i], self.sizes[i] = word_at(data, start + negative), 2 * (end - start) - negative

    @compiled
    def read(self, count: int, values: Floats) -> bool:
        """Fill whole lanes, with NaN where there is no number. Return whether those are empty."""
        words, sizes, point, others = self.words, self.sizes, self.point, 0
        for i in range(padded(count)):
            word = np.uint64(words[i])
            is_number, value = _number_in_word(word, sizes[i] >> 1, sizes[i] & 1, point)
            values[i] = value if is_number else math.nan
            others |= 0 if is_number or i >= count else sizes[i]
        return others == 0


@compiled
def _leading_digits(word: Word) -> tuple[int, int]:
    """The number that the word's first digits make, and how many they are."""
    digits = word ^ EVERY_BYTE * np.uint64(_ZERO)
    count = lowest_bit(_not_digits(digits)) >> 3
    half_shift = 32 - 4 * count
    return _eight_digits(digits << half_shift << half_shift), count


@compiled
def _not_digits(digits: Word) -> Word:
    return (digits + EVERY_BYTE * np.uint64(0x76) | digits) & HIGH_BITS


@compiled
def _eight_digits(digits: Word) -> int:
    # Neighbours merge into pairs, fours and then all eight.
    digits = digits * np.uint64(10 << 8 | 1) >> 8 & np.uint64(0x00FF00FF00FF00FF)
    digits = digits * np.uint64(100 << 16 | 1) >> 16 & np.uint64(0x0000FFFF0000FFFF)
    return int(np.int64((digits & np.uint64(0xFFFF)) * np.uint64(10000) + (digits >> 32)))


@compiled
def _scan_any_number(data: Bytes, start: int, end: int) -> tuple[float, int]:
    negative = start < end and data[start] == _MINUS
    first = at = start + (negative or (start < end and data[start] == _PLUS))
    digits = exponent = 0
    has_point = False
    while at < end:
        run, size = _leading_digits(word_at(data, at)) if at + 8 <= end else (0, 0)
        if size and digits < 10**10:
            digits = digits * _WHOLE_POWERS[size] + run
            at, exponent = at + size, exponent - size * has_point
            continue
        digit = int(np.int64(data[at])) - _ZERO
        if 0 <= digit <= 9:
            if digits < 9 * 10**17:
                digits = digits * 10 + digit
                exponent -= has_point
            else:
                exponent += not has_point
        elif digit == _POINT - _ZERO and not has_point:
            has_point = True
        else:
            break
        at += 1
    if at - first == has_point:
        return math.nan, start
    if at < end and data[at] | _LOWER_CASE_BIT == _E:
        written, at = _scan_exponent(data, at, end)
        exponent += written
    value = scaled_by_ten(digits, exponent)
    return -value if negative else value, at


@compiled
def _scan_exponent(data: Bytes, start: int, end: int) -> tuple[int, int]:
    at = start + 1
    negative = at < end and data[at] == _MINUS
    first = at = at + (negative or (at < end and data[at] == _PLUS))
    exponent = 0
    while at < end and _ZERO <= data[at] <= _ZERO + 9:
        exponent = min(exponent * 10 + int(np.int64(data[at])) - _ZERO, 10**6)
        at += 1
    return -exponent if negative else exponent, at if at > first else start


@compiled
def scaled_by_ten(digits: int, exponent: int) -> float:
    """`digits * 10**exponent` as Python's `float` reads it, for magnitudes within 1e±270."""
    if digits <= 2**53 and -22 <= exponent <= 0:
        return float(digits / _POWERS[_MAX_EXPONENT - exponent, 0])
    within = max(-_MAX_EXPONENT, min(exponent, _MAX_EXPONENT))
    power, power_rest = _POWERS[_MAX_EXPONENT + within, 0], _POWERS[_MAX_EXPONENT + within, 1]
    high = float(digits)
    product = high * power
    if digits == 0 or product == math.inf:
        return float(product)
    rest = multiply_add(high, power, -product) + high * power_rest + (digits - int(high)) * power
    return float(
        (product + rest) * (1.0 if within == exponent else 10.0 ** float(exponent - within))
    )
