"""The root of a matrix A's inverse: an upper triangle V with V Vᵀ = A⁻¹, so `x V` whitens `x`."""

import math

from ..compiled import FloatMatrix, Floats, compiled, scratch
from ..compiled.lanes import WIDTH, lanes, last, multiply_add, spread, sqrt, sums_before
from .capped import READ
from .matrices import RowSum, clear, lane_of, scale


class RootFinder(RowSum):
    """Works out roots, and keeps them up to date as their matrices grow."""

    # Eight rows of Cholesky's factor, as columns.
    panel: FloatMatrix = scratch(READ, WIDTH)
    # A rank-one step takes column j to `kept[j]` of it plus `taken[j]` of a sum of earlier ones.
    kept: Floats = scratch(READ)
    taken: Floats = scratch(READ)

    @compiled
    def find(self, matrix: FloatMatrix, width: int) -> float:
        """Replace the upper triangle of A by its root, and return log det A.

        A coordinate with no positive pivot is left out.
        """
        log_determinant = 0.0
        for top in range(0, width, WIDTH):
            log_determinant += self._factor_rows(matrix, top, width)
        for top in range(width - WIDTH, -1, -WIDTH):
            self._invert_rows(matrix, top, width)
        return log_determinant

    @compiled
    def _factor_rows(self, matrix: FloatMatrix, top: int, width: int) -> float:
        """Eight rows of Cholesky's factor, with the inverse of each diagonal entry."""
        self.choose_all(-1.0, 0, top)
        for start in range(top, width, WIDTH):
            self.add_tile(matrix, top, start, matrix, matrix)
        log_determinant = 0.0
        for i in range(top, top + WIDTH):
            row, self.count = matrix[i], i - top
            for j in range(top, i):
                self.rows[j - top], self.factors[j - top] = j, -matrix[j, i]
            self.add_to(row, matrix, width, True)
            pivot = row[i]
            log_determinant += math.log(pivot) if pivot > 0 else 0.0
            inverse = 1 / math.sqrt(pivot) if pivot > 0 else 0.0
            scale(row, inverse, i, width)
            row[i] = inverse
        return log_determinant

    @compiled
    def _invert_rows(self, matrix: FloatMatrix, top: int, width: int) -> None:
        """Eight rows of the factor's inverse, once those below are done."""
        panel, stop = self.panel, top + WIDTH
        for i in range(WIDTH):
            entries, column = matrix[top + i, top:width], panel[top:, i]
            for j in range(len(entries)):
                column[j] = entries[j]
            clear(matrix[top + i], width)
        self.choose_all(1.0, stop, width)
        for start in range(stop, width, WIDTH):
            self.count = start - top
            self.add_tile(matrix[top:], 0, start, panel, matrix)
        for i in range(stop - 1, top - 1, -1):
            row, inverse, self.count = matrix[i], panel[i, i - top], stop - 1 - i
            for j in range(i + 1, stop):
                self.rows[j - i - 1], self.factors[j - i - 1] = j, panel[j, i - top]
            self.add_to(row, matrix, width, True)
            scale(row, -inverse, i, width)
            row[i] = inverse

    @compiled
    def plan_step(self, white: Floats, mass: float, width: int) -> float:
        """Get ready for A to gain `mass * xᵀ x`, given `x V`. Return the determinant's factor.

        This is Carlson's update (1973), which keeps the root a triangle.
        """
        growth = 1.0
        for start in range(0, width, WIDTH):
            at = lanes(start)
            gains = mass * white[at] * white[at]
            before = growth + sums_before(gains)
            self.kept[at] = kept = sqrt(before / (before + gains))
            self.taken[at] = -mass * white[at] * kept / before
            growth = last(before + gains)
        return growth

    @compiled
    def step(self, row: Floats, white: Floats, first: int, width: int) -> None:
        """Take the planned step in a row of the root, or in anything that it has whitened."""
        carried, kept, taken = spread(0.0), self.kept, self.taken
        for start in range(lane_of(first), width, WIDTH):
            at = lanes(start)
            terms = row[at] * white[at]
            before = sums_before(terms)
            row[at] = multiply_add(carried + before, taken[at], row[at] * kept[at])
            carried += last(before + terms)
