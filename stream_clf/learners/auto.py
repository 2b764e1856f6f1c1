"""Several learners on features prepared once, and a stack that learns how to combine them."""

import math
from typing import Any, Self

import numpy as np

from ..compiled import Floats, compiled, scratch
from ..compiled.lanes import WIDTH
from ..features.featurizer import Featurizer
from . import parameters
from .alarm import Alarm
from .class_weights import ClassWeighted
from .logistic import LogisticRule
from .neighbours import NeighbourRule
from .novelty import Novelty
from .pooling import teach
from .rule import CLASSES, Conversion, Merging, Rule, Verdict
from .sketch import Sketch
from .soft_kernel import SoftKernelRule
from .stack import Stack
from .trees import TreesRule

MEMBERS = ("linear", "kernel", "averaged kernel", "neighbours", "trees")
_LINEAR, _KERNEL, _AVERAGED_KERNEL, _NEIGHBOURS, _TREES = range(len(MEMBERS))

_WIDEST_FOR_NEIGHBOURS = 256
_MOST_CLASSES_FOR_TREES = 32
# Distances read this many coordinates for each feature of a typical event, and the first 64.
_COORDINATES_PER_FEATURE, _LEAST_COORDINATES = WIDTH, 64
_HEAVIEST = 100.0
_MEMORY = 1000
_PASSES_AFTER_A_MERGE = 3
# A member's trust falls with this power of the growth in events.
_STAGNATION = np.array([0.25, 0, 0, 0.5, 0])


