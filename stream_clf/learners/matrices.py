"""Matrix arithmetic in lanes. Every width here is a whole number of lanes."""

import math

from ..compiled import FloatMatrix, Floats, Ints, State, compiled, scratch
from ..compiled.lanes import WIDTH, lanes, multiply_add, spread, total
from .capped import WIDEST

_AT_ONCE = 4


class RowSum(State):
    """A weighted sum of chosen rows, to be taken of any matrix. Zeros cost nothing."""

    count: int = scratch()
    rows: Ints = scratch(WIDEST + 2 * WIDTH)
    factors: Floats = scratch(WIDEST + 2 * WIDTH)

    @compiled
    def choose(self, factors: Floats, first: int, stop: int) -> None:
        count = 0
        for row in range(first, stop):
            self.rows[count], self.factors[count] = row, factors[row]
            count += factors[row] != 0
        self.count = count

    @compiled
    def add_to(self, sums: Floats, matrix: FloatMatrix, first: int, width: int) -> None:
        """Add the sum's columns from the lane of `first` on."""
        rows, factors, count = self.rows, self.factors, self.count
        first -= first % WIDTH
        for i in range(count % _AT_ONCE):
            row, factor = matrix[rows[i]], factors[i]
            for start in range(first, width, WIDTH):
                sums[lanes(start)] = multiply_add(row[lanes(start)], factor, sums[lanes(start)])
        for i in range(count % _AT_ONCE, count, _AT_ONCE):
            a, b = matrix[rows[i]], matrix[rows[i + 1]]
            c, d = matrix[rows[i + 2]], matrix[rows[i + 3]]
            fa, fb, fc, fd = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
            for start in range(first, width, WIDTH):
                at = lanes(start)
                part = multiply_add(b[at], fb, a[at] * fa)
                sums[at] += multiply_add(d[at], fd, multiply_add(c[at], fc, part))

    @compiled
    def write_to(self, sums: Floats, matrix: FloatMatrix, width: int) -> None:
        for start in range(0, width, WIDTH):
            sums[lanes(start)] = spread(0.0)
        self.add_to(sums, matrix, 0, width)

    @compiled
    def invert_root(self, matrix: FloatMatrix, width: int) -> float:
        """Replace the upper triangle of A by V, with V Vᵀ = A⁻¹, and return log det A.

        V is the inverse of Cholesky's factor. A coordinate with no positive pivot is left out.
        """
        log_determinant = 0.0
        for i in range(width):
            row, count = matrix[i], 0
            for j in range(i):
                self.rows[count], self.factors[count] = j, -matrix[j, i]
                count += matrix[j, i] != 0
            self.count = count
            self.add_to(row, matrix, i, width)
            pivot = row[i]
            log_determinant += math.log(pivot) if pivot > 0 else 0.0
            inverse = 1 / math.sqrt(pivot) if pivot > 0 else 0.0
            scale(row, inverse, i, width)
            row[i] = inverse
        for i in range(width - 1, -1, -1):
            row, inverse = matrix[i], matrix[i, i]
            self.choose(row, i + 1, width)
            self.write_to(row, matrix, width)
            scale(row, -inverse, i, width)
            row[i] = inverse
        return log_determinant


@compiled
def scale(values: Floats, factor: float, first: int, width: int) -> None:
    for start in range(first - first % WIDTH, width, WIDTH):
        values[lanes(start)] *= factor


@compiled
def dot(first: Floats, second: Floats, width: int) -> float:
    sums = spread(0.0)
    for start in range(0, width, WIDTH):
        sums = multiply_add(first[lanes(start)], second[lanes(start)], sums)
    return total(sums)


@compiled
def add(sums: Floats, factor: float, values: Floats, width: int) -> None:
    for start in range(0, width, WIDTH):
        sums[lanes(start)] = multiply_add(values[lanes(start)], factor, sums[lanes(start)])
