"""What the kernel perceptron and the kernel SVM have in common: kernels, budgets and margins."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from ..compiled import Floats, compiled, scratch
from ..compiled.lanes import WIDTH, Lanes, lanes, maximum, minimum, spread
from ..features.featurizer import Featurizer
from . import parameters
from .base import Learner
from .calibration import Calibration
from .model import Model
from .pooling import pool
from .rule import Merging, Verdict
from .support import VECTORS, SupportRule
from .vectors import fall, first_least, measure

_PURSUIT_STEPS = 8
_LARGEST_BASE = 1e12
_LEAST_DOUBT = 0.05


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
        weights = self.metric.weights
        measure(self.points, self.size, query, weights, 0 if self.degree else width, self.sums)
        for j in range(width if self.degree else 0):
            row, factor = self.points[j], weights[j] * query[j]
            for start in range(0, self.size if factor else 0, WIDTH):
                self.sums[lanes(start)] += factor * row[lanes(start)]

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        self.score(features.example, verdict)
        self.calibration.apply(verdict)

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        example, rival = features.example, verdict.best_but(label)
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

    def merge(self, merging: Merging[Self]) -> None:
        self.calibration.merge(merging.of(lambda rule: rule.calibration))
        pool(self, merging, margin=1.0)


class SupportVector(NamedTuple):
    features: dict[str, float]
    """In the features' own units."""
    coefficients: dict[Hashable, float]
    """What each class's score gains for each unit of the kernel's value."""


class KernelLearner(Learner):
    kernel: str = parameters.choice("rbf", "linear", "polynomial")
    gamma: float | None = parameters.between(None, 1e-30, 1e30, fixed=True)
    degree: int = parameters.whole(3, 1, 8)
    coef0: float = parameters.between(1.0, 0, 1e6, fixed=True)
    budget: int = parameters.whole(500, 2, 100_000)
    maintenance: str = parameters.choice("merge", "project", "remove")
    forgetting: float = parameters.forgetting_rate()
    max_width: int = parameters.whole(1024, 8, 2**16)

    def _max_width(self) -> int:
        return self.max_width

    def _configure(self, model: Model) -> None:
        super()._configure(model)
        rule = self._rule
        rule.degree = {"rbf": 0, "linear": 1, "polynomial": self.degree}[self.kernel]
        rule.metric.fixed = self.gamma or 0.0
        # No point between two vectors stands in for both unless the kernel is Gaussian.
        rule.merges = self.maintenance == "merge" and self.kernel == "rbf"
        rule.projects = self.maintenance != "remove"

    @property
    def _rule(self) -> MarginRule:
        rule = self._model.rule
        assert isinstance(rule, MarginRule)
        return rule

    @property
    def support_vectors(self) -> list[SupportVector]:
        """The stored vectors. After merging, they lie between the events that made them."""
        with self._lock:
            features, (points, coefficients) = self._model.features, self._rule.vectors()
            named = features.named_coordinates()
            centres, gains = features.map_of(features.projection.rows)
            rows = (points / gains + centres)[:, list(named.values())].tolist()
            return [
                SupportVector(
                    dict(zip(named, row, strict=True)),
                    dict(zip(self._classes, weights, strict=False)),
                )
                for row, weights in zip(rows, coefficients.tolist(), strict=True)
            ]

    @property
    def gammas(self) -> dict[str, float]:
        """Each feature's weight in the kernel, in the feature's own units."""
        with self._lock:
            features, scaled = self._model.features, self._rule.metric.current_weights()
            weights = scaled * np.square(features.map_of(features.projection.rows)[1])
            return {name: float(weights[j]) for name, j in features.named_coordinates().items()}

    def _learned(self) -> dict[str, Any]:
        return {"support_vectors": self._rule.size}
