"""Kernel logistic regression on a budget, a member of `AutoClassifier`."""

import math
from typing import Self

import numpy as np

from ..compiled import FloatMatrix, Floats, Ints, array, compiled
from ..features.featurizer import Featurizer
from .matrices import dot, scale
from .pooling import pool, refine, relearn
from .rule import CLASSES, Merging, Verdict
from .sparse_support import SparseSupportRule
from .support import VECTORS
from .thinning import Thinning
from .vectors import combine

# Steps never get so small that the model could not follow drift.
_LEAST_RATE, _FIRST_RATE, _MOST_RATE = 0.6, 5.0, 12.0
_RATE_OF_THE_RATE, _MEMORY = 0.08, 0.999
_LARGEST_STEP = 2.0
_KEPT_AFTER_A_CHANGE = 0.4
_FADING_PERIOD = 16
_LONGEST_AVERAGE = 4000.0
_NOISY_RATE = 2.0
_SHARE_THAT_TELLS, _LEAST_PACE = 0.2, 0.1
_REVIEW_PACES = np.array([0.8, 0.4, 0.1])


class SoftKernelRule(SparseSupportRule):
    """Large steps learn fast but jitter, so it also scores by its coefficients' moving average."""

    thinning: Thinning
    # The coefficients less their moving average.
    recent: FloatMatrix = array(CLASSES, VECTORS)
    lessons: int
    slope_squares: float

    def __init__(self, budget: int) -> None:
        super().__init__(budget, learning_rate=_FIRST_RATE, thinning=Thinning())

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        self.score(features.example, verdict)
        verdict.softmax(1.0)

    @compiled
    def score_on_average(self, latest: Verdict, average: Verdict) -> None:
        unit = 1 / self.stiffness()
        for k in range(latest.classes):
            jitter = unit * dot(self.recent[k], self.values, self.size)
            average.scores[k] = latest.scores[k] - jitter

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        self.learn(features, verdict, label, weight, 1.0)

    @compiled
    def learn(
        self, features: Featurizer, verdict: Verdict, label: int, weight: float, novelty: float
    ) -> None:
        example, classes = features.example, verdict.classes
        self.age(example, classes, weight)
        doubt = 1 - verdict.probabilities[label]
        times = self.thinning.times(doubt)
        if times:
            weight = min(weight * times, _LARGEST_STEP / doubt)
            if self.metric.takes_chance():
                self.tune_metric(example, verdict, label, weight * novelty)
            for k in range(classes):
                self.steps[k] = weight * ((k == label) - verdict.probabilities[k])
                self.recent[k, self.size] = self.steps[k]
            self._tune_rate(verdict)
            self.add(example, classes)
        self.lessons += 1
        if self.lessons % _FADING_PERIOD == 0:
            kept = 1 - _FADING_PERIOD / min(_FADING_PERIOD + self.lessons / 2, _LONGEST_AVERAGE)
            for k in range(classes):
                scale(self.recent[k], kept, 0, self.size)

    @compiled
    def _tune_rate(self, verdict: Verdict) -> None:
        """The rate scales the scores too, so it falls where noise makes them overconfident."""
        slope = 0.0
        for k in range(verdict.classes):
            slope += self.steps[k] * verdict.scores[k]
        self.slope_squares = _MEMORY * self.slope_squares + slope * slope
        factor = math.exp(_RATE_OF_THE_RATE * slope / math.sqrt(self.slope_squares + 1))
        self.learning_rate = min(max(self.learning_rate * factor, _LEAST_RATE), _MOST_RATE)

    @compiled
    def loosen(self) -> None:
        """After a change: tone the scores down, and take large steps again."""
        rate = max(self.learning_rate, _FIRST_RATE)
        factor, self.learning_rate = _KEPT_AFTER_A_CHANGE * self.learning_rate / rate, rate
        for k in range(len(self.coefficients)):
            scale(self.coefficients[k], factor, 0, self.size)
            scale(self.recent[k], 0.0, 0, self.size)
        scale(self.masses, factor * factor, 0, self.size)
        self.metric.loosen()

    @compiled
    def after_taking_out(self, vector: int, classes: int) -> None:
        self.note_change(vector, 0.0)
        for k in range(classes):
            row = self.recent[k]
            row[vector], row[self.size] = row[self.size], row[vector]

    @compiled
    def after_absorbing(self, vector: int, classes: int, kept: float, share: float) -> None:
        self.note_change(vector, 1.0)
        for k in range(classes):
            row = self.recent[k]
            row[vector], row[self.size] = kept * row[vector] + share * row[self.size], 0.0

    @compiled
    def explain_recent(
        self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats
    ) -> None:
        combine(self.recent, self.size, mix, verdict.classes, self.blend)
        self.explain_blend(features, shares)

    def merge(self, merging: Merging[Self]) -> None:
        self.learning_rate = merging.mean(lambda rule: rule.learning_rate)
        self.lessons = merging.total(lambda rule: rule.lessons)
        pool(self, merging, self._cleanness())

    def _cleanness(self) -> float:
        return float(np.interp(self.learning_rate, [_NOISY_RATE, _FIRST_RATE], [0, 1]))

    def review(self, merging: Merging[Self], events: tuple[FloatMatrix, Ints, Floats]) -> None:
        """After a merge: learn some of the parts' events together, if they are enough to tell."""
        pace = min(len(events[0]) / self.lessons / _SHARE_THAT_TELLS, 1.0)
        if pace > _LEAST_PACE:
            paces = _REVIEW_PACES * (0.3 + 0.7 * self._cleanness())
            relearn(self, merging, events, paces)
            refine(self, merging, events, pace)
