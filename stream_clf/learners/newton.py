"""Logistic regression by an extended Kalman filter, the streaming form of Newton's method.

See de Vilmarest and Wintenberger (2021). Here the step is implicit: gradient and curvature are
taken where it ends, so that a confident mistake cannot overshoot.
"""

import math
from typing import Any, ClassVar, Self

import numpy as np

from ..compiled import FloatCube, FloatMatrix, Floats, Ints, array, compiled, scratch
from ..compiled.lanes import WIDTH, lanes, padded, squared
from ..features.example import COORDINATES
from ..features.featurizer import Featurizer
from . import parameters
from .capped import READ, WIDEST, CappedLearner, CappedRule
from .linear import LinearLearner
from .matrices import RowSum, add, dot
from .rule import CLASSES, Conversion, Merging, Rule, Verdict
from .sketch import Sketch

_PRIOR_VARIANCE = 2.0
_MOST_GAIN = 1e6
_HUGE = 1e3
_LEAST_DEBT = 0.02
# Each class's filter takes the others' weights as known, which would make it sure too soon.
_CURVATURE_AMONG_MANY = 0.5
_VALUES_THAT_FIX_A_SCALE = 256
_AT_ONCE = 8


class NewtonRule(CappedRule):
    """Place 0 is the intercept's, and place `c + 1` is coordinate `c`'s.

    Each class's weights have a covariance. Two classes have opposite weights, and share the first.
    """

    spare: ClassVar[int] = WIDTH

    prior_variance: float = _PRIOR_VARIANCE
    drift: float

    size: int
    classes: int
    weights: FloatMatrix = array(CLASSES, READ)
    covariances: FloatCube = array(CLASSES, READ, READ)
    # A covariance still lacks each waiting direction's outer product, times its factor. Adding
    # several at once takes a fraction of the time.
    waiting: Ints = array(CLASSES)
    directions: FloatCube = array(CLASSES, _AT_ONCE, READ)
    factors: FloatMatrix = array(CLASSES, _AT_ONCE)
    # The gradient that an unlikely class has been spared since its last step.
    debts: Floats = array(CLASSES)
    # The scaler's map that the weights are for.
    centres: Floats = array(COORDINATES)
    gains: Floats = array(COORDINATES, fill=1)

    sketch: Sketch
    sum: RowSum
    products: RowSum
    values: Floats = scratch(READ)
    direction: Floats = scratch(READ)
    parts: Floats = scratch(COORDINATES)

    def __init__(self, max_width: int, sketch: Sketch) -> None:
        super().__init__(max_width=max_width, sum=RowSum(), products=RowSum(), sketch=sketch)
        self.resize(READ, self.room())

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        reach = self.reach(features)
        self.values[0] = 1.0
        for c in range(reach):
            self.values[c + 1] = features.example.vector[c]
        for k in range(verdict.classes):
            verdict.scores[k] = dot(self.weights[k], self.values, padded(reach + 1))
        verdict.softmax(1.0)

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        self.sketch.note(features, verdict.classes, label, weight)
        self._admit(self.reach(features) + 1, verdict.classes)
        if self._follow_scaler(features):
            self.predict(features, verdict)
        self.sum.choose(self.values, 0, self.size)
        if self.drift:
            self._wander()
        if self.classes == 2:
            margin = verdict.scores[label] - verdict.scores[1 - label]
            step = self._step(0, margin, weight, 2.0)
            add(self.weights[label], step, self.direction, padded(self.size))
            add(self.weights[1 - label], -step, self.direction, padded(self.size))
            return
        for k in range(self.classes):
            chance, sign, times = verdict.probabilities[k], 1.0 if k == label else -1.0, 1.0
            if k != label and chance < _LEAST_DEBT:
                self.debts[k] += chance
                if self.debts[k] < _LEAST_DEBT:
                    continue
                self.debts[k] -= _LEAST_DEBT
                times = _LEAST_DEBT / chance
            margin = sign * math.log(max(chance, 1e-300) / max(1 - chance, 1e-16))
            step = self._step(k, margin, weight * times, 1.0)
            add(self.weights[k], sign * step, self.direction, padded(self.size))

    @compiled
    def _step(self, k: int, margin: float, weight: float, movers: float) -> float:
        """Narrow a covariance. Return how far along `direction` the weights are to move."""
        width, direction, covariance = padded(self.size), self.direction, self.covariances[k]
        self.sum.write_to(direction, covariance, width)
        for i in range(self.waiting[k]):
            earlier = self.directions[k, i]
            add(direction, self.factors[k, i] * dot(earlier, self.values, width), earlier, width)
        variance = movers * dot(direction, self.values, width)
        if not 0 < variance < math.inf:
            # Rounding has left the covariance indefinite, so it starts again.
            for i in range(self.size):
                for j in range(self.size):
                    covariance[i, j] = self._prior(i) if i == j else 0.0
            self.waiting[k] = 0
            return 0.0
        rise, miss = _implicit_step(margin, weight * variance)
        # Rounding would leave a covariance that shrank by more than this indefinite.
        gain = min(weight * variance * miss * (1 - miss), _MOST_GAIN)
        gain *= _CURVATURE_AMONG_MANY if self.classes > 2 else 1.0
        newest = self.waiting[k]
        self.factors[k, newest] = -movers * gain / (1 + gain) / variance
        for start in range(0, width, WIDTH):
            self.directions[k, newest][lanes(start)] = direction[lanes(start)]
        self.waiting[k] += 1
        if self.waiting[k] == _AT_ONCE:
            self._settle(k)
        return float(rise / variance)

    @compiled
    def _settle(self, k: int) -> None:
        covariance, directions = self.covariances[k], self.directions[k]
        self.products.choose(self.factors[k], 0, self.waiting[k])
        self.waiting[k] = 0
        for top in range(0, self.size, WIDTH):
            for start in range(0, self.size, WIDTH):
                self.products.add_tile(covariance, top, start, directions, directions)

    @compiled
    def _prior(self, place: int) -> float:
        # For huge unscaled values, a covariance would have to shrink by more than a float can.
        return self.prior_variance / max(1.0, squared(self.values[place] / _HUGE))

    @compiled
    def _matrices(self) -> int:
        return self.classes if self.classes > 2 else 1

    @compiled
    def _admit(self, size: int, classes: int) -> None:
        if size == self.size and classes == self.classes:
            return
        if self.classes == 2 and classes > 2:
            self._settle(0)
            for i in range(self.size):
                for j in range(self.size):
                    self.covariances[1, i, j] = self.covariances[0, i, j]
        for k in range(classes):
            for i in range(self.size if k < self.classes else 0, size):
                self.covariances[k, i, i] = self._prior(i)
        self.size, self.classes = size, classes

    @compiled
    def _wander(self) -> None:
        for k in range(self._matrices()):
            for i in range(self.size):
                # The bound is for weights that no event tells anything about.
                if self.covariances[k, i, i] < 100 * self.prior_variance:
                    self.covariances[k, i, i] += self.drift

    @compiled
    def _follow_scaler(self, features: Featurizer) -> bool:
        """Keep the same function of the raw values. Return whether any weight changed for it."""
        scaler, changed = features.scaler, False
        # Only the event's own features can have changed.
        is_sparse = features.example.size < self.size - 1
        for i in range(features.example.size if is_sparse else self.size - 1):
            c = features.projection.coordinates[features.example.slots[i]] if is_sparse else i
            if not 0 <= c < self.size - 1:
                continue
            if self.starts_afresh(features, c):
                self._doubt(c + 1)
            row = features.projection.rows[c]
            if row < 0:
                continue
            if scaler.centre[row] == self.centres[c] and scaler.gain[row] == self.gains[c]:
                continue
            # An early scale is a guess, which the prior should not be tied to.
            if scaler.count[row] > _VALUES_THAT_FIX_A_SCALE:
                shift = (scaler.centre[row] - self.centres[c]) * self.gains[c]
                self._rescale(c + 1, self.gains[c] / scaler.gain[row], shift)
                changed = True
            self.centres[c], self.gains[c] = scaler.centre[row], scaler.gain[row]
        return changed

    @compiled
    def _doubt(self, place: int) -> None:
        for k in range(self._matrices()):
            for i in range(self.size):
                self.covariances[k, place, i] = self.covariances[k, i, place] = 0.0
            self.covariances[k, place, place] = self.prior_variance
            for i in range(_AT_ONCE):
                self.directions[k, i, place] = 0.0

    @compiled
    def _rescale(self, place: int, factor: float, shift: float) -> None:
        """Rewrite all for values at one place of which the old are `factor * new + shift`."""
        for k in range(self.classes):
            _rewrite(self.weights[k], place, factor, shift)
        for k in range(self._matrices()):
            covariance = self.covariances[k]
            for i in range(self.size):
                covariance[0, i] += shift * covariance[place, i]
                covariance[place, i] *= factor
            for i in range(self.size):
                _rewrite(covariance[i], place, factor, shift)
            for i in range(self.waiting[k]):
                _rewrite(self.directions[k, i], place, factor, shift)

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        for c in range(len(self.parts)):
            self.parts[c] = 0.0
        for k in range(verdict.classes):
            for c in range(self.reach(features) if mix[k] else 0):
                self.parts[c] += mix[k] * self.weights[k, c + 1] * self.values[c + 1]
        features.projection.share_out(features.example, self.parts, shares)

    def slot_weights(self, features: Featurizer) -> FloatMatrix:
        return self.by_slot(features, self.weights[:, 1 : self.size])

    def strengths(self, features: Featurizer, classes: int) -> Floats:
        spreads: Floats = np.ptp(self.slot_weights(features)[:classes], axis=0)
        return spreads

    def shift(self, features: Featurizer, weights: FloatMatrix, intercepts: Floats) -> None:
        slots = features.own_coordinate_slots()
        self.weights[:, features.projection.coordinates[slots] + 1] += weights[:, slots]
        self.weights[:, 0] += intercepts

    def convert(self, conversion: Conversion) -> None:
        self.sketch.convert(conversion)
        factors = self.factors * (np.arange(_AT_ONCE) < self.waiting[:, None])
        self.covariances += self.directions.swapaxes(1, 2) @ (factors[..., None] * self.directions)
        self.waiting[:] = self.directions[:] = 0
        if self.classes == 2:
            self.covariances[1] = self.covariances[0]
        read = self.room() - self.spare
        places = np.where(self.places[:read] < 0, -1, self.places[:read] + 1)
        self.rearrange(READ, np.concatenate([[0], places, np.full(self.spare - 1, -1)]))
        change = np.eye(self.room())
        change[0, 1 : read + 1] = conversion.coordinate_shifts[:read]
        change[1 : read + 1, 1 : read + 1] *= conversion.coordinate_factors[:read]
        self.weights[:] = self.weights @ change.T
        self.covariances[:] = change @ self.covariances @ change.T

    def merge(self, merging: Merging[Self]) -> None:
        """Add up what each part has added to the precision, and weigh the weights by precision."""
        features, base = merging.features, merging.base
        self.size, self.classes = self.reach(features) + 1, max(merging.classes, 2)
        size = self.size
        self.covariances[:] = 0
        for k in range(self._matrices()):
            start = np.zeros(size) if base is None else base.weights[k, :size]
            shared = np.eye(size) / self.prior_variance if base is None else base.precision(k, size)
            gained, pull = np.zeros((size, size)), np.zeros(size)
            for part, share in zip(merging.parts, merging.shares, strict=True):
                # Under drift the shared past has faded, by an amount that is not known.
                say, precision = share if self.drift else 1.0, part.precision(k, size)
                gained += say * (precision - shared)
                pull += say * precision @ (part.weights[k, :size] - start)
            covariance = np.linalg.inv(shared + (gained if self.drift else _positive(gained)))
            self.covariances[k, :size, :size] = (covariance + covariance.T) / 2
            self.weights[k, :size] = start + covariance @ pull
        if self.classes == 2:
            self.weights[1] = -self.weights[0]
        self.centres, self.gains = features.map_of(features.projection.rows)
        self.adopt(features)
        self.sketch.merge(merging.of(lambda rule: rule.sketch))

    def precision(self, k: int, size: int) -> Any:
        covariance = self.covariances[k, :size, :size]
        return np.linalg.inv(
            covariance + np.diag((covariance.diagonal() == 0) * self.prior_variance)
        )


