"""Running class means and scatter in the features' own units.

Means follow each event (Welford, 1962). The scatter takes events a block at a time, and until then
they wait in `steps`.
"""

import math
from typing import Self

import numpy as np

from ..compiled import FloatCube, FloatMatrix, Floats, Ints, State, array, compiled
from ..compiled.lanes import WIDTH, lanes, maximum, minimum, padded, sqrt, total, where
from .capped import READ
from .matrices import RowSum
from .rule import CLASSES

LIGHTEST = 1e-30

_BLOCK = 128
_LARGEST_BOOST = 1.25
_NEGLIGIBLE = 1e-140


class Moments(State):
    """A group is the classes that share a scatter matrix: each by itself, or all if `pooled`."""

    pooled: bool
    centred: bool = True
    forgetting: float

    width: int
    events: int
    total: float
    # Within a block, forgetting makes new events heavier rather than old ones lighter.
    boost: float = 1.0
    weights: Floats = array(CLASSES)
    means: FloatMatrix = array(CLASSES, READ)
    scatter: FloatCube = array(CLASSES, READ, READ)  # upper triangles
    # The weight of the events that were forgotten in one coordinate.
    gaps: FloatMatrix = array(CLASSES, READ)
    total_gaps: Floats = array(READ)
    squares: Floats = array(READ)
    low: Floats = array(READ)
    high: Floats = array(READ)
    is_token: Floats = array(READ)

    # A waiting event adds `gain * step` to its class's mean and `mass * step²` to the scatter.
    waiting: int
    steps: FloatMatrix = array(_BLOCK, READ)
    labels: Ints = array(_BLOCK)
    gains: Floats = array(_BLOCK)
    masses: Floats = array(_BLOCK)

    sum: RowSum

    def __init__(self, **values: float) -> None:
        super().__init__(sum=RowSum(), **values)

    @compiled
    def group_of(self, label: int) -> int:
        return 0 if self.pooled else label

    @compiled
    def weight_of(self, group: int) -> float:
        return self.total if self.pooled else float(self.weights[group])

    @compiled
    def add(self, values: Floats, label: int, weight: float) -> None:
        self.boost /= 1 - self.forgetting
        weight, past = max(weight, LIGHTEST) * self.boost, self.weights[label]
        gain = weight / (past + weight) if self.centred else 0.0
        mass = past * gain if self.centred else weight
        means, gaps, steps = self.means[label], self.gaps[label], self.steps[self.waiting]
        for start in range(0, padded(self.width), WIDTH):
            at = lanes(start)
            step = values[at] - means[at]
            if self.centred and total(gaps[at]) > 0:
                known = maximum(past - gaps[at], 0.0)
                own_gain = weight / (known + weight)
                means[at] += own_gain * step
                step *= sqrt(known * own_gain / mass)
            else:
                means[at] += gain * step
            steps[at] = step
            self.squares[at] += mass * step * step
            self.low[at] = minimum(self.low[at], values[at])
            self.high[at] = maximum(self.high[at], values[at])
        self.labels[self.waiting], self.gains[self.waiting] = label, gain
        self.masses[self.waiting] = mass
        self.waiting += 1
        self.events += 1
        self.weights[label] += weight
        self.total += weight

    @compiled
    def forget(self, coordinate: int) -> None:
        """Know nothing of one coordinate's past."""
        for k in range(len(self.weights)):
            self.means[k, coordinate], self.gaps[k, coordinate] = 0.0, self.weights[k]
        for group in range(len(self.scatter)):
            for other in range(self.width):
                self.scatter[group, coordinate, other] = 0.0
                self.scatter[group, other, coordinate] = 0.0
        for i in range(self.waiting):
            self.steps[i, coordinate] = 0.0
        self.total_gaps[coordinate], self.squares[coordinate] = self.total, 0.0
        self.low[coordinate], self.high[coordinate] = math.inf, -math.inf

    @compiled
    def is_full(self) -> bool:
        return self.waiting >= min(_BLOCK, self.events / 8) or self.boost > _LARGEST_BOOST

    @compiled
    def flush(self) -> None:
        """Move the waiting events into the scatter."""
        for group in range(len(self.scatter)):
            self._absorb(group)
        if self.boost != 1:
            self._fade(1 / self.boost)
        self.waiting, self.boost = 0, 1.0

    @compiled
    def _absorb(self, group: int) -> None:
        rows, factors, count = self.sum.rows, self.sum.factors, 0
        for i in range(self.waiting):
            rows[count], factors[count] = i, self.masses[i]
            count += self.group_of(self.labels[i]) == group
        self.sum.count = count
        for top in range(0, self.width if count else 0, WIDTH):
            for start in range(top, self.width, WIDTH):
                self.sum.add_tile(self.scatter[group], top, start, self.steps, self.steps)

    @compiled
    def _fade(self, factor: float) -> None:
        width = padded(self.width)
        for group in range(len(self.scatter)):
            for c in range(self.width if self.weight_of(group) > LIGHTEST else 0):
                _fade(self.scatter[group, c], factor, width)
        for k in range(len(self.weights)):
            if self.weights[k] > LIGHTEST:
                self.weights[k] *= factor
                _fade(self.gaps[k], factor, width)
                _fade(self.means[k], 1.0, width)
        self.total *= factor
        _fade(self.total_gaps, factor, width)
        _fade(self.squares, factor, width)
        for c in range(self.width):
            step = max(self.high[c] - self.low[c], 0.0) * (1 - factor) / 16 * (1 - self.is_token[c])
            self.low[c] += step
            self.high[c] -= step

    def make_symmetric(self) -> None:
        self.scatter[:] = np.triu(self.scatter) + np.triu(self.scatter, 1).swapaxes(1, 2)

    def merge(self, parts: list[Self], signs: Floats) -> None:
        """Become the sum of settled moments, each times its sign (Chan et al., 1979)."""
        merging = list(zip(signs.tolist(), parts, strict=True))
        self.weights[:] = sum(sign * part.weights for sign, part in merging)
        self.gaps[:] = np.maximum(sum(sign * part.gaps for sign, part in merging), 0)
        self.total, self.total_gaps = self.weights.sum(), self.gaps.sum(axis=0)
        self.events = int(sum(sign * part.events for sign, part in merging))
        known = [np.maximum(part.weights[:, None] - part.gaps, 0) for part in parts]
        says = np.maximum(np.tensordot(signs, known, 1), LIGHTEST)
        means = np.stack([part.means for part in parts])
        # Distances from the heaviest part keep their digits, however far from 0 the values lie.
        leader = np.take_along_axis(means, np.argmax(known, axis=0)[None], 0)[0]
        self.means[:] = leader + np.tensordot(signs, known * (means - leader), 1) / says
        self.scatter[:] = 0
        for (sign, part), weights in zip(merging, known, strict=True):
            apart = np.sqrt(weights) * (part.means - self.means)
            apart = apart[None] if self.pooled else apart[:, None]
            self.scatter[:] += sign * (part.scatter + apart.swapaxes(1, 2) @ apart)
        self.squares[:] = np.einsum("gcc->c", self.scatter)
        self.low[:] = np.min([part.low for part in parts], axis=0)
        self.high[:] = np.max([part.high for part in parts], axis=0)


@compiled
def _fade(values: Floats, factor: float, width: int) -> None:
    # Subnormal numbers are a hundred times slower.
    for start in range(0, width, WIDTH):
        faded = values[lanes(start)] * factor
        values[lanes(start)] = where(abs(faded) > _NEGLIGIBLE, faded, 0.0)
