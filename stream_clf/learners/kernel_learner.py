"""The parameters and attributes that the kernel perceptron and the kernel SVM have in common."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from . import parameters
from .base import Learner
from .kernel_machine import CompactMarginRule, MarginRule
from .model import Model
from .recent import Recent


class SupportVector(NamedTuple):
    features: dict[str, float]
    """In the features' own units."""
    coefficients: dict[Hashable, float]
    """What each class's score gains for each unit of the kernel's value."""


class KernelLearner(Learner):
    kernel: str = parameters.choice("rbf", "linear", "polynomial")
    gamma: float | None = parameters.between(None, 1e-30, 1e30, fixed=True)
    degree: int = parameters.whole(3, 1, 8)
    coef0: float = parameters.between(1.0, 0, 1e6, fixed=True)
    budget: int = parameters.whole(500, 2, 100_000)
    maintenance: str = parameters.choice("merge", "project", "remove")
    forgetting: float = parameters.forgetting_rate()
    max_width: int = parameters.whole(1024, 8, 2**16)

    def _margin_rule(self, **values: float) -> MarginRule:
        # With a given `gamma`, the scores are the textbook's to the last digits.
        is_compact = self.scale and self.gamma is None
        kind = CompactMarginRule if is_compact else MarginRule
        return kind(self.budget, recent=Recent(wanted=is_compact), **values)

    def _configure(self, model: Model) -> None:
        super()._configure(model)
        rule = self._rule
        rule.degree = {"rbf": 0, "linear": 1, "polynomial": self.degree}[self.kernel]
        rule.metric.fixed = self.gamma or 0.0
        # No point between two vectors stands in for both unless the kernel is Gaussian.
        rule.merges = self.maintenance == "merge" and self.kernel == "rbf"
        rule.projects = self.maintenance != "remove"

    @property
    def _rule(self) -> MarginRule:
        return self._rule_as(MarginRule)

    @property
    def support_vectors(self) -> list[SupportVector]:
        """The stored vectors. After merging, they lie between the events that made them."""
        with self._lock:
            features, (points, coefficients) = self._model.features, self._rule.vectors()
            named = features.named_coordinates()
            centres, gains = features.map_of(features.projection.rows)
            rows = (points / gains + centres)[:, list(named.values())].tolist()
            return [
                SupportVector(
                    dict(zip(named, row, strict=True)),
                    dict(zip(self._classes, weights, strict=False)),
                )
                for row, weights in zip(rows, coefficients.tolist(), strict=True)
            ]

    @property
    def gammas(self) -> dict[str, float]:
        """Each feature's weight in the kernel, in the feature's own units."""
        with self._lock:
            features, scaled = self._model.features, self._rule.metric.current_weights()
            weights = scaled * np.square(features.map_of(features.projection.rows)[1])
            return {name: float(weights[j]) for name, j in features.named_coordinates().items()}

    def _learned(self) -> dict[str, Any]:
        return {"support_vectors": self._rule.size}
