"""Support vectors that a sparse event reads only at its own coordinates."""

import math
from typing import Any

from ..compiled import Floats, Ints, array, compiled, scratch
from ..compiled.lanes import WIDTH, lanes, maximum, minimum, multiply_add, spread, total
from ..features.example import COORDINATES, Example
from .matrices import RowSum, clear, dot
from .rule import Conversion
from .support import VECTORS, SupportRule
from .vectors import measure, weighted_gaps

_UNKNOWN = -1.0
_LEAST_SPARSE_WIDTH, _MOST_SPARSE_SHARE = 64, 0.25
# Beyond this, rounding in the squares would drown a small distance.
_LARGEST_SPARSE_SQUARE = 1e4
# The metric steps once the events that wait for it have read this share of the coordinates.
_SHARE_FOR_A_STEP = 0.5


class Present(RowSum):
    """A query's coordinates that are not 0, each with its value times the metric's weight."""

    rows: Ints = scratch(COORDINATES)
    factors: Floats = scratch(COORDINATES)


class SparseSupportRule(SupportRule):
    """Splits a squared distance into the two squared lengths less twice the product.

    The metric's slopes split likewise. The part from the vectors' lengths takes a pass over all
    coordinates, so it is worked out for several events at once.
    """

    present: Present
    is_sparse: bool = scratch()  # the query last compared
    # Each vector's squared length by the metric's emphases.
    squares: Floats = scratch(VECTORS, fill=_UNKNOWN)
    version: int = scratch()  # of those emphases

    # Sums over the events that wait for the metric's next step.
    waiting: int
    waiting_features: int
    waiting_pulls: Floats = array(VECTORS)
    waiting_slopes: Floats = array(COORDINATES)

    def __init__(self, budget: int, **values: Any) -> None:
        super().__init__(budget, present=Present(), **values)

    @compiled
    def add_up(self, query: Floats, width: int) -> None:
        self.find_distances(query, width)

    @compiled
    def find_present(self, query: Floats, width: int) -> float:
        """Return the query's squared length."""
        rows, factors, count, square = self.present.rows, self.present.factors, 0, 0.0
        for start in range(0, width, WIDTH):
            for j in range(start, start + WIDTH if total(abs(query[lanes(start)])) else 0):
                rows[count] = j
                count += query[j] != 0
        for i in range(count):
            factors[i] = query[rows[i]] * self.metric.weights[rows[i]]
            square += query[rows[i]] * factors[i]
        self.present.count = count
        return square

    @compiled
    def find_distances(self, query: Floats, width: int) -> None:
        square = self.find_present(query, width) if width >= _LEAST_SPARSE_WIDTH else math.inf
        has_few = self.present.count <= _MOST_SPARSE_SHARE * width
        self.is_sparse = has_few and square < _LARGEST_SPARSE_SQUARE
        if not self.is_sparse:
            measure(self.points, self.size, query, self.metric.weights, width, self.sums)
            return
        self._refresh_squares(width)
        sums, unit = self.sums, self.metric.unit
        self.present.write_to(sums, self.points, self.size)
        for start in range(0, self.size, WIDTH):
            at = lanes(start)
            sums[at] = maximum(unit * self.squares[at] + square - 2 * sums[at], 0.0)

    @compiled
    def _refresh_squares(self, width: int) -> None:
        """Work out each run of lanes that holds an unknown one, always to the same bits."""
        squares, points, emphases, first = self.squares, self.points, self.metric.emphases, 0
        if self.version != self.metric.version:
            self.version = self.metric.version
            for start in range(0, len(squares), WIDTH):
                squares[lanes(start)] = spread(_UNKNOWN)
        while first < self.size:
            stop = first
            while stop < self.size and total(minimum(squares[lanes(stop)], 0.0)) < 0:
                squares[lanes(stop)] = spread(0.0)
                stop += WIDTH
            for top in range(0, width if stop > first else 0, WIDTH):
                for start in range(first, stop, WIDTH):
                    at, sums = lanes(start), spread(0.0)
                    for j in range(top, top + WIDTH):
                        sums = multiply_add(emphases[j] * points[j][at], points[j][at], sums)
                    squares[at] += sums
            first = stop + WIDTH

    @compiled
    def pull_metric(self, example: Example) -> None:
        metric, pulls, size = self.metric, self.blend, self.size
        if not self.is_sparse:
            metric.learn(example, self.points, size, pulls)
            return
        sums = spread(0.0)
        for start in range(0, size, WIDTH):
            self.waiting_pulls[lanes(start)] += pulls[lanes(start)]
            sums += pulls[lanes(start)]
        for j in self.present.rows[: self.present.count]:
            value, product = example.vector[j], dot(self.points[j], pulls, size)
            self.waiting_slopes[j] += value * (value * total(sums) - 2 * product)
        self.waiting += 1
        self.waiting_features += self.present.count
        if self.waiting_features >= _SHARE_FOR_A_STEP * metric.width:
            for j in range(metric.width - 1, -1, -1):
                lengths = weighted_gaps(self.points[j], size, 0.0, self.waiting_pulls)
                metric.slopes[j] = self.waiting_slopes[j] + lengths
            metric.step(self.waiting)
            self._stop_waiting()

    @compiled
    def _stop_waiting(self) -> None:
        self.waiting = self.waiting_features = 0
        clear(self.waiting_pulls, len(self.waiting_pulls))
        clear(self.waiting_slopes, len(self.waiting_slopes))

    @compiled
    def after_taking_out(self, vector: int, classes: int) -> None:
        self.note_change(vector, 0.0)

    @compiled
    def after_absorbing(self, vector: int, classes: int, kept: float, share: float) -> None:
        if self.merges:
            self.note_change(vector, 1.0)

    @compiled
    def note_change(self, vector: int, pull_kept: float) -> None:
        self.squares[vector] = _UNKNOWN
        self.waiting_pulls[vector] *= pull_kept

    def convert(self, conversion: Conversion) -> None:
        super().convert(conversion)
        self.version = -1
        self._stop_waiting()
