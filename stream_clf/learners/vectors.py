"""Passes over stored vectors, eight vectors at a time.

`points[j, i]` is coordinate `j` of vector `i`. Rows are a whole number of lanes long, and the
passes run on past `size` to the end of its lane.
"""

import numpy as np

from ..compiled import FloatMatrix, Floats, compiled
from ..compiled.exponential import exp
from ..compiled.lanes import (
    WIDTH,
    Lanes,
    lanes,
    minimum,
    multiply_add,
    padded,
    spread,
    total,
    where,
)
from .rule import Conversion

# Beyond this a value is 0, so that products of a few never get denormal, which is slow.
_FARTHEST = 230.0


@compiled
def fall(distance: Lanes) -> Lanes:
    return where(distance < _FARTHEST, exp(-minimum(distance, _FARTHEST)), 0.0)


@compiled
def measure(
    points: FloatMatrix, size: int, query: Floats, metric: Floats, width: int, distances: Floats
) -> None:
    """Each vector's squared distance from the query, with coordinates weighed by `metric`."""
    for start in range(0, size, WIDTH):
        distances[lanes(start)] = spread(0.0)
    # Four rows at once spare most of the stores. Rows come in whole lanes.
    for j in range(0, width, 4):
        a, b, c, d = points[j], points[j + 1], points[j + 2], points[j + 3]
        xa, xb, xc, xd = query[j], query[j + 1], query[j + 2], query[j + 3]
        wa, wb, wc, wd = metric[j], metric[j + 1], metric[j + 2], metric[j + 3]
        for start in range(0, size, WIDTH):
            at = lanes(start)
            sums = _add_square(b[at] - xb, wb, _add_square(a[at] - xa, wa, distances[at]))
            distances[at] = _add_square(d[at] - xd, wd, _add_square(c[at] - xc, wc, sums))


@compiled
def _add_square(gap: Lanes, weight: Lanes, sums: Lanes) -> Lanes:
    return multiply_add(gap * weight, gap, sums)


@compiled
def weighted_gaps(row: Floats, size: int, value: float, weights: Floats) -> float:
    """The weighted sum of one coordinate's squared gaps from a value."""
    # Two sums, since each addition waits for the one before.
    even, odd, paired = spread(0.0), spread(0.0), padded(size) // (2 * WIDTH) * 2 * WIDTH
    for start in range(0, paired, 2 * WIDTH):
        even = _add_square(row[lanes(start)] - value, weights[lanes(start)], even)
        odd = _add_square(row[lanes(start + WIDTH)] - value, weights[lanes(start + WIDTH)], odd)
    if paired < size:
        even = _add_square(row[lanes(paired)] - value, weights[lanes(paired)], even)
    return total(even + odd)


@compiled
def dots(rows: FloatMatrix, size: int, values: Floats, count: int, products: Floats) -> None:
    """The inner products of the first `count` rows with the values."""
    for k in range(0, count, 4):
        second, third, fourth = min(k + 1, count - 1), min(k + 2, count - 1), min(k + 3, count - 1)
        a = b = c = d = spread(0.0)
        for start in range(0, size, WIDTH):
            at = lanes(start)
            a = multiply_add(rows[k][at], values[at], a)
            b = multiply_add(rows[second][at], values[at], b)
            c = multiply_add(rows[third][at], values[at], c)
            d = multiply_add(rows[fourth][at], values[at], d)
        products[k], products[second] = total(a), total(b)
        products[third], products[fourth] = total(c), total(d)


@compiled
def combine(rows: FloatMatrix, size: int, factors: Floats, count: int, sums: Floats) -> None:
    """The sum of the first `count` rows, each times its factor."""
    for start in range(0, size, WIDTH):
        sums[lanes(start)] = spread(0.0)
    for k in range(count):
        row, factor = rows[k], factors[k]
        for start in range(0, size if factor else 0, WIDTH):
            sums[lanes(start)] = multiply_add(row[lanes(start)], factor, sums[lanes(start)])


@compiled
def first_least(values: Floats, size: int) -> int:
    place, least = 0, values[0]
    for start in range(0, size, WIDTH):
        if total(where(values[lanes(start)] < least, 1.0, 0.0)):
            for i in range(start, min(start + WIDTH, size)):
                if values[i] < least:
                    place, least = i, values[i]
    return place


def convert_points(points: FloatMatrix, conversion: Conversion) -> None:
    shifts, factors = conversion.coordinate_shifts[:, None], conversion.coordinate_factors[:, None]
    largest = np.finfo(points.dtype).max
    points[:] = np.clip((points - shifts) / factors, -largest, largest)
