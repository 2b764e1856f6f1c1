"""The class whose examples combine to the event with the least residual wins.

With examples as the rows of X, the least `|x - aX|² + λ|a|²` is `λ x (XᵀX + λI)⁻¹ xᵀ`, so the
moments are all that need be kept.
"""

from typing import Any, Self

from ..compiled import Floats, compiled
from ..features.featurizer import Featurizer
from . import parameters
from .calibration import Calibration
from .capped import WIDEST
from .gaussian import GaussianRule
from .gaussian_learner import GaussianLearner
from .matrices import RowSum
from .moments import Moments
from .rule import Merging, Rule, Verdict

_RIDGE = 0.1


class SubspaceRule(GaussianRule):
    calibration: Calibration

    def __init__(self, max_width: int = WIDEST) -> None:
        super().__init__(
            max_width=max_width,
            moments=Moments(lasting_ridge=_RIDGE),
            sum=RowSum(),
            calibration=Calibration(),
        )

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        self.whiten(features, verdict)
        for k in range(verdict.classes):
            if self.moments.weights[k]:
                verdict.scores[k] = -self.moments.level * self.distance(k)
        self.calibration.apply(verdict)

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        self.calibration.update(verdict, label, weight)
        self.add_example(features, label, weight)

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        self.explain_distances(features, verdict.classes, mix, -self.moments.level, shares)

    def merge(self, merging: Merging[Self]) -> None:
        super().merge(merging)
        merging.of(lambda rule: rule.calibration).average_into(self.calibration)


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
        return SubspaceRule(self.max_width)

    def _moment_settings(self) -> dict[str, Any]:
        own = {"lasting_ridge": float(self.ridge), "centred": self.affine}
        return super()._moment_settings() | own
