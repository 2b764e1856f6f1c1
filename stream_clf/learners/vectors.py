"""Passes over stored vectors, eight vectors at a time.

`points[j, i]` is coordinate `j` of vector `i`. Rows are a whole number of lanes long, and the
passes run on past `size` to the end of its lane.
"""

from ..compiled import FloatMatrix, Floats, compiled
from ..compiled.exponential import exp
from ..compiled.lanes import WIDTH, Lanes, lanes, minimum, multiply_add, spread, total, where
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
    # Two rows at once halve the stores. There is always an even number of rows.
    for j in range(0, width, 2):
        row, value, weight = points[j], query[j], metric[j]
        next_row, next_value, next_weight = points[j + 1], query[j + 1], metric[j + 1]
        for start in range(0, size, WIDTH):
            at = lanes(start)
            gap, next_gap = row[at] - value, next_row[at] - next_value
            both = multiply_add(gap * weight, gap, distances[at])
            distances[at] = multiply_add(next_gap * next_weight, next_gap, both)


@compiled
def weighted_gaps(row: Floats, size: int, value: float, weights: Floats) -> float:
    """The weighted sum of one coordinate's squared gaps from a value."""
    sums = spread(0.0)
    for start in range(0, size, WIDTH):
        gap = row[lanes(start)] - value
        sums += gap * gap * weights[lanes(start)]
    return total(sums)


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
    points -= conversion.coordinate_shifts[:, None]
    points /= conversion.coordinate_factors[:, None]
