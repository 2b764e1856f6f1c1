"""Rosenblatt's perceptron, optionally averaged as in Freund and Schapire (1999)."""

from typing import Self

import numpy as np

from ..compiled import FloatMatrix, Floats, Ints, array, compiled
from ..compiled.foreign import flattened
from ..features.example import Example
from ..features.featurizer import Featurizer
from . import parameters
from .calibration import Calibration
from .linear import LinearLearner, LinearRule, convert_weights
from .rule import CLASSES, Conversion, Merging, Rule, Verdict
from .sketch import Sketch
from .weights import Weights

# An average over time is held back by its early weights, so it gains from going further.
OVERSHOOT = 1.4


class PerceptronRule(LinearRule):
    """The average of the weights over time is `weights - lag_scale * lag`, so it costs no pass."""

    averaged: bool
    forgetting: float
    fit_intercept: bool = True

    weights: Weights
    intercepts: Floats = array(CLASSES)
    lag: Weights
    intercept_lag: Floats = array(CLASSES)
    lag_scale: float = 1.0
    averaged_weight: float
    mistakes: int
    latest: Verdict
    calibration: Calibration
    sketch: Sketch

    def __init__(self, sketch: Sketch) -> None:
        parts = {"weights": Weights(), "lag": Weights(), "latest": Verdict()}
        super().__init__(**parts, calibration=Calibration(), sketch=sketch)

    @compiled
    def expect(self, slots: Ints) -> None:
        self.weights.expect(slots)

    @compiled
    def score(self, example: Example, verdict: Verdict) -> None:
        """Put the last weights' scores in `latest`, and those that count in `verdict`."""
        self.score_latest(example, verdict.classes)
        if self.averaged:
            self.lag.score(example, verdict.classes, verdict.scores)
        for k in range(verdict.classes):
            score = self.latest.scores[k]
            if self.averaged:
                score -= self.lag_scale * (verdict.scores[k] + self.intercept_lag[k])
            verdict.scores[k] = score

    @compiled
    def score_latest(self, example: Example, classes: int) -> None:
        self.latest.classes = classes
        self.weights.score(example, classes, self.latest.scores)
        for k in range(classes):
            self.latest.scores[k] += self.intercepts[k]

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        self.score(features.example, verdict)
        self.calibration.apply(verdict)

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        self.sketch.note(features, verdict.classes, label, weight)
        self.calibration.update(verdict, label, weight)
        self.step(features.example, label, weight)

    @compiled
    def is_mistaken(self, label: int) -> bool:
        return bool(self.latest.scores[label] <= self.latest.scores[self.latest.best_but(label)])

    @compiled
    def step(self, example: Example, label: int, weight: float) -> None:
        past = (1 - self.forgetting) * self.averaged_weight
        if self.is_mistaken(label):
            self.mistakes += 1
            self._move(example, label, weight, past)
            self._move(example, self.latest.best_but(label), -weight, past)
        self.averaged_weight = past + weight
        if self.averaged and past:
            self.lag_scale *= past / self.averaged_weight
            if self.lag_scale < 1e-100:
                self.rescale_lag(self.lag_scale)

    @compiled
    def _move(self, example: Example, k: int, step: float, past: float) -> None:
        self.weights.add(example, k, step)
        self.intercepts[k] += step * self.fit_intercept
        if self.averaged and past:
            self.lag.add(example, k, step / self.lag_scale)
            self.intercept_lag[k] += step / self.lag_scale * self.fit_intercept

    @compiled
    def rescale_lag(self, factor: float) -> None:
        lag = flattened(self.lag.cells)
        for place in range(len(lag)):
            lag[place] *= factor
        for k in range(len(self.intercept_lag)):
            self.intercept_lag[k] *= factor
        self.lag_scale = 1.0

    @compiled
    def mean_weight(self, k: int, slot: int) -> float:
        place = self.weights.place(k, slot)
        return float(self.weights.read(place) - self.lag_scale * self.lag.read(place))

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        example = features.example
        for k in range(verdict.classes):
            for i in range(example.size if mix[k] else 0):
                shares[i] += mix[k] * self.mean_weight(k, example.slots[i]) * example.values[i]

    def coefficients(self) -> tuple[FloatMatrix, Floats]:
        scale = self.lag_scale
        weights = self.weights.matrix() - scale * self.lag.matrix()
        return weights, self.intercepts - scale * self.intercept_lag

    def shift(self, features: Featurizer, weights: FloatMatrix, intercepts: Floats) -> None:
        self.calibration.margin_total *= growth(self.coefficients()[0], weights)
        self.add(weights, intercepts)

    def add(self, weights: FloatMatrix, intercepts: Floats) -> None:
        self.weights.assign(self.weights.matrix() + weights)
        self.intercepts += intercepts

    def convert(self, conversion: Conversion) -> None:
        self.sketch.convert(conversion)
        for weights, intercepts in (self.weights, self.intercepts), (self.lag, self.intercept_lag):
            convert_weights(matrix := weights.matrix().copy(), intercepts, conversion)
            weights.assign(matrix)

    def merge(self, merging: Merging[Self]) -> None:
        """Average the last weights, and join the averages over time (McDonald et al., 2010)."""
        self.weights.assign(merging.mean(lambda rule: rule.weights.matrix()))
        self.intercepts[:] = merging.mean(lambda rule: rule.intercepts)
        self.mistakes = merging.total(lambda rule: rule.mistakes)
        merging.of(lambda rule: rule.calibration).average_into(self.calibration)
        self.sketch.merge(merging.of(lambda rule: rule.sketch))
        if self.averaged:
            self._merge_averages(merging)

    def _merge_averages(self, merging: Merging[Self]) -> None:
        # What is being forgotten cannot be subtracted, so then the averages are just averaged.
        join = merging.mean if self.forgetting else merging.total
        self.averaged_weight, self.lag_scale = join(lambda rule: rule.averaged_weight), 1.0
        weights = join(lambda rule: rule.averaged_weight * rule.coefficients()[0])
        intercepts = join(lambda rule: rule.averaged_weight * rule.coefficients()[1])
        self.lag.assign(self.weights.matrix() - weights / self.averaged_weight)
        self.intercept_lag[:] = self.intercepts - intercepts / self.averaged_weight


def growth(weights: FloatMatrix, shift: FloatMatrix) -> float:
    """About how much a shift widens the margins, which grow more slowly than the weights."""
    return float(np.sqrt(np.linalg.norm(weights + shift) / (np.linalg.norm(weights) or 1)))


class Perceptron(LinearLearner):
    """The multiclass perceptron.

    When the true class does not strictly lead, the event is added to its weights and taken from
    those of its strongest rival. So a tie counts as a mistake in learning; in predicting, it goes
    to the class seen first.

    Parameters
    ----------
    averaged
        Whether to predict with the average of the weights over time, which is far steadier.
    forgetting
        How fast that average forgets.
    fit_intercept
        Whether to learn an intercept.
    """

    name = "perceptron"
    _overshoot = OVERSHOOT

    averaged: bool = parameters.flag(False)
    forgetting: float = parameters.forgetting_rate()
    fit_intercept: bool = parameters.flag(True)

    def _new_rule(self) -> Rule:
        # The last weights of one stream are too noisy to be worth catching up with.
        return PerceptronRule(Sketch(wanted=self.scale and self.averaged))

    @property
    def mistakes(self) -> int:
        """How many events changed the weights."""
        return self._rule_as(PerceptronRule).mistakes
