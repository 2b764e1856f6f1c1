"""Quadratic discriminant analysis: each class is a Gaussian with a covariance of its own."""

import math
from collections.abc import Hashable

from ..compiled import Floats, compiled
from ..features.featurizer import Featurizer
from . import parameters
from .base import Event
from .capped import WIDEST
from .covariances import Covariances
from .gaussian import GaussianRule
from .gaussian_learner import Discriminant
from .rule import Rule, Verdict


class QuadraticRule(GaussianRule):
    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        self.whiten(features, verdict)
        log_total = math.log(self.moments.total)
        for k in range(verdict.classes):
            if self.moments.weights[k]:
                log_likelihood = self.log_peaks[k] - self.distance(k) / 2
                verdict.scores[k] = log_likelihood + (self.log_weights[k] - log_total)
        verdict.softmax(1.0)

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        self.explain_distances(features, verdict.classes, mix, -0.5, shares)


class QuadraticDiscriminant(Discriminant):
    """Quadratic discriminant analysis from running moments.

    A class's score is the logarithm of its prior times its density at the event.

    Parameters
    ----------
    shrinkage
        How far each covariance is moved towards the diagonal of the pooled one; 0 is the textbook.
        By default a ridge is added instead, which fades as events come in.
    forgetting
        The share of the past that each event wipes out.
    max_width
        The most coordinates. Features beyond three quarters of them share the rest.
    """

    name = "qda"
    _matrices_per_class = 2

    shrinkage: float | None = parameters.between(None, 0, 1)
    forgetting: float = parameters.forgetting_rate()
    max_width: int = parameters.whole(128, 8, WIDEST)

    def _new_rule(self) -> Rule:
        return QuadraticRule(Covariances(lasting_ridge=0.02, fading_ridge=2.0), self.max_width)

    @property
    def covariances(self) -> dict[Hashable, dict[str, dict[str, float]]]:
        """For each class, its scatter over its weight, before any shrinkage."""
        return dict(zip(self._classes, self._covariances(), strict=True))

    def log_likelihoods_one(self, x: Event) -> dict[Hashable, float]:
        """The logarithm of each class's density at the event, in the features' own units."""
        with self._lock:
            priors = self.priors
            return {c: score - math.log(priors[c]) for c, score in self.decision_one(x).items()}
