"""Freund and Schapire's voted perceptron (1999), with a bounded number of voters."""

from typing import Any, Self

import numpy as np

from ..compiled import FloatCube, FloatMatrix, Floats, array, compiled
from ..features.example import SLOTS
from ..features.featurizer import Featurizer
from . import parameters
from .linear import LinearLearner, LinearRule, convert_weights
from .perceptron import OVERSHOOT, PerceptronRule, growth
from .rule import CLASSES, Conversion, Merging, Rule, Verdict
from .sketch import Sketch

VOTERS = "voters"


class VotingRule(LinearRule):
    """The newest voter is the perceptron's average since the last one retired.

    While there is room, a voter retires at each mistake, which is exact voting. After that it
    retires once it has its share of the votes, and the two neighbours with the fewest votes
    become their mean to make room.
    """

    forgetting: float
    perceptron: PerceptronRule
    ballot: Verdict
    retired: int
    votes: Floats = array(VOTERS)
    weights: FloatCube = array(VOTERS, CLASSES, SLOTS)
    intercepts: FloatMatrix = array(VOTERS, CLASSES)

    def __init__(self, voters: int, fit_intercept: bool, sketch: Sketch) -> None:
        super().__init__(perceptron=PerceptronRule(sketch), ballot=Verdict())
        self.perceptron.averaged, self.perceptron.fit_intercept = True, fit_intercept
        self.resize(VOTERS, voters)

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        example, ballot = features.example, self.ballot
        ballot.classes = verdict.classes
        self.perceptron.score(example, ballot)
        total = self._total_votes() or 1.0
        for k in range(verdict.classes):
            verdict.scores[k] = 0.0
        verdict.scores[ballot.best()] = self.perceptron.averaged_weight
        for voter in range(self.retired):
            for k in range(verdict.classes):
                ballot.scores[k] = example.dot(self.weights[voter, k]) + self.intercepts[voter, k]
            verdict.scores[ballot.best()] += self.votes[voter]
        for k in range(verdict.classes):
            verdict.scores[k] /= total
        self.perceptron.calibration.apply(verdict)

    @compiled
    def _total_votes(self) -> float:
        total = self.perceptron.averaged_weight
        for voter in range(self.retired):
            total += self.votes[voter]
        return total

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        perceptron, most = self.perceptron, len(self.votes)
        perceptron.sketch.note(features, verdict.classes, label, weight)
        perceptron.calibration.update(verdict, label, weight)
        if perceptron.is_mistaken(label) and perceptron.averaged_weight and most > 1:
            has_its_share = perceptron.averaged_weight * most >= self._total_votes()
            if self.retired + 1 < most or has_its_share:
                self.retire()
        perceptron.forgetting = self.forgetting
        perceptron.step(features.example, label, weight)
        for voter in range(self.retired if self.forgetting else 0):
            self.votes[voter] *= 1 - self.forgetting

    @compiled
    def retire(self) -> None:
        perceptron, voter = self.perceptron, self.retired
        for k in range(len(perceptron.intercepts)):
            lag = perceptron.lag_scale * perceptron.intercept_lag[k]
            self.intercepts[voter, k] = perceptron.intercepts[k] - lag
            for slot in range(self.weights.shape[2]):
                self.weights[voter, k, slot] = perceptron.mean_weight(k, slot)
        self.votes[voter], perceptron.averaged_weight = perceptron.averaged_weight, 0.0
        perceptron.rescale_lag(0.0)
        self.retired += 1
        if self.retired == len(self.votes):
            self._join_weakest_neighbours()

    @compiled
    def _join_weakest_neighbours(self) -> None:
        votes, first = self.votes, 0
        for voter in range(1, self.retired - 1):
            if votes[voter] + votes[voter + 1] < votes[first] + votes[first + 1]:
                first = voter
        self.retired -= 1
        for voter in range(first, self.retired):
            joined = votes[voter + 1] + (votes[voter] if voter == first else 0.0)
            share = votes[voter + 1] / joined if joined else 1.0
            votes[voter] = joined
            _blend(self.intercepts[voter], self.intercepts[voter + 1], share)
            for k in range(self.weights.shape[1]):
                _blend(self.weights[voter, k], self.weights[voter + 1, k], share)

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        example, total = features.example, self._total_votes()
        for k in range(verdict.classes):
            for i in range(example.size if mix[k] else 0):
                slot = example.slots[i]
                weight = self.perceptron.averaged_weight * self.perceptron.mean_weight(k, slot)
                for voter in range(self.retired):
                    weight += self.votes[voter] * self.weights[voter, k, slot]
                shares[i] += mix[k] * weight / total * example.values[i]

    def voters(self) -> tuple[Floats, FloatCube, FloatMatrix]:
        """Every voter's votes, weights and intercepts, from the oldest to the newest."""
        count, (weights, intercepts) = self.retired, self.perceptron.coefficients()
        return (
            np.append(self.votes[:count], self.perceptron.averaged_weight),
            np.append(self.weights[:count], [weights], axis=0),
            np.append(self.intercepts[:count], [intercepts], axis=0),
        )

    def coefficients(self) -> tuple[FloatMatrix, Floats]:
        votes, weights, intercepts = self.voters()
        shares = votes / (votes.sum() or 1)
        return np.tensordot(shares, weights, 1), shares @ intercepts

    @property
    def sketch(self) -> Sketch:
        return self.perceptron.sketch

    def shift(self, features: Featurizer, weights: FloatMatrix, intercepts: Floats) -> None:
        """The voters' differences grow with their mean, or they would all vote alike."""
        means, retired = self.coefficients(), slice(self.retired)
        factor = growth(means[0], weights)
        self.weights[retired] = means[0] + weights + factor * (self.weights[retired] - means[0])
        self.intercepts[retired] = (
            means[1] + intercepts + factor * (self.intercepts[retired] - means[1])
        )
        self.perceptron.weights += weights
        self.perceptron.intercepts += intercepts

    def convert(self, conversion: Conversion) -> None:
        self.perceptron.convert(conversion)
        convert_weights(self.weights, self.intercepts, conversion)

    def merge(self, merging: Merging[Self]) -> None:
        """Cut each part's history into equal spans of votes, and average the parts span by span."""
        spans = max(len(self.votes) - 1, 1)
        votes = (merging.mean if self.forgetting else merging.total)(lambda r: r._total_votes())
        shared = merging.base._total_votes() if merging.base and not self.forgetting else 0.0
        parts = merging.of(lambda rule: rule._in_spans(spans, shared, votes))
        weights, intercepts = parts.mean(lambda part: part[0]), parts.mean(lambda part: part[1])
        perceptron = self.perceptron
        perceptron.averaged = False
        perceptron.merge(merging.of(lambda rule: rule.perceptron))
        perceptron.averaged, perceptron.averaged_weight = True, votes / spans
        perceptron.lag[:] = perceptron.weights - weights[-1]
        perceptron.intercept_lag[:] = perceptron.intercepts - intercepts[-1]
        perceptron.lag_scale, self.retired = 1.0, spans - 1
        self.votes[:spans] = votes / spans
        self.weights[:spans], self.intercepts[:spans] = weights, intercepts

    def _in_spans(self, spans: int, shared: float, total: float) -> tuple[Any, Any]:
        """Mean weights and intercepts by span, once the votes after `shared` fill the `total`."""
        votes, weights, intercepts = self.voters()
        bounds = np.interp(
            np.append(0, np.cumsum(votes)), [0, shared, votes.sum()], [0, shared, total]
        )
        overlaps = np.diff(np.clip(bounds * spans / total - np.arange(spans)[:, None], 0, 1))
        return np.tensordot(overlaps, weights, 1), overlaps @ intercepts


