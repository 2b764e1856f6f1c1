"""Reads text as a number, where it is one."""

import math

import numpy as np

from ..compiled import Bytes, compiled
from ..compiled.lanes import multiply_add

_MAX_EXPONENT = 290
_PLUS, _MINUS, _POINT, _ZERO, _E = b"+-.0e"
_LOWER_CASE_BIT = 32


def _split_power_of_ten(exponent: int) -> tuple[float, float]:
    top, bottom = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
    high_top, high_bottom = (top / bottom).as_integer_ratio()
    return top / bottom, (top * high_bottom - high_top * bottom) / (bottom * high_bottom)


# Each power as the nearest float and the rest: twice a float's precision.
_POWERS = np.array([_split_power_of_ten(e) for e in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)])


@compiled
def scan_number(data: Bytes, start: int, end: int) -> tuple[float, int]:
    """Read the decimal number at `start`. Return it and where it stops, or NaN and `start`."""
    negative = start < end and data[start] == _MINUS
    first = at = start + (negative or (start < end and data[start] == _PLUS))
    digits = exponent = 0
    point = -1
    while at < end:
        digit = np.int64(data[np.uint64(at)]) - _ZERO
        if 0 <= digit <= 9:
            if digits < 9 * 10**17:
                digits = digits * 10 + int(digit)
                exponent -= point >= 0
            else:
                exponent += point < 0
        elif digit == _POINT - _ZERO and point < 0:
            point = at
        else:
            break
        at += 1
    if at - first == (point >= 0):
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
