"""Logistic regression, with a softmax for more than two classes."""

from ..compiled import compiled
from ..features.featurizer import Featurizer
from .rule import Rule, Verdict
from .sgd import GradientLearner, GradientRule
from .sketch import Sketch


class LogisticRule(GradientRule):
    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        self.score(features.example, verdict)
        verdict.softmax(1.0)

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        self.sketch.note(features, verdict.classes, label, weight)
        self.step(features, verdict, label, weight)

    @compiled
    def step(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        self.begin_step(features.example, verdict.classes)
        if self.binary:
            self.descend(features.example, 1, weight * (verdict.probabilities[1] - label))
        else:
            for k in range(verdict.classes):
                self.slopes[k] = weight * (verdict.probabilities[k] - (k == label))
            self.descend_all(features.example, verdict.classes)
        self.end_step(weight)


class LogisticRegression(GradientLearner):
    """Logistic regression by stochastic gradient descent, with a step size for each weight.

    Parameters
    ----------
    learning_rate
        The size of a first step, over the typical length of a scaled event.
    l1, l2
        Penalties on the scaled weights, for each event. `l1` gives exact zeros.
    forgetting
        How fast old gradients stop damping new steps, so that the model keeps up with drift.
    fit_intercept
        Whether to learn an intercept, which is never penalised.
    class_weight
        A weight for each class, or "balanced" to weigh classes inversely to their share so far.
    """

    name = "logistic"

    def _new_rule(self) -> Rule:
        return LogisticRule(sketch=Sketch(wanted=self.scale))
