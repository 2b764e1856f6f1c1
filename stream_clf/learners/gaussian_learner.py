"""What the learners built on moments have in common: their settings, means and covariances."""

import copy
from collections.abc import Hashable
from typing import Any

import numpy as np

from .capped import CappedLearner
from .covariances import AUTOMATIC, settle
from .gaussian import GaussianRule
from .model import Model


class GaussianLearner(CappedLearner):
    def _configure(self, model: Model) -> None:
        super()._configure(model)
        assert isinstance(model.rule, GaussianRule)
        moments, settings = model.rule.moments, self._moment_settings()
        changed = any(getattr(moments, name) != value for name, value in settings.items())
        for name, value in settings.items():
            setattr(moments, name, value)
        if changed and moments.events:
            settle(moments)

    def _moment_settings(self) -> dict[str, Any]:
        given = self._parameters()
        shrinkage = AUTOMATIC if given.get("shrinkage") is None else given["shrinkage"]
        return {"forgetting": float(given["forgetting"]), "shrinkage": float(shrinkage)}

    @property
    def _rule(self) -> GaussianRule:
        return self._rule_as(GaussianRule)


class Discriminant(GaussianLearner):
    def _covariances(self) -> list[dict[str, dict[str, float]]]:
        with self._lock:
            if not self._classes:
                return []
            moments = copy.deepcopy(self._rule.moments)
            coordinates = self._model.features.named_coordinates()
            settle(moments)
            moments.make_symmetric()
            tables = []
            for group in range(1 if moments.pooled else len(self._classes)):
                gaps = moments.total_gaps if moments.pooled else moments.gaps[group]
                roots = np.sqrt(np.maximum(moments.weight_of(group) - gaps, 1e-300))
                matrix = moments.scatter[group] / roots / roots[:, None]
                tables.append(
                    {
                        name: {other: row[d] for other, d in coordinates.items()}
                        for name, row in ((n, matrix[c].tolist()) for n, c in coordinates.items())
                    }
                )
            return tables

    @property
    def means(self) -> dict[Hashable, dict[str, float]]:
        """For each class, the mean of each feature; of a category, how often it is there."""
        with self._lock:
            named = self._model.features.named_coordinates()
            means = zip(self._classes, self._rule.moments.means.tolist(), strict=False)
            return {label: {name: row[c] for name, c in named.items()} for label, row in means}

    @property
    def priors(self) -> dict[Hashable, float]:
        """Each class's share of the weight that is remembered."""
        with self._lock:
            moments = self._rule.moments
            shares = moments.weights / (moments.total or 1)
            return dict(zip(self._classes, shares.tolist(), strict=False))

    def _learned(self) -> dict[str, Any]:
        return {"priors": self.priors}
