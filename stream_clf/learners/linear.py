"""What learners with one weight for each class and feature have in common."""

from collections.abc import Hashable
from typing import Any, ClassVar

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


def convert_weights(weights: Any, intercepts: Any, conversion: Conversion) -> None:
    """Rewrite, in place, weights whose last axis is the slots and their intercepts."""
    intercepts += weights @ conversion.slot_shifts
    weights *= conversion.slot_factors


class LinearLearner(Learner):
    """A class's score is its intercept plus its weights times the event's raw values.

    That holds for values that are present and not clipped. A missing number stands at its mean.
    """

    _overshoot: ClassVar[float] = 1.0
    """How many times its lag behind one stream is added to a merge."""

    @property
    def weights(self) -> dict[Hashable, dict[str, float]]:
        """For each class, the weight of each feature, in the feature's own units."""
        with self._lock:
            slots = self._model.features.vocabulary.named_slots()
            rows = self._raw_coefficients()[0][:, list(slots.values())].tolist()
        named = (dict(zip(slots, row, strict=True)) for row in rows)
        return dict(zip(self._classes, named, strict=False))

    @property
    def intercept(self) -> dict[Hashable, float]:
        return dict(zip(self._classes, self._raw_coefficients()[1].tolist(), strict=False))

    def _raw_coefficients(self) -> tuple[FloatMatrix, Floats]:
        """The weights, as `[class, slot]` on raw values, and the intercepts."""
        with self._lock:
            weights, intercepts = self._scaled_coefficients()
            centres, gains = self._model.features.map_of(self._model.features.rows)
            return weights * gains, intercepts - weights @ (centres * gains)

    def _scaled_coefficients(self) -> tuple[FloatMatrix, Floats]:
        return self._rule_as(LinearRule).coefficients()

    def _learned(self) -> dict[str, Any]:
        return {"intercept": self.intercept}