def _positive(matrix: FloatMatrix) -> Any:
    """The nearest matrix with no negative eigenvalue."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 0) @ vectors.T


@compiled
def _rewrite(row: Floats, place: int, factor: float, shift: float) -> None:
    row[0] += shift * row[place]
    row[place] *= factor


@compiled
def _implicit_step(margin: float, reach: float) -> tuple[float, float]:
    """Solve `rise = reach * miss`, where `miss = 1 / (1 + exp(margin + rise))`."""
    # From the curve's point of inflection, Newton's method cannot overshoot.
    rise, miss = min(max(-margin, 0.0), reach), 0.0
    for _ in range(50):
        miss = 1 / (1 + math.exp(margin + rise))
        change = (reach * miss - rise) / (1 + reach * miss * (1 - miss))
        rise += change
        if abs(change) < 1e-3:
            return rise, miss * (1 - change * (1 - miss))
    return rise, miss


class NewtonLogistic(CappedLearner, LinearLearner):
    """Logistic regression that takes a Newton step for each event, and so needs no learning rate.

    Parameters
    ----------
    prior_variance
        The variance of each scaled weight before any event; the larger, the less penalised.
    drift
        The variance that each weight gains with each event. Above 0, the model follows change.
    max_width
        The most coordinates. Features beyond three quarters of them share the rest.
    """

    name = "newton"
    _matrices_per_class = 1

    prior_variance: float = parameters.between(_PRIOR_VARIANCE, 1e-12, 1e12, fixed=True)
    drift: float = parameters.between(0.0, 0, 1)
    max_width: int = parameters.whole(256, 8, WIDEST)

    def _new_rule(self) -> Rule:
        return NewtonRule(self.max_width, Sketch(wanted=self.scale))

    def _scaled_coefficients(self) -> tuple[FloatMatrix, Floats]:
        rule = self._rule_as(NewtonRule)
        return rule.slot_weights(self._model.features), rule.weights[:, 0]
