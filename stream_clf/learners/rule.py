"""What a learner's maths must provide. The rest of a model is the same for all learners."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

from ..compiled import Floats, Ints, State, compiled, scratch
from ..compiled.exponential import exp
from ..compiled.lanes import WIDTH, lanes, largest, maximum
from ..features.featurizer import Featurizer

CLASSES = "classes"

_MANY_CLASSES = 2 * WIDTH


class Verdict(State):
    """A rule's answer for one example.

    `classes` is at least 2: while only one class is known, the second stands for any other.
    A class may have no examples yet, also when it is the label that `update` is about to learn.
    """

    classes: int = 2
    scores: Floats = scratch(CLASSES)
    probabilities: Floats = scratch(CLASSES)

    @compiled
    def best(self) -> int:
        """The class with the highest score; of equals, the one seen first."""
        return int(self.scores[1] > self.scores[0]) if self.classes == 2 else self.best_but(-1)

    @compiled
    def best_but(self, excluded: int) -> int:
        if self.classes == 2 and excluded >= 0:
            return 1 - excluded
        if self.classes >= _MANY_CLASSES:
            return self._best_of_many_but(excluded)
        best = int(excluded == 0)
        top = self.scores[best]
        for k in range(best + 1, self.classes):
            # No branch, since it could not be predicted.
            higher = (self.scores[k] > top) & (k != excluded)
            best, top = (k, self.scores[k]) if higher else (best, top)
        return best

    @compiled
    def _best_of_many_but(self, excluded: int) -> int:
        scores, place, last_lanes = self.scores, max(excluded, 0), self.classes - WIDTH
        kept = scores[place]
        scores[place] = kept if excluded < 0 else -math.inf
        tops = scores[lanes(last_lanes)]
        for start in range(0, last_lanes, WIDTH):
            tops = maximum(scores[lanes(start)], tops)
        scores[place], top = kept, largest(tops)
        for k in range(self.classes):
            if scores[k] == top and k != excluded:
                return k
        return int(excluded == 0)

    @compiled
    def softmax(self, sharpness: float) -> None:
        """Set the probabilities from the scores, of which all but one may be minus infinity."""
        scores, probabilities, count = self.scores, self.probabilities, self.classes
        if count == 2:
            odds = exp(sharpness * (scores[0] - scores[1]))
            probabilities[1] = second = 1 / (1 + odds)
            probabilities[0] = odds * second if second else 1.0
            return
        top, in_lanes, mass = scores[self.best()], count - count % WIDTH, 0.0
        for start in range(0, in_lanes, WIDTH):
            probabilities[lanes(start)] = exp(sharpness * (scores[lanes(start)] - top))
        for k in range(count):
            if k >= in_lanes:
                probabilities[k] = exp(sharpness * (scores[k] - top))
            mass += probabilities[k]
        for k in range(count):
            probabilities[k] /= mass


class Conversion(NamedTuple):
    """A model's scaled values in terms of a merged model's: `old = factor * new + shift`."""

    slot_factors: Floats
    slot_shifts: Floats
    coordinate_factors: Floats
    coordinate_shifts: Floats


R = TypeVar("R")


@dataclass(frozen=True)
class Merging(Generic[R]):
    """Rules whose axes and scales are aligned with the merged model's."""

    parts: Sequence[R]
    base: R | None
    """The history that all parts share, which must count once."""
    shares: Floats
    """Each part's share of the weight learned since `base`."""
    features: Featurizer
    classes: int

    def of(self, member: Callable[[R], Any]) -> "Merging[Any]":
        """The same merge, of something that each rule holds."""
        base = None if self.base is None else member(self.base)
        parts = [member(part) for part in self.parts]
        return Merging(parts, base, self.shares, self.features, self.classes)

    def total(self, quantity: Callable[[R], Any]) -> Any:
        """The sum of a quantity that only accumulates, with the shared history counted once."""
        shared = 0 if self.base is None else quantity(self.base)
        return sum(quantity(part) - shared for part in self.parts) + shared

    def mean(self, quantity: Callable[[R], Any]) -> Any:
        return sum(share * quantity(p) for share, p in zip(self.shares, self.parts, strict=True))

    def average_into(self, state: State) -> None:
        """Set each saved number and array of a state to the parts' mean."""
        for name, field in state.fields.items():
            if field.shape.saved:
                setattr(state, name, self.mean(operator.attrgetter(name)))


class Rule(State):
    """A learner's state and maths. The event at hand is `features.example`.

    Arrays on the axes `CLASSES`, `SLOTS` and `COORDINATES` grow and shrink with the model; new
    places hold their declared fill. They may be longer than what is in use.
    """

    needs_verdict: bool = True
    """False spares `update` a `predict` whose answer it would not read."""

    @compiled
    def predict(self, features: Featurizer, verdict: Verdict) -> None:
        """Set the scores and probabilities, changing nothing but scratch fields."""
        raise NotImplementedError

    @compiled
    def expect(self, slots: Ints) -> None:
        """Start fetching what `predict` reads of these slots, which may be any numbers."""

    @compiled
    def update(self, features: Featurizer, verdict: Verdict, label: int, weight: float) -> None:
        """Learn the example. `predict` has just run on it, so its scratch fields hold."""
        raise NotImplementedError

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        """After `predict`, add to `shares[i]` feature `i`'s part in the sum of `mix * scores`."""
        raise NotImplementedError

    def strengths(self, features: Featurizer, classes: int) -> Floats:
        """For each slot, how much one scaled unit of its feature tends to move the scores apart."""
        raise NotImplementedError

    def convert(self, conversion: Conversion) -> None:
        """Before a merge: decide the same, as nearly as can be, from differently scaled values.

        Slots and coordinates are already the merged model's; classes are still this model's.
        """
        raise NotImplementedError

    def merge(self, merging: Merging[Self]) -> None:
        """Become the merge of the parts. This rule starts as a copy of the first."""
        raise NotImplementedError
