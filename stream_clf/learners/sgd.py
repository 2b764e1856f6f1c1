"""Adaptive gradient steps on a linear model, for any loss.

This is FTRL-Proximal (McMahan et al., "Ad click prediction: a view from the trenches", 2013),
which without penalties is AdaGrad. A weight follows from two sums and the penalties so far, so
an absent feature is penalised exactly and at no cost.
"""

import math
from typing import Any, Self

import numpy as np

from ..compiled import FloatMatrix, Floats, Ints, array, compiled, inlined, scratch
from ..compiled.foreign import flattened
from ..compiled.lanes import (
    WIDTH,
    Lanes,
    lanes,
    maximum,
    minimum,
    multiply_add,
    scattered,
    sqrt,
    where,
)
from ..features.example import SLOTS, Example
from ..features.featurizer import Featurizer
from . import parameters
from .class_weights import ClassWeighted
from .linear import LinearLearner, LinearRule, convert_weights
from .rule import CLASSES, Conversion, Merging, Verdict
from .sketch import Sketch
from .weights import Weights, score_with

# Keeps the first steps of a feature in proportion to their gradients.
_LEAST_STIFFNESS = 0.25
_LEAST_SQUARE = _LEAST_STIFFNESS**2
_NORM_MEMORY = 10_000.0


class Stiffness(Weights):
    cells: FloatMatrix = array(CLASSES, SLOTS, fill=_LEAST_STIFFNESS)


