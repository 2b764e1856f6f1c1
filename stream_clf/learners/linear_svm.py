"""A linear support vector machine, with Crammer and Singer's (2001) hinge loss for many classes."""

from typing import Self

from ..compiled import compiled
from ..features.featurizer import Featurizer
from . import parameters
from .calibration import Calibration
from .rule import Merging, Rule, Verdict
from .sgd import GradientLearner, GradientRule
from .sketch import Sketch


class HingeRule(GradientRule):
    calibration: Calibration

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        self.score(features.example, verdict)
        self.calibration.apply(verdict)

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        self.sketch.note(features, verdict.classes, label, weight)
        self.calibration.update(verdict, label, weight)
        self.begin_step(features.example, verdict.classes)
        rival = verdict.best_but(label)
        if verdict.scores[label] - verdict.scores[rival] < 1:
            self.descend(features.example, label, -weight)
            self.descend(features.example, rival, weight)
        self.end_step(weight)

    def merge(self, merging: Merging[Self]) -> None:
        super().merge(merging)
        merging.of(lambda rule: rule.calibration).average_into(self.calibration)


class LinearSVM(GradientLearner):
    """A linear support vector machine by stochastic gradient descent.

    It steps when the true class leads its strongest rival by less than 1; an example exactly on
    the margin causes no step. The parameters are those of `LogisticRegression`.
    """

    name = "hinge"

    learning_rate: float = parameters.between(1.5, 1e-12, 1e6)

    def _new_rule(self) -> Rule:
        return HingeRule(calibration=Calibration(), sketch=Sketch(wanted=self.scale))