class AutoRule(Rule):
    """Each member learns from its own verdict, as it would alone."""

    linear: LogisticRule
    kernel: SoftKernelRule
    neighbours: NeighbourRule
    trees: TreesRule
    by_linear: Verdict
    by_kernel: Verdict
    by_average: Verdict
    by_neighbours: Verdict
    by_trees: Verdict
    stack: Stack
    novelty: Novelty
    alarm: Alarm
    mean_size: float
    mean_log_weight: float
    member_mix: Floats = scratch(CLASSES)

    def __init__(self, budget: int) -> None:
        super().__init__(
            linear=LogisticRule(learning_rate=2.0, forgetting=1e-4, sketch=Sketch()),
            kernel=SoftKernelRule(budget),
            neighbours=NeighbourRule(),
            trees=TreesRule(),
            stack=Stack(len(MEMBERS)),
            novelty=Novelty(),
            alarm=Alarm(),
            **{name: Verdict() for name in self.fields if name.startswith("by_")},
        )
        self.kernel.metric.most_width = self.neighbours.metric.most_width = _LEAST_COORDINATES

    @compiled
    def suits_neighbours(self, features: Featurizer) -> bool:
        example, most_width = features.example, self.kernel.metric.most_width
        mostly_unread = example.dense == 0 and example.width > 2 * most_width
        return min(example.width, most_width) <= _WIDEST_FOR_NEIGHBOURS and not mostly_unread

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        classes, stack = verdict.classes, self.stack
        self.by_linear.classes = self.by_kernel.classes = self.by_average.classes = classes
        self.by_neighbours.classes = self.by_trees.classes = classes
        self.linear.predict(features, self.by_linear)
        self.kernel.predict(features, self.by_kernel)
        self.kernel.score_on_average(self.by_kernel, self.by_average)
        with_neighbours = self.suits_neighbours(features)
        with_trees = classes <= _MOST_CLASSES_FOR_TREES
        if with_neighbours:
            self.neighbours.predict(features, self.by_neighbours)
        if with_trees:
            self.trees.predict(features, self.by_trees)
        stack.hear(_LINEAR, self.by_linear, True)
        stack.hear(_KERNEL, self.by_kernel, True)
        stack.hear(_AVERAGED_KERNEL, self.by_average, True)
        stack.hear(_NEIGHBOURS, self.by_neighbours, with_neighbours)
        stack.hear(_TREES, self.by_trees, with_trees)
        stack.decide(verdict)

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        rate = 1 / min(features.events, _MEMORY)
        # The members' steps are sized for a typical weight of 1.
        log_weight = math.log(max(weight, 1e-300))
        self.mean_log_weight += rate * (log_weight - self.mean_log_weight)
        weight = min(math.exp(log_weight - self.mean_log_weight), _HEAVIEST)
        novelty = self.novelty.learn(features.example, label, verdict.classes)
        self.stack.update(verdict, label, weight * novelty)
        self.linear.step(features, self.by_linear, label, weight)
        self.kernel.learn(features, self.by_kernel, label, weight, novelty)
        if self.suits_neighbours(features):
            self.neighbours.learn(features, self.by_neighbours, label, weight, novelty)
        if verdict.classes <= _MOST_CLASSES_FOR_TREES:
            self.trees.update(features, self.by_trees, label, weight)
        # Mistakes within a run of one label come together without any change.
        if self.alarm.rings(verdict.best() != label, min(novelty, 1.0)):
            self.kernel.loosen()
            self.neighbours.metric.loosen()
            self.trees.loosen()
        self.mean_size += rate * (features.example.size - self.mean_size)
        wanted = max(_COORDINATES_PER_FEATURE * int(self.mean_size), self.kernel.metric.most_width)
        self.kernel.metric.most_width = self.neighbours.metric.most_width = wanted

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        trust, part = self.stack.trust, self.member_mix
        self._share_mix(mix, trust[_LINEAR])
        self.linear.explain(features, self.by_linear, part, shares)
        self._share_mix(mix, trust[_KERNEL] + trust[_AVERAGED_KERNEL])
        self.kernel.explain(features, self.by_kernel, part, shares)
        self._share_mix(mix, -trust[_AVERAGED_KERNEL])
        self.kernel.explain_recent(features, self.by_kernel, part, shares)
        if self.suits_neighbours(features):
            self._share_mix(mix, trust[_NEIGHBOURS])
            self.neighbours.explain(features, self.by_neighbours, part, shares)
        if verdict.classes <= _MOST_CLASSES_FOR_TREES:
            self._share_mix(mix, trust[_TREES])
            self.trees.explain(features, self.by_trees, part, shares)

    @compiled
    def _share_mix(self, mix: Floats, trust: float) -> None:
        for k in range(len(mix)):
            self.member_mix[k] = trust * mix[k]

    def trust(self, features: Featurizer, classes: int) -> dict[str, float]:
        """Of the members at work."""
        resting = {
            "neighbours": not self.suits_neighbours(features),
            "trees": classes > _MOST_CLASSES_FOR_TREES,
        }
        trust = zip(MEMBERS, self.stack.trust.tolist(), strict=False)
        return {name: value for name, value in trust if not resting.get(name)}

    def strengths(self, features: Featurizer, classes: int) -> Floats:
        trust = self.trust(features, classes)
        trust["kernel"] += trust.pop("averaged kernel")
        each = [getattr(self, name).strengths(features, classes) for name in trust]
        strengths: Floats = np.dot(list(trust.values()), each)
        return strengths

    def convert(self, conversion: Conversion) -> None:
        for rule in (self.linear, self.kernel, self.neighbours, self.trees):
            rule.convert(conversion)

    def merge(self, merging: Merging[Self]) -> None:
        self.linear.merge(merging.of(lambda rule: rule.linear))
        self.kernel.merge(merging.of(lambda rule: rule.kernel))
        self.neighbours.merge(merging.of(lambda rule: rule.neighbours))
        self.trees.merge(merging.of(lambda rule: rule.trees))
        merging.of(lambda rule: rule.stack).average_into(self.stack)
        before = 0 if merging.base is None else merging.base.kernel.lessons
        if self.suits_neighbours(merging.features):
            self._review_windows(merging, before)
        self._shift_trust(merging, before)
        merging.of(lambda rule: rule.novelty).average_into(self.novelty)
        self.mean_size = merging.mean(lambda rule: rule.mean_size)
        self.mean_log_weight = merging.mean(lambda rule: rule.mean_log_weight)

    def _review_windows(self, merging: Merging[Self], before: int) -> None:
        """Learn the parts' latest events together, which their vectors and trees never did."""
        latest = (part.neighbours.latest(part.kernel.lessons - before) for part in merging.parts)
        points, labels, weights = map(np.concatenate, zip(*latest, strict=True))
        self.kernel.review(merging.of(lambda rule: rule.kernel), (points, labels, weights))
        if merging.classes <= _MOST_CLASSES_FOR_TREES:
            teach(self.trees, merging, (points, labels, weights), np.ones(_PASSES_AFTER_A_MERGE))

    def _shift_trust(self, merging: Merging[Self], before: int) -> None:
        """Trust moves to the members that gain most from more events."""
        own = (before + merging.shares.max() * (self.kernel.lessons - before)) / self.kernel.lessons
        trust, in_all = self.stack.trust, self.stack.trust.sum()
        trust[: len(MEMBERS)] *= own**_STAGNATION
        trust *= in_all / (trust.sum() or 1)


class AutoClassifier(ClassWeighted):
    """Runs a linear model, a kernel machine, neighbours and trees, and learns whom to trust.

    Parameters
    ----------
    budget
        The most support vectors of the kernel machine. More is slower, and more accurate where
        there are many classes or fine detail.
    max_width
        The most coordinates that members other than the linear one see. Features beyond three
        quarters of it share the rest.
    class_weight
        A weight for each class, or "balanced" to weigh classes inversely to their share so far.
    """

    name = "auto"

    budget: int = parameters.whole(500, 2, 100_000)
    max_width: int = parameters.whole(1024, 8, 2**16)

    def _new_rule(self) -> Rule:
        return AutoRule(self.budget)

    @property
    def trust(self) -> dict[str, float]:
        """The weight of each member that is at work on this stream, in the combined scores."""
        with self._lock:
            return self._rule_as(AutoRule).trust(self._model.features, self._model.classes)

    def _learned(self) -> dict[str, Any]:
        return {"trust": self.trust}
