"""The class whose examples combine to the event with the least residual wins.

With examples as the rows of X, the least `|x - aX|² + λ|a|²` is `λ x (XᵀX + λI)⁻¹ xᵀ`, so the
moments are all that need be kept.
"""

from typing import Any

from ..compiled import Floats, compiled
from ..features.featurizer import Featurizer
from . import parameters
from .capped import WIDEST
from .covariances import Covariances
from .gaussian import GaussianRule
from .gaussian_learner import GaussianLearner
from .rule import Rule, Verdict

_RIDGE = 0.1
_SLACK, _LEAST_LEAD = 6.0, 0.1


class SubspaceRule(GaussianRule):
    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        self.whiten(features, verdict)
        for k in range(verdict.classes):
            if self.moments.weights[k]:
                verdict.scores[k] = -self.moments.level * self.distance(k)
        self._set_probabilities(verdict)

    @compiled
    def _set_probabilities(self, verdict: Verdict) -> None:
        """Each class's share times `(6 + distance) ** -6`, but the nearest class stays ahead.

        Those are the tails of a Student's t. A Gaussian's are far too sure of real data.
        """
        best, scores, weights = verdict.best(), verdict.scores, self.moments.weights
        slack, mass = _SLACK * self.moments.level, 0.0
        for k in range(verdict.classes):
            nearness = (slack - scores[best]) / (slack - scores[k])
            cube = nearness * nearness * nearness
            odds = cube * cube * weights[k] / weights[best] if weights[best] else 1.0
            verdict.probabilities[k] = odds = min(odds, 1 - _LEAST_LEAD * (1 - nearness))
            mass += odds
        for k in range(verdict.classes):
            verdict.probabilities[k] /= mass

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        self.explain_distances(features, verdict.classes, mix, -self.moments.level, shares)


class NearestSubspace(GaussianLearner):
    """Takes an event to be a combination of one class's examples, fitted by ridge regression.

    A class's score is minus what that fit costs: the squared residual plus the penalty.

    Parameters
    ----------
    ridge
        The variance, in standardised units, below which a direction is not part of a class.
    affine
        Whether the coefficients must add up to 1, so that it does not matter where zero lies.
    forgetting
        The share of the past that each event wipes out.
    max_width
        The most coordinates. Features beyond three quarters of them share the rest.
    """

    name = "subspace"
    _matrices_per_class = 2

    ridge: float = parameters.between(_RIDGE, 1e-10, 1e10)
    affine: bool = parameters.flag(True)
    forgetting: float = parameters.forgetting_rate()
    max_width: int = parameters.whole(128, 8, WIDEST)

    def _new_rule(self) -> Rule:
        return SubspaceRule(Covariances(), self.max_width)

    def _moment_settings(self) -> dict[str, Any]:
        own = {"lasting_ridge": float(self.ridge), "centred": self.affine}
        return super()._moment_settings() | own
