"""Learns how much each coordinate counts in a distance, so that no kernel width needs tuning."""

import operator
from typing import Self

from ..compiled import FloatMatrix, Floats, State, array, compiled, scratch
from ..compiled.lanes import WIDTH, lanes, maximum, minimum, spread, sqrt, total
from ..features.example import COORDINATES, Example
from .rule import Merging
from .vectors import fall, weighted_gaps

_VARIANCE_MEMORY = 2000.0
_LEAST_VARIANCE = 1e-100


class Metric(State):
    """A coordinate's weight is `sharpness / total variance * exp(overall + relevance)`.

    The two exponents follow the gradient of the loss on events not yet learned. That narrows the
    kernel where classes have fine detail, and stops irrelevant features from blurring it.
    """

    fixed: float
    """If above 0, the weight of every coordinate."""
    sharpness: float = 1.5
    rate: float = 0.3
    overall_rate: float = 0.04
    memory: float = 0.9995
    pooling: float = 0.5
    reach: float = 5.0
    count: float
    overall: float
    overall_squares: float
    mean_squares: float
    means: Floats = array(COORDINATES)
    variances: Floats = array(COORDINATES)
    relevances: Floats = array(COORDINATES)
    squares: Floats = array(COORDINATES)
    weights: Floats = scratch(COORDINATES)
    slopes: Floats = scratch(COORDINATES)

    @compiled
    def refresh(self, width: int) -> None:
        variances = spread(0.0)
        for start in range(0, width, WIDTH):
            variances += self.variances[lanes(start)]
        variance = total(variances)
        unit = self.fixed or self.sharpness / (variance if variance > _LEAST_VARIANCE else 1.0)
        for start in range(0, width, WIDTH):
            self.weights[lanes(start)] = unit * fall(-self.overall - self.relevances[lanes(start)])

    @compiled
    def observe(self, example: Example) -> None:
        self.count = min(self.count + 1, _VARIANCE_MEMORY)
        share = 1 / self.count
        for start in range(0, example.width, WIDTH):
            at = lanes(start)
            gap = example.vector[at] - self.means[at]
            self.means[at] += share * gap
            self.variances[at] = (1 - share) * (self.variances[at] + share * gap * gap)

    @compiled
    def learn(self, example: Example, points: FloatMatrix, size: int, pulls: Floats) -> None:
        """Take an adaptive step, given the loss's slope by the distance to each of the points."""
        overall = squares = 0.0
        for j in range(example.width):
            slope = self.weights[j] * weighted_gaps(points[j], size, example.vector[j], pulls)
            self.slopes[j] = slope
            overall += slope
            squares += slope * slope
        self.overall_squares = self.memory * self.overall_squares + overall * overall
        self.mean_squares = self.memory * self.mean_squares + squares / max(example.width, 1)
        step = self.overall_rate * overall / sqrt(self.overall_squares + 1)
        self.overall = min(max(self.overall - step, -self.reach), self.reach)
        shared = self.pooling * self.mean_squares + 1e-2
        for start in range(0, example.width, WIDTH):
            at = lanes(start)
            self.squares[at] = self.memory * self.squares[at] + self.slopes[at] * self.slopes[at]
            steps = self.rate * self.slopes[at] / sqrt(self.squares[at] + shared)
            self.relevances[at] = minimum(
                maximum(self.relevances[at] - steps, -self.reach), self.reach
            )

    def merge(self, merging: Merging[Self]) -> None:
        for name, field in self.fields.items():
            if field.shape.saved and name != "fixed":
                setattr(self, name, merging.mean(operator.attrgetter(name)))
        self.refresh(len(self.weights))