@compiled
def _blend(into: Floats, other: Floats, share: float) -> None:
    for i in range(len(into)):
        into[i] = (1 - share) * into[i] + share * other[i]


class VotedPerceptron(LinearLearner):
    """Each set of weights that a perceptron held votes, as often as the events that it survived.

    The scores are the classes' shares of the votes. `weights`, `intercept` and `explain_one` are
    those of the voters' mean.

    Parameters
    ----------
    voters
        The most voters kept. Voting is exact until the perceptron has made that many mistakes;
        then neighbours in time are averaged. One voter is the averaged perceptron.
    forgetting
        How fast old votes fade.
    fit_intercept
        Whether to learn an intercept.
    """

    name = "voted-perceptron"
    _overshoot = OVERSHOOT

    max_features: int = parameters.whole(2**16, 64, 2**28)
    voters: int = parameters.whole(16, 1, 100_000)
    forgetting: float = parameters.forgetting_rate()
    fit_intercept: bool = parameters.flag(True)

    def _new_rule(self) -> Rule:
        return VotingRule(self.voters, self.fit_intercept, Sketch(wanted=self.scale))

    @property
    def votes(self) -> list[float]:
        """Each voter's votes, from the oldest to the newest."""
        rule = self._model.rule
        assert isinstance(rule, VotingRule)
        return [*rule.votes[: rule.retired].tolist(), rule.perceptron.averaged_weight]

    def _learned(self) -> dict[str, Any]:
        return {"voters": len(self.votes)}
