"""Learns how much each coordinate counts in a distance, so that no kernel width needs tuning."""

import copy
import math
from typing import Self

from ..compiled import FloatMatrix, Floats, State, array, compiled, scratch
from ..compiled.exponential import exp
from ..compiled.lanes import WIDTH, lanes, maximum, minimum, spread, sqrt, total
from ..features.example import COORDINATES, Example
from .rule import Merging
from .vectors import weighted_gaps

_SHARPNESS = 1.5
_VARIANCE_MEMORY = 2000.0
_LEAST_VARIANCE = 1e-100
_RATE, _OVERALL_RATE = 0.4, 0.05
_MEMORY = 0.9995
_LARGEST_EXPONENT = 5.0
_KEPT_AFTER_A_CHANGE = 0.6
_TRUSTED_EVENTS, _WILDEST_GAP = 8, 30.0
_EAGER_STEPS, _LATER_PERIOD = 2048, 3


class Metric(State):
    """A coordinate's weight is `exp(overall + relevance)` times a constant over the total variance.

    The two exponents follow the gradient of the loss on events not yet learned. That narrows the
    kernel where classes have fine detail, and stops irrelevant features from blurring it.
    """

    fixed: float
    """If above 0, the weight of every coordinate."""
    most_width: int = 2**30
    """Coordinates from here on do not count."""

    count: float
    means: Floats = array(COORDINATES)
    variances: Floats = array(COORDINATES)
    chances: int
    overall: float
    relevances: Floats = array(COORDINATES)
    # Sums of squared slopes, which damp the steps.
    overall_squares: float
    mean_squares: float
    squares: Floats = array(COORDINATES)

    width: int = scratch()
    variance: float = scratch()
    # A weight is the unit, which every event moves, times an emphasis, which only `learn` does.
    unit: float = scratch()
    emphases: Floats = scratch(COORDINATES, fill=1)
    exponents: Floats = scratch(COORDINATES)  # of the emphases
    version: int = scratch()  # goes up when they change
    weights: Floats = scratch(COORDINATES)
    slopes: Floats = scratch(COORDINATES)

    @compiled
    def refresh(self, width: int) -> None:
        width = self.width = min(width, self.most_width)
        variances, changes = spread(0.0), spread(0.0)
        for start in range(0, width, WIDTH):
            at = lanes(start)
            variances += self.variances[at]
            changes += abs(self.overall + self.relevances[at] - self.exponents[at])
        self.version += total(changes) > 0
        for start in range(0, width if total(changes) else 0, WIDTH):
            self.exponents[lanes(start)] = exponent = self.overall + self.relevances[lanes(start)]
            self.emphases[lanes(start)] = exp(exponent)
        self.variance = variance = total(variances)
        unit = self.fixed or _SHARPNESS / (variance if variance > _LEAST_VARIANCE else 1.0)
        self.unit = unit
        for start in range(0, width, WIDTH):
            self.weights[lanes(start)] = unit * self.emphases[lanes(start)]

    def current_weights(self) -> Floats:
        """As `refresh` would set them, without disturbing an event that waits for its label."""
        metric = copy.deepcopy(self)
        metric.refresh(len(self.weights))
        return metric.weights

    @compiled
    def observe(self, example: Example) -> None:
        self.count = min(self.count + 1, _VARIANCE_MEMORY)
        share = 1 / self.count
        # Only unscaled values get this far out. One of them would blur the kernel for long.
        most = (
            _WILDEST_GAP * (sqrt(self.variance) + 1) if self.count > _TRUSTED_EVENTS else math.inf
        )
        for start in range(0, self.width, WIDTH):
            at = lanes(start)
            gap = minimum(maximum(example.vector[at] - self.means[at], -most), most)
            self.means[at] += share * gap
            self.variances[at] = (1 - share) * (self.variances[at] + share * gap * gap)

    @compiled
    def takes_chance(self) -> bool:
        """Whether to `learn` now. A step costs as much as a prediction, so later few are taken."""
        self.chances += 1
        return not self.fixed and (self.chances < _EAGER_STEPS or self.chances % _LATER_PERIOD == 0)

    @compiled
    def learn(self, example: Example, points: FloatMatrix, size: int, pulls: Floats) -> None:
        """Take an adaptive step, given the loss's slope by the distance to each of the points."""
        # Backwards, for the last rows are still in the cache.
        for j in range(self.width - 1, -1, -1):
            self.slopes[j] = weighted_gaps(points[j], size, example.vector[j], pulls)
        self.step(1)

    @compiled
    def step(self, events: int) -> None:
        """Follow `slopes`, the slopes by the weights of the loss on this many events."""
        overall, squares, memory = 0.0, 0.0, 1 - (1 - _MEMORY) * min(events, 1000)
        for j in range(self.width):
            self.slopes[j] = slope = self.weights[j] * self.slopes[j]
            overall += slope
            squares += slope * slope
        self.overall_squares = memory * self.overall_squares + overall * overall
        self.mean_squares = memory * self.mean_squares + squares / max(self.width, 1)
        exponent = self.overall - _OVERALL_RATE * overall / sqrt(self.overall_squares + 1)
        self.overall = minimum(maximum(exponent, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
        # Without a shared part, a coordinate that hardly matters would move as fast as the rest.
        shared = 0.3 * self.mean_squares + 0.01
        for start in range(0, self.width, WIDTH):
            at = lanes(start)
            self.squares[at] = memory * self.squares[at] + self.slopes[at] * self.slopes[at]
            moved = self.relevances[at] - _RATE * self.slopes[at] / sqrt(self.squares[at] + shared)
            self.relevances[at] = minimum(maximum(moved, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)

    @compiled
    def loosen(self) -> None:
        """After a change: tone the relevances down, and take large steps again."""
        self.chances, self.mean_squares = 0, 0.0
        # Not `width`, which is out of date in a member that rests.
        for j in range(len(self.relevances)):
            self.relevances[j], self.squares[j] = _KEPT_AFTER_A_CHANGE * self.relevances[j], 0.0

    def merge(self, merging: Merging[Self]) -> None:
        fixed = self.fixed
        merging.average_into(self)
        self.fixed, self.most_width = fixed, max(part.most_width for part in merging.parts)
