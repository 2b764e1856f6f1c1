"""What learners with one weight for each class and feature have in common."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ..compiled import FloatMatrix, Floats
from ..features.featurizer import Featurizer
from .base import Learner
from .rule import Conversion, Rule


class LinearRule(Rule):
    def coefficients(self) -> tuple[FloatMatrix, Floats]:
        """The weights, as `[class, slot]` on scaled values, and the intercepts."""
        raise NotImplementedError

    def strengths(self, features: Featurizer, classes: int) -> Floats:
        spreads: Floats = np.ptp(self.coefficients()[0][:classes], axis=0)
        return spreads


def convert(weights: Any, intercepts: Any, conversion: Conversion) -> None:
    """Rewrite, in place, weights whose last axis is the slots and their intercepts."""
    intercepts += weights @ conversion.slot_shifts
    weights *= conversion.slot_factors


class LinearLearner(Learner):
    """A class's score is its intercept plus its weights times the event's raw values.

    That holds for values that are present and not clipped. A missing number stands at its mean.
    """

    @property
    def weights(self) -> dict[Hashable, dict[str, float]]:
        """For each class, the weight of each feature, in the feature's own units."""
        slots = self._model.features.vocabulary.named_slots()
        rows = self._raw_coefficients()[0][:, list(slots.values())].tolist()
        return {
            c: dict(zip(slots, row, strict=True))
            for c, row in zip(self._classes, rows, strict=False)
        }

    @property
    def intercept(self) -> dict[Hashable, float]:
        return dict(zip(self._classes, self._raw_coefficients()[1].tolist(), strict=False))

    def _raw_coefficients(self) -> tuple[FloatMatrix, Floats]:
        rule, features = self._model.rule, self._model.features
        assert isinstance(rule, LinearRule)
        with self._lock:
            (weights, intercepts), (centres, gains) = (
                rule.coefficients(),
                features.map_of(features.rows),
            )
            return weights * gains, intercepts - weights @ (centres * gains)

    def _learned(self) -> dict[str, Any]:
        return {"intercept": self.intercept}
