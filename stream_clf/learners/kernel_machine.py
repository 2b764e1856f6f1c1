"""The maths of the kernel perceptron and the kernel SVM: kernels, budgets and margins."""

from typing import Any, Self

from ..compiled import Floats, compiled, scratch
from ..compiled.lanes import (
    WIDTH,
    Lanes,
    lanes,
    maximum,
    minimum,
    multiply_add,
    spread,
    total,
    where,
)
from ..features.featurizer import Featurizer
from .calibration import Calibration
from .pooling import pool
from .rule import Conversion, Merging, Verdict
from .support import VECTORS, SupportRule
from .vectors import fall, first_least, measure

_PURSUIT_STEPS = 8
_LARGEST_BASE = 1e12
_LEAST_DOUBT = 0.05
_UNKNOWN = -1.0
_LEAST_SPARSE_WIDTH, _MOST_SPARSE_SHARE = 64, 0.25
# Beyond this, rounding in the squares would drown a small distance.
_LARGEST_SPARSE_SQUARE = 1e4


class MarginRule(SupportRule):
    """An event whose class leads by no more than `margin` is stored, for it and against its rival.

    A `degree` above 0 makes the kernel `(gamma * x . z + coef0) ** degree`.
    """

    margin: float
    degree: int
    coef0: float
    merges: bool
    projects: bool
    calibration: Calibration
    lengths: Floats = scratch(VECTORS)
    # Each vector's squared length by the metric's emphases, worked out for sparse queries.
    squares: Floats = scratch(VECTORS, fill=_UNKNOWN)

    def __init__(self, budget: int, **values: Any) -> None:
        super().__init__(budget, calibration=Calibration(), **values)

    @compiled
    def kernel_of(self, sums: Lanes) -> Lanes:
        if self.degree == 0:
            return fall(sums)
        base = minimum(maximum(sums + self.coef0, -_LARGEST_BASE), _LARGEST_BASE)
        power = base
        for _ in range(1, self.degree):
            power = power * base
        return power

    @compiled
    def term(self, stored: Lanes, value: float) -> Lanes:
        return stored * value if self.degree else (stored - value) * (stored - value)

    @compiled
    def add_up(self, query: Floats, width: int) -> None:
        weights, sums = self.metric.weights, self.sums
        square = _UNKNOWN if self.degree else self._square_if_sparse(query, width)
        by_products = self.degree > 0 or square != _UNKNOWN
        measure(self.points, self.size, query, weights, 0 if by_products else width, sums)
        for j in range(width if by_products else 0):
            row, factor = self.points[j], weights[j] * query[j]
            for start in range(0, self.size if factor else 0, WIDTH):
                sums[lanes(start)] += factor * row[lanes(start)]
        if square != _UNKNOWN:
            self._refresh_squares(width)
            for start in range(0, self.size, WIDTH):
                at = lanes(start)
                sums[at] = maximum(self.metric.unit * self.squares[at] + square - 2 * sums[at], 0.0)

    @compiled
    def _square_if_sparse(self, query: Floats, width: int) -> float:
        """The query's squared length, if distances are best had by skipping its zeros."""
        if width < _LEAST_SPARSE_WIDTH:
            return _UNKNOWN
        squares, present = spread(0.0), spread(0.0)
        for start in range(0, width, WIDTH):
            values = query[lanes(start)]
            squares += self.metric.weights[lanes(start)] * values * values
            present += where(values == 0, 0.0, 1.0)
        is_sparse = total(present) <= _MOST_SPARSE_SHARE * width
        return total(squares) if is_sparse and total(squares) < _LARGEST_SPARSE_SQUARE else _UNKNOWN

    @compiled
    def _refresh_squares(self, width: int) -> None:
        """Work out each run of lanes that holds an unknown one, always to the same bits."""
        squares, first = self.squares, 0
        while first < self.size:
            stop = first
            while stop < self.size and total(minimum(squares[lanes(stop)], 0.0)) < 0:
                squares[lanes(stop)] = spread(0.0)
                stop += WIDTH
            for j in range(width if stop > first else 0):
                row, emphasis = self.points[j], self.metric.emphases[j]
                for start in range(first, stop, WIDTH):
                    at = lanes(start)
                    squares[at] = multiply_add(emphasis * row[at], row[at], squares[at])
            first = stop + WIDTH

    @compiled
    def _forget_squares(self) -> None:
        for vector in range(self.size):
            self.squares[vector] = _UNKNOWN

    @compiled
    def after_taking_out(self, vector: int, classes: int) -> None:
        self.squares[vector] = self.squares[self.size]

    @compiled
    def after_absorbing(self, vector: int, classes: int, kept: float, share: float) -> None:
        if self.merges:
            self.squares[vector] = _UNKNOWN

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        self.score(features.example, verdict)
        self.calibration.apply(verdict)

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        example, rival = features.example, verdict.best_but(label)
        self.calibration.update(verdict, label, weight)
        doubtful = verdict.probabilities[label] < 1 - _LEAST_DOUBT
        tunes = doubtful and not self.degree and self.metric.takes_chance()
        if tunes:
            self.tune_metric(example, verdict, label, min(weight, 1.0))
        self.age(example, verdict.classes, weight)
        if verdict.scores[label] - verdict.scores[rival] <= self.margin:
            for k in range(verdict.classes):
                self.steps[k] = weight * ((k == label) - (k == rival))
            self.squares[self.size] = _UNKNOWN
            self.add(example, verdict.classes)
        # Not sooner, for the emphases change only with the next event.
        if tunes:
            self._forget_squares()

    @compiled
    def make_up_for(self, width: int, classes: int) -> None:
        if self.merges:
            self.merge_into_partner(width, classes)
        elif self.projects:
            self._pursue(width, classes)

    @compiled
    def _pursue(self, width: int, classes: int) -> None:
        """Project the vector that was taken out onto the few that span most of it.

        This is matching pursuit, which needs no inverse that a moving metric would put out of date.
        """
        # `blend` holds each vector's product with what is left to project.
        left, lengths = self.blend, self.lengths
        for start in range(0, self.size, WIDTH):
            at, squares = lanes(start), spread(0.0)
            for j in range(width if self.degree else 0):
                squares += self.metric.weights[j] * self.points[j][at] * self.points[j][at]
            left[at], lengths[at] = self.values[at], self.kernel_of(squares) + 1e-300
        for _ in range(_PURSUIT_STEPS):
            for start in range(0, self.size, WIDTH):
                at = lanes(start)
                self.losses[at] = -left[at] / lengths[at] * left[at]
            best = first_least(self.losses, self.size)
            share = left[best] / lengths[best]
            self.absorb(best, classes, 1.0, share)
            for j in range(width):
                self.by_coordinate[j] = self.points[j, best]
            self.compare(self.by_coordinate, width)
            for start in range(0, self.size, WIDTH):
                left[lanes(start)] -= share * self.values[lanes(start)]

    def convert(self, conversion: Conversion) -> None:
        super().convert(conversion)
        self._forget_squares()

    def merge(self, merging: Merging[Self]) -> None:
        merging.of(lambda rule: rule.calibration).average_into(self.calibration)
        pool(self, merging, margin=1.0)
