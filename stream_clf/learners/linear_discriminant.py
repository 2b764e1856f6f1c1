"""Linear discriminant analysis (Fisher, 1936): Gaussian classes that share one covariance."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from ..compiled import FloatCube, FloatMatrix, Floats, compiled, scratch
from ..compiled.lanes import WIDTH, lanes, multiply_add, spread, total
from ..features import frames
from ..features.featurizer import Featurizer
from ..limits import MAX_CLASSES
from . import parameters
from .base import Event
from .capped import READ, WIDEST
from .covariances import PooledCovariances
from .fisher import Fisher, geometry
from .gaussian import GaussianRule
from .gaussian_learner import Discriminant
from .matrices import add, dot, scale
from .model import Model
from .rule import Rule, Verdict


class DiscriminantRule(GaussianRule):
    roots: FloatCube = scratch(1, READ, READ)
    white: FloatMatrix = scratch(1, READ)
    middle: Floats = scratch(READ)  # the whitened overall mean

    @compiled
    def after_refresh(self) -> None:
        self.finder.choose(self.moments.weights, 0, self.classes)
        self.finder.write_to(self.middle, self.white_means, self.width)
        scale(self.middle, 1 / (self.moments.total or 1.0), 0, self.width)

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        self.whiten(features, verdict)
        moments, white, middle = self.moments, self.white[0], self.middle
        divisor, log_total = moments.divisor(0), math.log(moments.total)
        for k in range(verdict.classes):
            if moments.weights[k]:
                sums, mean = spread(0.0), self.white_means[k]
                for start in range(0, self.width, WIDTH):
                    at = lanes(start)
                    halfway = 0.5 * (mean[at] + middle[at])
                    sums = multiply_add(mean[at] - middle[at], white[at] - halfway, sums)
                verdict.scores[k] = divisor * total(sums) + (self.log_weights[k] - log_total)
        verdict.softmax(1.0)

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        example, width = features.example, self.width
        for c in range(width):
            self.work[c] = 0.0
        for k in range(verdict.classes):
            if mix[k] and self.moments.weights[k]:
                add(self.work, mix[k], self.white_means[k], width)
                add(self.work, -mix[k], self.middle, width)
        for c in range(len(self.parts)):
            row = features.projection.rows[c]
            offset = example.vector[c] / (features.scaler.gain[row] if row >= 0 else 1.0)
            pull = dot(self.roots[0, c], self.work, width) if c < width else 0.0
            self.parts[c] = self.moments.divisor(0) * pull * offset
        features.projection.share_out(example, self.parts, shares)


class LinearDiscriminant(Discriminant, base.Transformer):
    """Linear discriminant analysis from running moments: a classifier, and Fisher's projection.

    Parameters
    ----------
    shrinkage
        How far the covariance is moved towards its own diagonal; 0 is the textbook.
        By default a ridge is added instead, which fades as events come in.
    forgetting
        The share of the past that each event wipes out.
    n_components
        How many directions `transform_one` gives; by default one fewer than the classes.
    max_width
        The most coordinates. Features beyond three quarters of them share the rest.
    """

    name = "lda"

    shrinkage: float | None = parameters.between(None, 0, 1)
    forgetting: float = parameters.forgetting_rate()
    n_components: int | None = parameters.whole(None, 1, MAX_CLASSES, fixed=False)
    max_width: int = parameters.whole(256, 8, WIDEST)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fisher: Fisher | None = None

    def _configure(self, model: Model) -> None:
        super()._configure(model)
        self._fisher = None

    def _new_rule(self) -> Rule:
        return DiscriminantRule(
            PooledCovariances(lasting_ridge=1e-4, fading_ridge=0.3), self.max_width
        )

    @property
    def _supervised(self) -> bool:
        return True

    def _geometry(self) -> tuple[FloatMatrix, Floats, FloatMatrix]:
        return geometry(self._rule, len(self._classes), settled=False)

    @property
    def weights(self) -> dict[Hashable, dict[str, float]]:
        """For each class, the weight of each feature in its score, in the feature's own units."""
        with self._lock:
            if not self._classes:
                return {}
            root, _, means = self._geometry()
            by_slot = self._rule.by_slot(self._model.features, means @ root.T)
            slots = self._model.features.vocabulary.named_slots()
            rows = by_slot[:, list(slots.values())].tolist()
            return {
                label: dict(zip(slots, row, strict=True))
                for label, row in zip(self._classes, rows, strict=True)
            }

    @property
    def intercept(self) -> dict[Hashable, float]:
        with self._lock:
            if not self._classes:
                return {}
            _, middle, means = self._geometry()
            values = np.log(list(self.priors.values())) - ((middle + means / 2) * means).sum(axis=1)
            return dict(zip(self._classes, values.tolist(), strict=True))

    @property
    def covariance(self) -> dict[str, dict[str, float]]:
        """The scatter within classes over the total weight, before any shrinkage."""
        return next(iter(self._covariances()), {})

    def _learned(self) -> dict[str, Any]:
        return super()._learned() | {"intercept": self.intercept}

    def _current_fisher(self) -> Fisher:
        if self._fisher is None or self._fisher.is_stale():
            self._fisher = Fisher(self._rule, self.n_components, len(self._classes))
        return self._fisher

    def transform_one(self, x: Event) -> dict[str, float]:
        """The event along the directions that part the classes best, the best first.

        Within classes each has a variance of 1. A direction that is not known yet gives 0.
        """
        with self._lock:
            self.predict_one(x)
            fisher = self._fisher
            if fisher is None or not fisher.project_last():
                fisher = self._current_fisher()
                fisher.project_last()
            return dict(zip(fisher.names, fisher.values.tolist(), strict=False))

    def transform_many(self, X: Any) -> Any:
        """A frame of the same library, or an array, with a column for each direction."""
        with self._lock:
            fisher, chunks = self._current_fisher(), frames.chunks_of(X, self.roles)
            parts = [fisher.project_all(self._model, events) for events in chunks]
        return frames.frame_like(X, fisher.names, np.concatenate(parts))
