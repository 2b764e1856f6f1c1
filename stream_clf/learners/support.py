"""Scores as sums of Gaussian kernels on a budget of support vectors, for any loss.

The budget is kept by merging (Wang, Crammer and Vucetic, "Breaking the curse of kernelization",
2012): the weakest vector and the partner that suits it best become one vector between them.
"""

import math
from typing import Any

import numpy as np

from ..compiled import FloatMatrix, Floats, array, compiled, scratch
from ..compiled.lanes import WIDTH, Lanes, lanes, maximum, minimum, padded, spread, total
from ..features.example import COORDINATES, Example
from ..features.featurizer import Featurizer
from .matrices import clear
from .metric import Metric
from .rule import CLASSES, Conversion, Rule, Verdict
from .vectors import combine, convert_points, dots, fall, first_least, measure

VECTORS = "support vectors"

_TINY = 1e-300
_PROBES = 32
_NARROW, _TIE = 128, 1.001


class SupportRule(Rule):
    """A subclass sets `steps` to the event's coefficient for each class, and calls `add`.

    A score is the sum of coefficients times kernel values, over the stiffness. The stiffness
    grows as the model learns (dual averaging), so that old and new events count alike.
    """

    budget: int
    forgetting: float
    learning_rate: float = 1.0
    l2: float
    settling: float
    """How fast the stiffness grows with the squared steps."""
    merges: bool = True

    metric: Metric
    size: int
    learned: float
    squared_steps: float
    points: FloatMatrix = array(COORDINATES, VECTORS)
    coefficients: FloatMatrix = array(CLASSES, VECTORS)
    # Each vector's squared coefficients.
    masses: Floats = array(VECTORS)

    # What the kernel is a function of: the distances from the vector last compared.
    sums: Floats = scratch(VECTORS)
    values: Floats = scratch(VECTORS)
    blend: Floats = scratch(VECTORS)
    losses: Floats = scratch(VECTORS)
    steps: Floats = scratch(CLASSES)
    by_coordinate: Floats = scratch(COORDINATES)

    def __init__(self, budget: int, **values: Any) -> None:
        super().__init__(budget=budget, metric=Metric(), **values)
        self.resize(VECTORS, padded(budget + 1))

    @compiled
    def stiffness(self) -> float:
        settled = math.sqrt(1 + self.settling * self.squared_steps)
        return settled / self.learning_rate + self.l2 * self.learned

    @compiled
    def kernel_of(self, sums: Lanes) -> Lanes:
        return fall(sums)

    @compiled
    def term(self, stored: Lanes, value: float) -> Lanes:
        """One coordinate's part in `sums`, before the metric weighs it."""
        return (stored - value) * (stored - value)

    @compiled
    def add_up(self, query: Floats, width: int) -> None:
        measure(self.points, self.size, query, self.metric.weights, width, self.sums)

    @compiled
    def compare(self, query: Floats, width: int) -> None:
        self.add_up(query, width)
        for start in range(0, self.size, WIDTH):
            self.values[lanes(start)] = self.kernel_of(self.sums[lanes(start)])

    @compiled
    def score(self, example: Example, verdict: Verdict) -> None:
        self.metric.refresh(example.width)
        self.compare(example.vector, self.metric.width)
        dots(self.coefficients, self.size, self.values, verdict.classes, verdict.scores)
        unit = 1 / self.stiffness()
        for k in range(verdict.classes):
            verdict.scores[k] *= unit

    @compiled
    def tune_metric(self, example: Example, verdict: Verdict, label: int, weight: float) -> None:
        """Step the metric down the log loss of the verdict."""
        factor = weight / self.stiffness()
        for k in range(verdict.classes):
            self.steps[k] = factor * ((k == label) - verdict.probabilities[k])
        combine(self.coefficients, self.size, self.steps, verdict.classes, self.blend)
        for start in range(0, self.size, WIDTH):
            self.blend[lanes(start)] *= self.values[lanes(start)]
        self.pull_metric(example)

    @compiled
    def pull_metric(self, example: Example) -> None:
        self.metric.learn(example, self.points, self.size, self.blend)

    @compiled
    def age(self, example: Example, classes: int, weight: float) -> None:
        """Count a lesson, whether or not it becomes a support vector."""
        self.metric.observe(example)
        kept = 1 - self.forgetting
        self.learned = kept * self.learned + weight
        self.squared_steps *= kept
        for start in range(0, self.size if self.forgetting else 0, WIDTH):
            self.masses[lanes(start)] *= kept * kept
            for k in range(classes):
                self.coefficients[k][lanes(start)] *= kept

    @compiled
    def add(self, example: Example, classes: int) -> None:
        """Store the example that was just scored."""
        width, mass = self.metric.width, 0.0
        for start in range(0, width, WIDTH):
            self.by_coordinate[lanes(start)] = example.vector[lanes(start)]
        for k in range(classes):
            mass += self.steps[k] * self.steps[k]
        # Of equally weak vectors, the oldest goes first.
        self.masses[self.size] = mass * (1 + 1e-9 * math.log1p(self.learned))
        self.squared_steps += min(mass, 4.0)
        if self.size < self.budget:
            self.exchange(self.size, width, classes)
            self.size += 1
        else:
            self._do_without_one(width, classes, True)

    @compiled
    def shrink(self, width: int, classes: int) -> None:
        """Keep one vector less."""
        self.size -= 1
        clear(self.by_coordinate, width)
        for k in range(classes):
            self.steps[k] = 0.0
        self.exchange(self.size, width, classes)
        self._do_without_one(width, classes, False)

    @compiled
    def _do_without_one(self, width: int, classes: int, compared: bool) -> None:
        """The spare vector, or else the weakest. If `compared`, `sums` are of the spare one."""
        weakest = first_least(self.masses, self.size)
        # Merging the spare one needs no new distances, so among wide vectors it loses a tie.
        tie = _TIE if self.merges and width > _NARROW else 1.0
        if tie * self.masses[weakest] <= self.masses[self.size]:
            self.exchange(weakest, width, classes)
            compared = False
        if not compared:
            self.compare(self.by_coordinate, width)
        self.make_up_for(width, classes)

    @compiled
    def exchange(self, vector: int, width: int, classes: int) -> None:
        """Swap a vector with the spare one: `by_coordinate`, `steps`, and the rest at `size`."""
        column, spare, masses = self.points[:width, vector], self.by_coordinate, self.masses
        for j in range(len(column)):
            column[j], spare[j] = spare[j], column[j]
        for k in range(classes):
            self.steps[k], self.coefficients[k, vector] = (
                self.coefficients[k, vector],
                self.steps[k],
            )
        masses[vector], masses[self.size] = masses[self.size], masses[vector]
        self.after_taking_out(vector, classes)

    @compiled
    def after_taking_out(self, vector: int, classes: int) -> None:
        """For a subclass that keeps more about each vector."""

    @compiled
    def after_absorbing(self, vector: int, classes: int, kept: float, share: float) -> None:
        """Likewise."""

    @compiled
    def make_up_for(self, width: int, classes: int) -> None:
        self.merge_into_partner(width, classes)

    @compiled
    def merge_into_partner(self, width: int, classes: int) -> None:
        """Find the merge that loses least of the scores, by their norm in the kernel's space."""
        mass = self.masses[self.size]
        combine(self.coefficients, self.size, self.steps, classes, self.blend)
        for start in range(0, self.size, WIDTH):
            at = lanes(start)
            value, overlap, other = self.values[at], self.blend[at], self.masses[at]
            # How far the partner moves: one mean-shift step stands in for a line search.
            drawn = value * (value * mass + overlap)
            shift = minimum(maximum(drawn / (drawn + value * overlap + other + _TINY), 0.0), 1.0)
            ours = fall(self.sums[at] * (1 - shift) * (1 - shift))
            theirs = fall(self.sums[at] * shift * shift)
            self.losses[at] = (
                mass * (1 - ours * ours)
                + other * (1 - theirs * theirs)
                + 2 * overlap * (value - ours * theirs)
            )
            self.blend[at] = shift
        partner = first_least(self.losses, self.size)
        shift, distance = self.blend[partner], self.sums[partner]
        column, spare = self.points[: width if shift else 0, partner], self.by_coordinate
        for j in range(len(column)):
            column[j] += shift * (spare[j] - column[j])
        kept = math.exp(-distance * shift * shift)
        self.absorb(partner, classes, kept, math.exp(-distance * (1 - shift) * (1 - shift)))

    @compiled
    def absorb(self, vector: int, classes: int, kept: float, share: float) -> None:
        mass = 0.0
        for k in range(classes):
            coefficient = kept * self.coefficients[k, vector] + share * self.steps[k]
            self.coefficients[k, vector] = coefficient
            mass += coefficient * coefficient
        self.masses[vector] = mass
        self.after_absorbing(vector, classes, kept, share)

    @compiled
    def explain(self, features: Featurizer, verdict: Verdict, mix: Floats, shares: Floats) -> None:
        combine(self.coefficients, self.size, mix, verdict.classes, self.blend)
        self.explain_blend(features, shares)

    @compiled
    def explain_blend(self, features: Featurizer, shares: Floats) -> None:
        """A feature's part is what the score with coefficients `blend` would lose without it."""
        example, unit = features.example, 1 / self.stiffness()
        for j in range(example.width):
            row, value, lost = self.points[j], example.vector[j], spread(0.0)
            for start in range(0, self.size if value and j < self.metric.width else 0, WIDTH):
                at = lanes(start)
                change = self.term(row[at], 0.0) - self.term(row[at], value)
                without = self.kernel_of(self.sums[at] + self.metric.weights[j] * change)
                lost += self.blend[at] * (self.values[at] - without)
            self.by_coordinate[j] = unit * total(lost)
        features.projection.share_out(example, self.by_coordinate, shares)

    def vectors(self) -> tuple[FloatMatrix, FloatMatrix]:
        """The vectors as `[vector, coordinate]`, and their `[vector, class]` weights in scores."""
        points = np.asarray(self.points.T[: self.size], float)
        return points, self.coefficients.T[: self.size] / self.stiffness()

    def strengths(self, features: Featurizer, classes: int) -> Floats:
        """How far the scores move apart over one unit of a feature, around some of the vectors."""
        (points, coefficients), weights = self.vectors(), self.metric.current_weights()
        probes = points[:: self.size // _PROBES + 1]
        moves = np.zeros(len(self.points) + 1)
        for probe in probes:
            terms = [weights * self.term(points, probe + step) for step in (-0.5, 0.0, 0.5)]
            others = terms[1].sum(axis=1, keepdims=True) - terms[1]
            below, above = (self.kernel_of(others + terms[i]) for i in (0, 2))
            moves[:-1] += np.ptp(coefficients[:, :classes].T @ (above - below), axis=0)
        strengths: Floats = moves[features.projection.coordinates] / max(len(probes), 1)
        return strengths

    def convert(self, conversion: Conversion) -> None:
        convert_points(self.points, conversion)
