"""Matrix arithmetic in lanes. Every width here is a whole number of lanes."""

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
        count, rows, chosen = 0, self.rows, self.factors
        for row in range(first, stop):
            rows[count], chosen[count] = row, factors[row]
            count += factors[row] != 0
        self.count = count

    @compiled
    def choose_all(self, factor: float, first: int, stop: int) -> None:
        self.count = stop - first
        for i in range(stop - first):
            self.rows[i], self.factors[i] = first + i, factor

    @compiled
    def add_to(self, sums: Floats, matrix: FloatMatrix, width: int, upper: bool) -> None:
        """If `upper`, each row is left out before the lane of the diagonal."""
        rows, factors, count = self.rows, self.factors, self.count
        for i in range(0, count - count % _AT_ONCE, _AT_ONCE):
            a, b = matrix[rows[i]], matrix[rows[i + 1]]
            c, d = matrix[rows[i + 2]], matrix[rows[i + 3]]
            fa, fb, fc, fd = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
            for start in range(upper * lane_of(rows[i]), width, WIDTH):
                at = lanes(start)
                part = multiply_add(b[at], fb, a[at] * fa)
                sums[at] += multiply_add(d[at], fd, multiply_add(c[at], fc, part))
        for i in range(count - count % _AT_ONCE, count):
            row, factor = matrix[rows[i]], factors[i]
            for start in range(upper * lane_of(rows[i]), width, WIDTH):
                sums[lanes(start)] = multiply_add(row[lanes(start)], factor, sums[lanes(start)])

    @compiled
    def write_to(self, sums: Floats, matrix: FloatMatrix, width: int, upper: bool = False) -> None:
        clear(sums, width)
        self.add_to(sums, matrix, width, upper)

    @compiled
    def add_tile(
        self, sums: FloatMatrix, top: int, start: int, left: FloatMatrix, right: FloatMatrix
    ) -> None:
        """Add the sum of the rows' outer products to the 8 x 8 tile at `top` and `start`.

        The tile stays in registers, which makes this several times as fast as going row by row.
        """
        at = lanes(start)
        a, b, c, d = sums[top][at], sums[top + 1][at], sums[top + 2][at], sums[top + 3][at]
        e, f, g, h = sums[top + 4][at], sums[top + 5][at], sums[top + 6][at], sums[top + 7][at]
        for i in range(self.count):
            values, by = self.factors[i] * right[self.rows[i]][at], left[self.rows[i], top:]
            a, b = multiply_add(values, by[0], a), multiply_add(values, by[1], b)
            c, d = multiply_add(values, by[2], c), multiply_add(values, by[3], d)
            e, f = multiply_add(values, by[4], e), multiply_add(values, by[5], f)
            g, h = multiply_add(values, by[6], g), multiply_add(values, by[7], h)
        sums[top][at], sums[top + 1][at], sums[top + 2][at], sums[top + 3][at] = a, b, c, d
        sums[top + 4][at], sums[top + 5][at], sums[top + 6][at], sums[top + 7][at] = e, f, g, h


@compiled
def lane_of(place: int) -> int:
    """Where the lane that holds this place starts."""
    return place & -WIDTH


@compiled
def clear(values: Floats, width: int) -> None:
    for start in range(0, width, WIDTH):
        values[lanes(start)] = spread(0.0)


@compiled
def scale(values: Floats, factor: float, first: int, width: int) -> None:
    for start in range(lane_of(first), width, WIDTH):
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
