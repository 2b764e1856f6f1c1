"""What a pool of scores says beyond its areas: curves to draw, and the error of binning."""

from typing import Any, NamedTuple

import numpy as np

from ..compiled import Floats
from .ranking import NO_KEY, Pool, scores_of

_CURVE_POINTS = 100
_CALIBRATION_EDGES = np.array([0.001, 0.003, 0.01, 0.03, *np.arange(1, 10) / 10, 0.97, 0.99])


class Levels(NamedTuple):
    """Each distinct score from the highest down, with the weight of its events."""

    scores: Floats
    positives: Floats
    weights: Floats

    @classmethod
    def of(cls, pool: Pool) -> "Levels":
        keys, weights = pool.ranked()
        scored = keys != NO_KEY
        keys, weights = keys[scored], weights[scored] if len(weights) else np.ones(scored.sum())
        scores, level = np.unique(scores_of(keys), return_inverse=True)
        sums: Any = [np.bincount(level, w, len(scores)) for w in (weights * (keys & 1), weights)]
        return cls(scores[::-1], sums[0][::-1], sums[1][::-1])

    def auc_bound(self) -> float:
        """Half the share of positive-negative pairs that share a level."""
        negatives = self.weights - self.positives
        pairs = self.positives.sum() * negatives.sum()
        return float((self.positives * negatives).sum() / pairs / 2) if pairs else 0.0

    def precision_recall(self) -> dict[str, Any] | None:
        found, flagged = self.positives.cumsum(), self.weights.cumsum()
        if not len(found) or not found[-1]:
            return None
        steps = np.linspace(0, 1, _CURVE_POINTS + 1)
        rows = np.union1d(*(sums.searchsorted(steps * sums[-1]) for sums in (found, flagged)))
        return {
            "threshold": self.scores[rows].tolist(),
            "precision": (found[rows] / flagged[rows]).tolist(),
            "recall": (found[rows] / found[-1]).tolist(),
            "flagged": (flagged[rows] / flagged[-1]).tolist(),
        }

    def calibration(self) -> dict[str, Any] | None:
        if not len(self.scores):
            return None
        bins = _CALIBRATION_EDGES.searchsorted(self.scores, "right")
        columns = self.weights, self.weights * self.scores, self.positives
        weights, expected, observed = (np.bincount(bins, column) for column in columns)
        used = weights > 0
        return {
            "predicted": (expected[used] / weights[used]).tolist(),
            "observed": (observed[used] / weights[used]).tolist(),
            "weight": weights[used].tolist(),
        }