class GradientRule(LinearRule):
    """A subclass works out its loss's slope by each class's score, and calls `descend` or
    `descend_all`.

    With two classes only row 1 is used: the scores are minus and plus half of its product.
    """

    learning_rate: float
    l1: float
    l2: float
    forgetting: float
    fit_intercept: bool = True

    sketch: Sketch
    binary: bool = True
    l1_so_far: float
    l2_so_far: float
    norm_count: float
    mean_squared_norm: float
    inverse_rate: float
    # The root of the summed squared gradients, each over the learning rate of its time.
    stiffness: Stiffness
    # Before penalties.
    weights: Weights
    intercept_stiffness: Floats = array(CLASSES, fill=_LEAST_STIFFNESS)
    intercepts: Floats = array(CLASSES)
    slopes: Floats = scratch(CLASSES)

    def __init__(self, **values: Any) -> None:
        super().__init__(stiffness=Stiffness(), weights=Weights(), **values)

    @inlined
    def read(self, at: Lanes) -> Lanes:
        """The weights at these places, after penalties."""
        return self._penalised(self.weights.read(at), self.stiffness.read(at))

    @compiled
    def _penalised(self, weights: Lanes, stiffness: Lanes) -> Lanes:
        pull = weights * stiffness
        shrinkage = minimum(maximum(pull, -self.l1_so_far), self.l1_so_far)
        return (pull - shrinkage) / (stiffness + self.l2_so_far)

    @compiled
    def expect(self, slots: Ints) -> None:
        if self.binary:
            self.weights.expect_class(1, slots)
            self.stiffness.expect_class(1, slots)
        else:
            self.weights.expect(slots)

    @compiled
    def score(self, example: Example, verdict: Verdict) -> None:
        end = 2 if self.binary else verdict.classes
        if self.l1_so_far + self.l2_so_far:
            score_with(self, self.weights, example, int(self.binary), end, verdict.scores)
        else:
            score_with(self.weights, self.weights, example, int(self.binary), end, verdict.scores)
        if self.binary:
            half = 0.5 * (verdict.scores[1] + self.intercepts[1])
            verdict.scores[0], verdict.scores[1] = -half, half
            for k in range(2, verdict.classes):
                verdict.scores[k] = 0.0
        else:
            for k in range(end):
                verdict.scores[k] += self.intercepts[k]

    @compiled
    def begin_step(self, example: Example, classes: int) -> None:
        if self.binary and classes > 2:
            self._unfold()
        self.norm_count = min(self.norm_count + 1, _NORM_MEMORY)
        squared_norm = min(example.squared_norm(), 1e3 * (self.mean_squared_norm or math.inf))
        self.mean_squared_norm += (squared_norm + 1 - self.mean_squared_norm) / self.norm_count
        self.inverse_rate = sqrt(self.mean_squared_norm) / self.learning_rate

    @compiled
    def descend(self, example: Example, k: int, slope: float) -> None:
        """Step the weights of class `k`, whose score the loss rises with at this slope."""
        self._descend(example, k, slope, example.size)

    @compiled
    def descend_all(self, example: Example, classes: int) -> None:
        """Step every class by its entry in `slopes`."""
        in_lanes = self.weights.classes_in_lanes(classes)
        for k in range(classes):
            self._descend(example, k, self.slopes[k], example.size * (k >= in_lanes))
        for i in range(example.dense, example.size if in_lanes else 0):
            row = self.weights.slot_start(example.slots[i])
            for k in range(0, in_lanes, WIDTH):
                self._step(0, lanes(row + k), self.slopes[lanes(k)] * example.values[i])

    @inlined
    def _descend(self, example: Example, k: int, slope: float, size: int) -> None:
        """Step the intercept, the dense features, and the others up to `size`."""
        if slope == 0 or (self.binary and k == 0):
            return
        values, row = example.values, self.weights.dense_start(k)
        for start in range(0, example.dense, WIDTH):
            self._step(row, lanes(start), slope * values[lanes(start)])
        if self.weights.is_by_slot():
            for i in range(example.dense, size):
                self._step(k, self.weights.slot_start(example.slots[i]), slope * values[i])
        else:
            for start in range(example.dense, size, WIDTH):
                self._step(row, scattered(example.slots, start), slope * values[lanes(start)])
        if self.fit_intercept:
            self.intercept_stiffness[k] = self._stiffened(self.intercept_stiffness[k], slope)
            self.intercepts[k] -= slope / self.intercept_stiffness[k]

    @inlined
    def _step(self, origin: int, at: Lanes, gradient: Lanes) -> None:
        weights = flattened(self.weights.cells)[origin:]
        stiffness = flattened(self.stiffness.cells)[origin:]
        weight, old = weights[at], stiffness[at]
        new = where(gradient == 0, old, self._stiffened(old, gradient))
        if self.l1_so_far + self.l2_so_far:
            gradient = multiply_add(new - old, weight - self._penalised(weight, old), gradient)
        weights[at], stiffness[at] = weight - gradient / new, new

    @compiled
    def _stiffened(self, stiffness: Lanes, gradient: Lanes) -> Lanes:
        step = gradient * self.inverse_rate
        kept = (1 - self.forgetting) * stiffness * stiffness + self.forgetting * _LEAST_SQUARE
        return sqrt(multiply_add(step, step, kept))

    @compiled
    def end_step(self, weight: float) -> None:
        self.l1_so_far += self.l1 * weight
        self.l2_so_far += self.l2 * weight

    @compiled
    def _unfold(self) -> None:
        """Give each of the two classes its own half of the weights."""
        self.binary = False
        weights, stiffness = flattened(self.weights.cells), flattened(self.stiffness.cells)
        for slot in range(self.weights.cells.shape[1]):
            first, second = self.weights.place(0, slot), self.weights.place(1, slot)
            weight, bound = weights[second], self.l1_so_far / stiffness[second]
            half = 0.5 * (weight + min(max(weight, -bound), bound))
            weights[first], weights[second] = -half, half
            stiffness[first] = stiffness[second]
        self.intercepts[0], self.intercepts[1] = -0.5 * self.intercepts[1], 0.5 * self.intercepts[1]
        self.intercept_stiffness[0] = self.intercept_stiffness[1]

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        example = features.example
        for k in range(verdict.classes):
            factor = mix[k] if not self.binary else 0.5 * (mix[1] - mix[0]) * (k == 1)
            for i in range(example.size if factor else 0):
                weight = self.read(self.weights.place(k, example.slots[i]))
                shares[i] += factor * weight * example.values[i]

    def coefficients(self) -> tuple[FloatMatrix, Floats]:
        weights = self._penalised(self.weights.matrix(), self.stiffness.matrix())
        intercepts = self.intercepts.copy()
        if self.binary:
            for values in (weights, intercepts):
                values[1] *= 0.5
                values[0] = 0.0 - values[1]
        return weights, intercepts

    def _assign(self, weights: FloatMatrix, intercepts: Floats) -> None:
        penalties = weights * self.l2_so_far + np.sign(weights) * self.l1_so_far
        self.weights.assign(weights + penalties / self.stiffness.matrix())
        self.intercepts[:] = intercepts

    def shift(self, features: Featurizer, weights: FloatMatrix, intercepts: Floats) -> None:
        self._assign(*map(np.add, self.coefficients(), (weights, intercepts)))

    def convert(self, conversion: Conversion) -> None:
        self.sketch.convert(conversion)
        weights, intercepts = self.coefficients()
        convert_weights(weights, intercepts, conversion)
        if self.binary:
            self.binary = False
            stiffness = self.stiffness.matrix().copy()
            stiffness[0] = stiffness[1]
            self.stiffness.assign(stiffness)
            self.intercept_stiffness[0] = self.intercept_stiffness[1]
        self._assign(weights, intercepts)

    def merge(self, merging: Merging[Self]) -> None:
        """Average each weight by the squared gradients behind it (Agarwal et al., 2014)."""
        weights, stiffness = _pooled(
            merging.of(lambda r: (r.coefficients()[0], r.stiffness.matrix()))
        )
        self.stiffness.assign(stiffness)
        intercepts, self.intercept_stiffness[:] = _pooled(
            merging.of(lambda r: (r.intercepts, r.intercept_stiffness))
        )
        self.sketch.merge(merging.of(lambda rule: rule.sketch))
        self.l1_so_far = merging.total(lambda rule: rule.l1_so_far)
        self.l2_so_far = merging.total(lambda rule: rule.l2_so_far)
        self.mean_squared_norm = merging.mean(lambda rule: rule.mean_squared_norm)
        self.binary = merging.classes <= 2
        if self.binary:
            for values in (weights, intercepts):
                values[0], values[1] = 0.0, values[1] - values[0]
        self._assign(weights, intercepts)


def _pooled(merging: Merging[tuple[Any, Any]]) -> tuple[Any, Any]:
    """Merge pairs of weights and their stiffness."""
    before = _LEAST_SQUARE if merging.base is None else merging.base[1] ** 2
    # With forgetting the stiffness can fall, so a part always keeps some say.
    says = [np.maximum(stiffness**2 - before, 1e-3 * before) for _, stiffness in merging.parts]
    weights = sum(say * part[0] for say, part in zip(says, merging.parts, strict=True)) / sum(says)
    return weights, np.sqrt(before + sum(says) / len(says))


class GradientLearner(ClassWeighted, LinearLearner):
    learning_rate: float = parameters.between(2.0, 1e-12, 1e6)
    l1: float = parameters.between(0.0, 0, 1e6)
    l2: float = parameters.between(0.0, 0, 1e6)
    forgetting: float = parameters.forgetting_rate()
    fit_intercept: bool = parameters.flag(True)
