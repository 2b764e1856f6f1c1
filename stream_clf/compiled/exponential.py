"""`exp` for lanes and plain floats, without a call into the C library."""

import math

import numpy as np

from .kernel import compiled
from .lanes import Lanes, maximum, minimum, multiply_add, power_of_two

_LOG_2 = math.log(2)
_LOG_2_REST = 2.3190468138462996e-17  # what the float leaves out
_ROUNDER = 1.5 * 2.0**52
_TAYLOR = np.array([1 / math.factorial(power) for power in range(12)])


@compiled
def exp(exponent: Lanes) -> Lanes:
    """Within 1e-14 of the true value; 0 below -709 and infinite above 710."""
    bounded = minimum(maximum(exponent, -1023 * _LOG_2), 1024 * _LOG_2)
    twos = multiply_add(bounded, 1 / _LOG_2, _ROUNDER) - _ROUNDER
    x = multiply_add(twos, -_LOG_2_REST, multiply_add(twos, -_LOG_2, bounded))
    # Estrin's scheme: the terms are summed as a tree, so few steps wait on each other.
    square = x * x
    fourth = square * square
    upper = multiply_add(_four_terms(8, x, square), fourth, _four_terms(4, x, square))
    return multiply_add(upper, fourth, _four_terms(0, x, square)) * power_of_two(twos)


@compiled
def _four_terms(first: int, x: Lanes, square: Lanes) -> Lanes:
    upper = multiply_add(_TAYLOR[first + 3], x, _TAYLOR[first + 2])
    return multiply_add(upper, square, multiply_add(_TAYLOR[first + 1], x, _TAYLOR[first]))
