"""Turns a margin learner's scores into probabilities, without changing which class wins."""

import math

from ..compiled import Floats, State, array, compiled
from ..compiled.lanes import squared
from .rule import CLASSES, Verdict

_RATE = 0.7
_MEMORY = 0.9995
_GENTLEST_SLOPE = 0.01
_LARGEST_BONUS = 30.0


class Calibration(State):
    """Platt's scaling, learned online for each winning class apart, so that rare classes fare well.

    The logits are `slope * score / typical margin`, and the winner's gets a bonus.
    """

    margin_total: float
    margin_count: float
    slopes: Floats = array(CLASSES, fill=1)
    bonuses: Floats = array(CLASSES)
    slope_squares: Floats = array(CLASSES, fill=1)
    bonus_squares: Floats = array(CLASSES, fill=1)

    @compiled
    def _unit(self) -> float:
        return self.margin_total / self.margin_count if self.margin_total > 1e-200 else 1.0

    @compiled
    def apply(self, verdict: Verdict) -> None:
        best = verdict.best()
        verdict.softmax(self.slopes[best] / self._unit())
        if verdict.scores[best] > verdict.scores[verdict.best_but(best)]:
            boost = math.exp(self.bonuses[best])
            total = 1 + verdict.probabilities[best] * (boost - 1)
            for k in range(verdict.classes):
                verdict.probabilities[k] *= (boost if k == best else 1.0) / total

    @compiled
    def update(self, verdict: Verdict, label: int, weight: float) -> None:
        """Take one adaptive step down the log loss of the verdict that `apply` completed."""
        best = verdict.best()
        margin = verdict.scores[best] - verdict.scores[verdict.best_but(best)]
        if not 0 < margin < math.inf or verdict.scores[label] == -math.inf:
            return
        unit, expected = self._unit(), 0.0
        for k in range(verdict.classes):
            expected += (
                verdict.probabilities[k] * verdict.scores[k] if verdict.probabilities[k] else 0.0
            )
        slope_gradient = weight * min(max((expected - verdict.scores[label]) / unit, -5.0), 5.0)
        bonus_gradient = weight * (verdict.probabilities[best] - (label == best))
        slope_square, bonus_square = squared(slope_gradient), squared(bonus_gradient)
        self.slope_squares[best] = _MEMORY * (self.slope_squares[best] - 1) + 1 + slope_square
        self.bonus_squares[best] = _MEMORY * (self.bonus_squares[best] - 1) + 1 + bonus_square
        slope = self.slopes[best] - _RATE * slope_gradient / math.sqrt(self.slope_squares[best])
        bonus = self.bonuses[best] - _RATE * bonus_gradient / math.sqrt(self.bonus_squares[best])
        self.slopes[best] = max(slope, _GENTLEST_SLOPE)
        self.bonuses[best] = min(max(bonus, 0.0), _LARGEST_BONUS)
        self.margin_total = _MEMORY * self.margin_total + (
            min(margin, 10 * unit) if self.margin_count > 8 else margin
        )
        self.margin_count = _MEMORY * self.margin_count + 1
