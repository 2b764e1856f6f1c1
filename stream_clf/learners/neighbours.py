"""A vote of the latest events, by how near and how recent each is; a member of `AutoClassifier`.

The metric and the worth of recency follow the gradient of the log loss, as in neighbourhood
components analysis (Goldberger et al., 2004).
"""

import math
from typing import Self

import numpy as np

from ..compiled import FloatMatrix, Floats, Ints, array, compiled, scratch
from ..compiled.exponential import exp
from ..compiled.lanes import WIDTH, Lanes, lanes, spread, total, where
from ..features.example import COORDINATES
from ..features.featurizer import Featurizer
from .matrices import dot
from .metric import Metric
from .rule import CLASSES, Conversion, Merging, Rule, Verdict
from .vectors import convert_points, measure

WINDOW = 384

_POWER = 8
_FLOOR = 0.01  # the probability that is spread evenly over the classes
_LEAST_DOUBT = 0.05
_RECENCY_RATE, _MOST_RECENCY, _MEMORY = 0.1, 4.0, 0.9995
_TINY = 1e-200
# Twice over, so that a stretch of it lines up with the ring wherever the newest event is.
_LOG_AGES = np.log(np.tile(np.arange(WINDOW, 0, -1), 2))


@compiled
def _to_the_power(nearness: Lanes) -> Lanes:
    square = nearness * nearness
    return (square * square) * (square * square)


class NeighbourRule(Rule):
    """An event's say is `(1 + distance) ** -8 * age ** -recency`. Scores are log probabilities."""

    metric: Metric
    size: int
    newest: int = -1
    points: FloatMatrix = array(COORDINATES, WINDOW)
    # An event's weight, in the row of its class.
    ballots: FloatMatrix = array(CLASSES, WINDOW)
    weights: Floats = array(WINDOW)
    recency: float
    recency_squares: float
    log_ages: Floats = array(2 * WINDOW)
    freshness: Floats = array(2 * WINDOW, fill=1)

    nearness: Floats = scratch(WINDOW)
    says: Floats = scratch(WINDOW)
    work: Floats = scratch(WINDOW)
    mass: float = scratch()
    parts: Floats = scratch(COORDINATES)

    def __init__(self) -> None:
        super().__init__(metric=Metric(), log_ages=_LOG_AGES.copy())

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        example, metric, turn = features.example, self.metric, WINDOW - 1 - self.newest
        metric.refresh(example.width)
        measure(self.points, self.size, example.vector, metric.weights, metric.width, self.work)
        for start in range(0, self.size, WIDTH):
            at = lanes(start)
            self.nearness[at] = nearness = 1 / (1 + self.work[at])
            self.says[at] = _to_the_power(nearness) * self.freshness[lanes(start + turn)]
        self.mass = dot(self.weights, self.says, self.size) + _TINY
        for k in range(verdict.classes):
            verdict.probabilities[k] = self._chance(k, self.says, self.mass, verdict.classes)
            verdict.scores[k] = math.log(verdict.probabilities[k])

    @compiled
    def _chance(self, k: int, says: Floats, mass: float, classes: int) -> float:
        return (1 - _FLOOR) * dot(self.ballots[k], says, self.size) / mass + _FLOOR / classes

    @compiled
    def learn(
        self, features: Featurizer, verdict: Verdict, label: int, weight: float, novelty: float
    ) -> None:
        example = features.example
        self.metric.observe(example)
        if verdict.probabilities[label] < 1 - _LEAST_DOUBT and self.metric.takes_chance():
            self._tune(features, verdict, label, weight * novelty)
        self.newest = new = (self.newest + 1) % WINDOW
        self.size = max(self.size, new + 1)
        for j in range(self.metric.width):
            self.points[j, new] = example.vector[j]
        for k in range(verdict.classes):
            self.ballots[k, new] = weight * (k == label)
        self.weights[new] = weight

    @compiled
    def _tune(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        chance, turn, slopes = verdict.probabilities[label], WINDOW - 1 - self.newest, spread(0.0)
        share, factor = chance - _FLOOR / verdict.classes, weight / (self.mass * chance)
        for start in range(0, self.size, WIDTH):
            at = lanes(start)
            pull = factor * self.says[at] * (self.ballots[label][at] - share * self.weights[at])
            slopes += pull * self.log_ages[lanes(start + turn)]
            self.work[at] = _POWER * pull * self.nearness[at]
        self.metric.learn(features.example, self.points, self.size, self.work)
        slope = total(slopes)
        self.recency_squares = _MEMORY * self.recency_squares + slope * slope
        step = _RECENCY_RATE * slope / math.sqrt(self.recency_squares + 1)
        self.recency = min(max(self.recency - step, 0.0), _MOST_RECENCY)
        for start in range(0, WINDOW, WIDTH):
            freshness = exp(-self.recency * self.log_ages[lanes(start)])
            self.freshness[lanes(start)] = self.freshness[lanes(start + WINDOW)] = freshness

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        """A feature's part is what the scores would lose without it."""
        example, turn = features.example, WINDOW - 1 - self.newest
        for j in range(example.width):
            self.parts[j], value = 0.0, example.vector[j]
            if value == 0 or j >= self.metric.width:
                continue
            for start in range(0, self.size, WIDTH):
                at = lanes(start)
                change = self.metric.weights[j] * value * (2 * self.points[j][at] - value)
                far = 1 / self.nearness[at] + change
                nearness = where(far > 1, 1 / far, 1.0)
                self.work[at] = _to_the_power(nearness) * self.freshness[lanes(start + turn)]
            mass = dot(self.weights, self.work, self.size) + _TINY
            for k in range(verdict.classes):
                if mix[k]:
                    without = math.log(self._chance(k, self.work, mass, verdict.classes))
                    self.parts[j] += mix[k] * (verdict.scores[k] - without)
        features.projection.share_out(example, self.parts, shares)

    def strengths(self, features: Featurizer, classes: int) -> Floats:
        """How far the classes' means in the window lie apart, by the metric."""
        ballots = self.ballots[self.ballots.any(axis=1)]
        means = self.points @ ballots.T / ballots.sum(axis=1)
        gaps = np.ptp(means, axis=1) * np.sqrt(self.metric.current_weights())
        strengths: Floats = np.append(gaps, 0)[features.projection.coordinates]
        return strengths

    def convert(self, conversion: Conversion) -> None:
        convert_points(self.points, conversion)

    def merge(self, merging: Merging[Self]) -> None:
        """Keep the newest events of all the parts."""
        self.metric.merge(merging.of(lambda rule: rule.metric))
        self.recency = merging.mean(lambda rule: rule.recency)
        self.freshness[:] = np.exp(-self.recency * self.log_ages)
        ages = np.concatenate([part._ages() for part in merging.parts])
        self.size = min(int(np.isfinite(ages).sum()), WINDOW)
        self.newest, kept = self.size - 1, np.argsort(ages, kind="stable")[: self.size][::-1]
        for name in ("points", "ballots", "weights"):
            pooled = np.concatenate([getattr(part, name) for part in merging.parts], axis=-1)
            getattr(self, name)[..., : self.size] = pooled[..., kept]

    def latest(self, count: int) -> tuple[FloatMatrix, Ints, Floats]:
        """The points, labels and weights of up to this many of the newest events."""
        kept = self._ages() < count
        return self.points.T[kept], self.ballots.argmax(axis=0)[kept], self.weights[kept]

    def _ages(self) -> Floats:
        places = np.arange(WINDOW)
        return np.where(places < self.size, (self.newest - places) % WINDOW, np.inf)
