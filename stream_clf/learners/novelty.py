"""Keeps runs of one label from earning trust that late labels would betray.

A model learns each label right after the one before, however late they both come. So whatever
echoes the latest labels looks good in training, and is useless if predictions are made far ahead.
"""

import numpy as np

from ..compiled import FloatMatrix, Floats, State, array, compiled
from ..compiled.lanes import WIDTH, lanes, spread, total
from ..features.example import COORDINATES, Example
from .rule import CLASSES

# How fast each view of the labels forgets. The first is the long view.
_RATES = np.array([0.002, 0.02, 0.15, 1.0])
_VIEWS = len(_RATES)
_SLOWEST_RATE = 0.001
_LEAST_SHARE = 1e-4
_MOST_NOVELTY = 20.0
# Correlations of consecutive events, between which runs go from ignored to taken as they are.
_UNRELATED, _CONTINUOUS = 0.4, 0.8


class Novelty(State):
    """An importance weight, under which a label is independent of those just before it.

    It is the label's share in the long view over its chance given the latest labels. Where
    consecutive events resemble each other it goes to 1: there the features show whether the
    latest lessons still apply, so members that go by nearness let go of them by themselves.
    """

    count: float
    shares: FloatMatrix = array(_VIEWS, CLASSES)
    mix: Floats = array(_VIEWS, fill=1 / _VIEWS)
    previous: Floats = array(COORDINATES)
    means: Floats = array(COORDINATES)
    mean_squared_step: float
    variance: float

    @compiled
    def learn(self, example: Example, label: int, classes: int) -> float:
        """Note a lesson and return its weight."""
        self.count += 1
        slowest = max(1 / (self.count + 1), _SLOWEST_RATE)
        usual, chance = self.shares[0, label] + _LEAST_SHARE, 0.0
        for view in range(_VIEWS):
            chance += self.mix[view] * (self.shares[view, label] + _LEAST_SHARE)
        for view in range(_VIEWS):
            posterior = self.mix[view] * (self.shares[view, label] + _LEAST_SHARE) / chance
            self.mix[view] += slowest * (posterior - self.mix[view])
            self.mix[view] += _LEAST_SHARE * (1 / _VIEWS - self.mix[view])
            rate = max(_RATES[view], 1 / self.count)
            for k in range(classes):
                # The floor keeps a class that has gone from decaying into denormals.
                share = self.shares[view, k]
                self.shares[view, k] = max(share + rate * ((k == label) - share), 1e-30)
        power = (_CONTINUOUS - self._correlation(example, slowest)) / (_CONTINUOUS - _UNRELATED)
        return float(min(usual / chance, _MOST_NOVELTY) ** min(max(power, 0.0), 1.0))

    @compiled
    def _correlation(self, example: Example, rate: float) -> float:
        steps, gaps = spread(0.0), spread(0.0)
        for start in range(0, example.width, WIDTH):
            at = lanes(start)
            step, gap = example.vector[at] - self.previous[at], example.vector[at] - self.means[at]
            steps += step * step
            gaps += gap * gap
            self.means[at] += rate * gap
            self.previous[at] = example.vector[at]
        self.mean_squared_step += rate * (total(steps) - self.mean_squared_step)
        self.variance += rate * (total(gaps) - self.variance)
        return 1 - self.mean_squared_step / (2 * self.variance) if self.variance > 1e-100 else 0.0
