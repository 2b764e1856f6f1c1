"""Freund and Schapire's voted perceptron (1999), with a bounded number of voters."""

from typing import Annotated, Any, Self, TypeAlias

import numpy as np

from ..compiled import FloatCube, FloatMatrix, Floats, array, compiled, scratch
from ..compiled.foreign import flattened
from ..compiled.lanes import WIDTH, Lanes, lanes, maximum, multiply_add, padded, spread, where
from ..compiled.state import ArrayKind
from ..features.example import SLOTS, Example
from ..features.featurizer import Featurizer
from . import parameters
from .linear import LinearLearner, LinearRule, convert_weights
from .perceptron import OVERSHOOT, PerceptronRule, growth
from .rule import CLASSES, Conversion, Merging, Rule, Verdict
from .sketch import Sketch

VOTERS = "voters"

_Flags: TypeAlias = Annotated[Any, ArrayKind("uint8", 2)]

_EAGER_LESSONS, _FEW_CLASSES, _LATER_PERIOD = 2048, 8, 5


class VotingRule(LinearRule):
    """The newest voter is the perceptron's average since the last one retired.

    While there is room, a voter retires at each mistake, which is exact voting. After that it
    retires once it has its share of the votes, and the two neighbours with the fewest votes
    become their mean to make room.
    """

    forgetting: float
    most: int
    perceptron: PerceptronRule
    ballot: Verdict
    retired: int
    lessons: int
    votes: Floats = array(VOTERS)
    # Voters come last, so that eight vote at once and a feature's weights lie together.
    weights: FloatCube = array(SLOTS, CLASSES, VOTERS)
    intercepts: FloatMatrix = array(CLASSES, VOTERS)
    # Elsewhere all voters' weights are 0.
    moved: _Flags = array(CLASSES, SLOTS)
    scores: FloatMatrix = scratch(CLASSES, WIDTH)
    choices: Floats = scratch(WIDTH)

    def __init__(self, voters: int, fit_intercept: bool, sketch: Sketch) -> None:
        super().__init__(most=voters, perceptron=PerceptronRule(sketch), ballot=Verdict())
        self.perceptron.averaged, self.perceptron.fit_intercept = True, fit_intercept
        self.resize(VOTERS, padded(voters))

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        example, ballot = features.example, self.ballot
        ballot.classes = verdict.classes
        self.perceptron.score(example, ballot)
        total = self._total_votes() or 1.0
        for k in range(verdict.classes):
            verdict.scores[k] = 0.0
        verdict.scores[ballot.best()] = self.perceptron.averaged_weight
        for first in range(0, self.retired, WIDTH):
            self.choices[lanes(0)] = self._choices(example, verdict.classes, lanes(first))
            for lane in range(min(WIDTH, self.retired - first)):
                verdict.scores[int(self.choices[lane])] += self.votes[first + lane]
        for k in range(verdict.classes):
            verdict.scores[k] /= total
        self.perceptron.calibration.apply(verdict)

    @compiled
    def _choices(self, example: Example, classes: int, voters: Lanes) -> Lanes:
        """The class that each of eight voters votes for."""
        scores, slots, values, every = self.scores, example.slots, example.values, lanes(0)
        for k in range(classes):
            scores[k][every] = self.intercepts[k][voters]
        for i in range(0, example.size, 4):
            a, b = self.weights[slots[i]], self.weights[slots[i + 1]]
            c, d = self.weights[slots[i + 2]], self.weights[slots[i + 3]]
            xa, xb, xc, xd = values[i], values[i + 1], values[i + 2], values[i + 3]
            for k in range(classes):
                part = multiply_add(b[k][voters], xb, a[k][voters] * xa)
                part = multiply_add(d[k][voters], xd, multiply_add(c[k][voters], xc, part))
                scores[k][every] += part
        top, choices = scores[0][every], spread(0.0)
        for k in range(1, classes):
            choices = where(scores[k][every] > top, float(k), choices)
            top = maximum(scores[k][every], top)
        return choices

    @compiled
    def _total_votes(self) -> float:
        total = self.perceptron.averaged_weight
        for voter in range(self.retired):
            total += self.votes[voter]
        return total

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        perceptron, example = self.perceptron, features.example
        perceptron.sketch.note(features, verdict.classes, label, weight)
        if self.needs_verdict:
            perceptron.calibration.update(verdict, label, weight)
        else:
            perceptron.score_latest(example, verdict.classes)
        if perceptron.is_mistaken(label):
            has_its_share = perceptron.averaged_weight * self.most >= self._total_votes()
            is_due = self.retired + 1 < self.most or has_its_share
            if is_due and perceptron.averaged_weight and self.most > 1:
                self.retire()
            rival = perceptron.latest.best_but(label)
            for slot in example.slots[: example.size]:
                self.moved[label, slot] = self.moved[rival, slot] = 1
        perceptron.forgetting = self.forgetting
        perceptron.step(example, label, weight)
        for voter in range(self.retired if self.forgetting else 0):
            self.votes[voter] *= 1 - self.forgetting
        # Only the calibration needs the vote, which for many classes costs far more than a step.
        self.lessons += 1
        is_cheap = self.lessons < _EAGER_LESSONS or verdict.classes <= _FEW_CLASSES
        self.needs_verdict = is_cheap or self.lessons % _LATER_PERIOD == 0

    @compiled
    def retire(self) -> None:
        perceptron, votes, newest = self.perceptron, self.votes, self.retired
        votes[newest], perceptron.averaged_weight = perceptron.averaged_weight, 0.0
        first, share = newest, 0.0
        if newest + 1 == self.most:
            first = self._weakest_neighbours()
            joined = votes[first] + votes[first + 1]
            share = votes[first + 1] / joined if joined else 1.0
            _join(votes, first, newest, 0.0)
            votes[first] = joined
        else:
            self.retired += 1
        for k in range(len(self.intercepts)):
            lag = perceptron.lag_scale * perceptron.intercept_lag[k]
            self.intercepts[k, newest] = perceptron.intercepts[k] - lag
            perceptron.intercept_lag[k] = 0.0
            _join(self.intercepts[k], first, newest, share)
            for slot, has_moved in enumerate(self.moved[k]):
                if has_moved:
                    self.weights[slot, k, newest] = perceptron.mean_weight(k, slot)
                    flattened(perceptron.lag.cells)[perceptron.lag.place(k, slot)] = 0.0
                    _join(self.weights[slot, k], first, newest, share)
        perceptron.lag_scale = 1.0

    @compiled
    def _weakest_neighbours(self) -> int:
        votes, first = self.votes, 0
        for voter in range(1, self.most - 1):
            if votes[voter] + votes[voter + 1] < votes[first] + votes[first + 1]:
                first = voter
        return first

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        example, total = features.example, self._total_votes()
        for k in range(verdict.classes):
            for i in range(example.size if mix[k] else 0):
                slot = example.slots[i]
                weight = self.perceptron.averaged_weight * self.perceptron.mean_weight(k, slot)
                for voter in range(self.retired):
                    weight += self.votes[voter] * self.weights[slot, k, voter]
                shares[i] += mix[k] * weight / total * example.values[i]

    def voters(self) -> tuple[Floats, FloatCube, FloatMatrix]:
        """Every voter's votes, weights and intercepts, from the oldest to the newest."""
        count, (weights, intercepts) = self.retired, self.perceptron.coefficients()
        return (
            np.append(self.votes[:count], self.perceptron.averaged_weight),
            np.append(self.weights.T[:count], [weights], axis=0),
            np.append(self.intercepts.T[:count], [intercepts], axis=0),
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
        means = self.coefficients()
        factor = growth(means[0], weights)
        self.weights.T[:] = means[0] + weights + factor * (self.weights.T - means[0])
        self.intercepts.T[:] = means[1] + intercepts + factor * (self.intercepts.T - means[1])
        self.perceptron.add(weights, intercepts)

    def convert(self, conversion: Conversion) -> None:
        self.perceptron.convert(conversion)
        convert_weights(self.weights.T, self.intercepts.T, conversion)

    def merge(self, merging: Merging[Self]) -> None:
        """Cut each part's history into equal spans of votes, and average the parts span by span."""
        spans = max(self.most - 1, 1)
        votes = (merging.mean if self.forgetting else merging.total)(lambda r: r._total_votes())
        shared = merging.base._total_votes() if merging.base and not self.forgetting else 0.0
        parts = merging.of(lambda rule: rule._in_spans(spans, shared, votes))
        weights, intercepts = parts.mean(lambda part: part[0]), parts.mean(lambda part: part[1])
        perceptron = self.perceptron
        perceptron.averaged = False
        perceptron.merge(merging.of(lambda rule: rule.perceptron))
        perceptron.averaged, perceptron.averaged_weight = True, votes / spans
        perceptron.lag.assign(perceptron.weights.matrix() - weights[-1])
        perceptron.intercept_lag[:] = perceptron.intercepts - intercepts[-1]
        perceptron.lag_scale, self.retired = 1.0, spans - 1
        self.votes[:spans] = votes / spans
        self.weights.T[:spans], self.intercepts.T[:spans] = weights, intercepts
        self.moved[:] = np.max([part.moved for part in merging.parts], axis=0)
        self.lessons = merging.total(lambda rule: rule.lessons)

    def _in_spans(self, spans: int, shared: float, total: float) -> tuple[Any, Any]:
        """Mean weights and intercepts by span, once the votes after `shared` fill the `total`."""
        votes, weights, intercepts = self.voters()
        bounds = np.interp(
            np.append(0, np.cumsum(votes)), [0, shared, votes.sum()], [0, shared, total]
        )
        overlaps = np.diff(np.clip(bounds * spans / total - np.arange(spans)[:, None], 0, 1))
        return np.tensordot(overlaps, weights, 1), overlaps @ intercepts


@compiled
def _join(values: Floats, first: int, last: int, share: float) -> None:
    """Blend a share of the next value into the first, and close the gap up to the last."""
    for i in range(first, last):
        values[i] = (1 - share) * values[i] + share * values[i + 1] if i == first else values[i + 1]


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
        rule = self._rule_as(VotingRule)
        return [*rule.votes[: rule.retired].tolist(), rule.perceptron.averaged_weight]

    def _learned(self) -> dict[str, Any]:
        return {"voters": len(self.votes)}
