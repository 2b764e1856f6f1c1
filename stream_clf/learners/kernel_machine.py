"""The maths of the kernel perceptron and the kernel SVM: kernels, budgets and margins."""

from typing import Any, Self

import numpy as np

from ..compiled import Floats, array, compiled, scratch
from ..compiled.lanes import WIDTH, Lanes, lanes, maximum, minimum, spread
from ..features.example import COORDINATES
from ..features.featurizer import Featurizer
from .calibration import Calibration
from .pooling import pool, relearn
from .recent import Recent, Singles
from .rule import Conversion, Merging, Verdict
from .sparse_support import SparseSupportRule
from .support import VECTORS
from .vectors import convert_points, fall, first_least

_PURSUIT_STEPS = 8
_LARGEST_BASE = 1e12
_LEAST_DOUBT = 0.05
# A merge learns the parts' recent events again, if they are this share of all.
_LEAST_SHARE, _REVIEW_PACES = 0.02, np.array([0.9, 0.6, 0.4, 0.2, 0.08, 0.03, 0.01])


class MarginRule(SparseSupportRule):
    """An event whose class leads by no more than `margin` is stored, for it and against its rival.

    A `degree` above 0 makes the kernel `(gamma * x . z + coef0) ** degree`.
    """

    margin: float
    degree: int
    coef0: float
    projects: bool
    calibration: Calibration
    recent: Recent
    lengths: Floats = scratch(VECTORS)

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
        if self.degree:
            self.find_present(query, width)
            self.present.write_to(self.sums, self.points, self.size)
        else:
            self.find_distances(query, width)

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        self.score(features.example, verdict)
        self.calibration.apply(verdict)

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        example, rival = features.example, verdict.best_but(label)
        self.recent.note(example, label, weight)
        self.calibration.update(verdict, label, weight)
        doubtful = verdict.probabilities[label] < 1 - _LEAST_DOUBT
        if doubtful and not self.degree and self.metric.takes_chance():
            self.tune_metric(example, verdict, label, min(weight, 1.0))
        self.age(example, verdict.classes, weight)
        if verdict.scores[label] - verdict.scores[rival] <= self.margin:
            for k in range(verdict.classes):
                self.steps[k] = weight * ((k == label) - (k == rival))
            self.add(example, verdict.classes)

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
        convert_points(self.recent.points.T, conversion)

    def merge(self, merging: Merging[Self]) -> None:
        merging.of(lambda rule: rule.calibration).average_into(self.calibration)
        events = self.recent.merge(merging.of(lambda rule: rule.recent))
        is_rehearsed = pool(self, merging, margin=1.0)
        if not is_rehearsed and len(events[0]) > _LEAST_SHARE * merging.features.events:
            # Steps that never settle would undo the smoothness of the mean.
            relearn(self, merging, events, _REVIEW_PACES / (1 if self.settling else 3), margin=1.0)


class CompactMarginRule(MarginRule):
    """Stores vectors in half the bytes. Scaled values fit, and all sums are still of doubles."""

    points: Singles = array(COORDINATES, VECTORS)
