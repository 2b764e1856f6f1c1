"""Running class means and scatter in the features' own units, and the ridge that steadies them.

Means follow each event (Welford, 1962). The scatter takes events a block at a time, and until then
they wait in `steps`. The ridge is rounded so that it seldom changes: between changes an event adds
rank one to a covariance, yet the covariance depends on the moments alone, not on their history.
"""

import math
from typing import Self

import numpy as np

from ..compiled import FloatCube, FloatMatrix, Floats, Ints, State, array, compiled, kernel
from ..compiled.lanes import (
    WIDTH,
    Lanes,
    lanes,
    maximum,
    minimum,
    padded,
    spread,
    sqrt,
    total,
    where,
)
from .capped import READ
from .matrices import RowSum
from .rule import CLASSES

AUTOMATIC = -1.0

_BLOCK = 128
_LARGEST_BOOST = 1.25
_ALWAYS_REVIEWED = 64
# Each is the logarithm of the ratio between neighbouring rounded values.
_UNIT_STEP, _RIDGE_STEP, _SIZE_STEP = 1.0, 0.5, 0.05
_RANGE_SHARE = 1 / 36
_TOKEN_UNIT = 0.5
_TINY_RIDGE = 1e-11
_ROUNDING = 1e-13
_LIGHTEST = 1e-30
_NEGLIGIBLE = 1e-140


class Moments(State):
    """A group is the classes that share a scatter matrix: each by itself, or all if `pooled`.

    A group's covariance is `(scatter + sizes * ridges) / divisor`.
    """

    pooled: bool
    centred: bool = True
    forgetting: float
    shrinkage: float = AUTOMATIC
    # An automatic ridge is `lasting_ridge + fading_ridge * width / total`, in squared units.
    lasting_ridge: float
    fading_ridge: float

    width: int
    events: int
    total: float
    # Within a block, forgetting makes new events heavier rather than old ones lighter.
    boost: float = 1.0
    weights: Floats = array(CLASSES)
    sizes: Floats = array(CLASSES)  # a group's weight, rounded
    limits: Floats = array(CLASSES)  # the weight at which it is rounded anew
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

    # As of the last `settle`.
    version: int
    settled_width: int
    fading: float
    level: float
    units: Floats = array(READ)  # squared; 0 for a constant coordinate
    ridges: Floats = array(READ)
    origin: Floats = array(READ)
    centres: FloatMatrix = array(CLASSES, READ)
    stretches: FloatMatrix = array(CLASSES, READ)
    doubts: FloatMatrix = array(CLASSES, READ)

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
    def divisor(self, group: int) -> float:
        if self.shrinkage != AUTOMATIC:
            return self.weight_of(group) / self._kept()
        # Every class must get the very same ridge, or its determinant would tilt the scores.
        return self.total if self.pooled else float(self.sizes[group])

    @compiled
    def _kept(self) -> float:
        return max(1 - self.shrinkage, _TINY_RIDGE)

    @compiled
    def add(self, values: Floats, label: int, weight: float) -> None:
        self.boost /= 1 - self.forgetting
        weight, past = max(weight, _LIGHTEST) * self.boost, self.weights[label]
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
        group = self.group_of(label)
        if self.weight_of(group) > self.limits[group]:
            self._round_size(group)

    @compiled
    def _round_size(self, group: int) -> None:
        # A pooled size only scales the ridge, but a class's own is its divisor too.
        step = _RIDGE_STEP if self.pooled else _SIZE_STEP
        self.sizes[group] = _rounded(self.weight_of(group), step)
        self.limits[group] = self.sizes[group] * math.exp(step / 2)
        if self.shrinkage > 0:
            self.sizes[group] = self.weight_of(group)

    @compiled
    def forget(self, coordinate: int) -> None:
        """Know nothing of one coordinate's past. `settle` must follow."""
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
    def is_due(self, strictly: bool) -> bool:
        """Whether the block is full or, if `strictly`, the ridge is out of date."""
        if self.waiting >= min(_BLOCK, self.events / 8) or self.boost > _LARGEST_BOOST:
            return True
        # Early in a wide stream, some unit or other changes with nearly every event.
        if not strictly or (self.width > _ALWAYS_REVIEWED and 16 * self.events < self.width**2):
            return False
        if self.shrinkage > 0:
            return True
        slack = math.exp(_UNIT_STEP * 1.5) if self.forgetting else math.exp(_UNIT_STEP / 2)
        strays = spread(0.0)
        for start in range(0, padded(self.width), WIDTH):
            unit, held = self._unit(lanes(start)), self.units[lanes(start)]
            strays += where((unit > held * slack) | (unit * slack < held), 1.0, 0.0)
        band = math.exp(_RIDGE_STEP / 2)
        return total(strays) > 0 or not self.fading / band <= self._fading() <= self.fading * band

    @compiled
    def _fading(self) -> float:
        automatic = self.shrinkage == AUTOMATIC
        return self.fading_ridge * self.width / max(self.total, 1.0) if automatic else 0.0

    @compiled
    def _variance(self, at: Lanes) -> Lanes:
        return self.squares[at] / maximum(self.total - self.total_gaps[at], _LIGHTEST)

    @compiled
    def _unit(self, at: Lanes) -> Lanes:
        """The variance within classes, but no less than suits the range: rare is not precise."""
        span = maximum(self.high[at] - self.low[at], 0.0)
        least = _TOKEN_UNIT * self.is_token[at] * minimum(span * span, 1.0)
        unit = maximum(self._variance(at), maximum(_RANGE_SHARE * span * span, least))
        return where(
            unit > maximum(_ROUNDING**2 * self.high[at] * self.high[at], 1e-200), unit, 0.0
        )

    @compiled
    def settle(self) -> None:
        """Move the waiting events into the scatter, and work out the ridge afresh."""
        for group in range(len(self.scatter)):
            self._absorb(group)
        if self.boost != 1:
            self._fade(1 / self.boost)
        self.waiting, self.boost, self.settled_width = 0, 1.0, padded(self.width)
        self.version += 1
        self.fading = _rounded(self._fading(), _RIDGE_STEP)
        lasting = self.lasting_ridge if self.shrinkage == AUTOMATIC else _TINY_RIDGE / self._kept()
        self.level = lasting + self.fading
        share = max(self.shrinkage, 0.0) / self._kept()
        for start in range(0, self.settled_width, WIDTH):
            at = lanes(start)
            self.units[at] = self._unit(at)
            for c in range(start, start + WIDTH):
                self.units[c] = _rounded(self.units[c], _UNIT_STEP)
            ridge = self.level * self.units[at]
            self.ridges[at] = where(ridge > 0, ridge + share * self._variance(at), 0.0)
            # Zero if it can be, so that sparse events stay sparse.
            self.origin[at] = where(
                ridge > 0, minimum(maximum(self.low[at], 0.0), self.high[at]), 0.0
            )
            self._bridge_gaps(at)
        for group in range(len(self.scatter)):
            self._round_size(group)

    @compiled
    def _absorb(self, group: int) -> None:
        rows, factors, count = self.sum.rows, self.sum.factors, 0
        for i in range(self.waiting):
            rows[count] = i
            count += self.group_of(self.labels[i]) == group
        self.sum.count = count
        for c in range(self.width if count else 0):
            for i in range(count):
                factors[i] = self.masses[rows[i]] * self.steps[rows[i], c]
            self.sum.add_to(self.scatter[group, c], self.steps, c, padded(self.width))

    @compiled
    def _fade(self, factor: float) -> None:
        width = padded(self.width)
        for group in range(len(self.scatter)):
            for c in range(self.width if self.weight_of(group) > _LIGHTEST else 0):
                _fade(self.scatter[group, c], factor, width)
        for k in range(len(self.weights)):
            if self.weights[k] > _LIGHTEST:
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

    @compiled
    def _bridge_gaps(self, at: Lanes) -> None:
        """Let what is known of a forgotten coordinate stand for all events, with due doubt."""
        overall = spread(0.0)
        for k in range(len(self.weights)):
            overall += (self.weights[k] - self.gaps[k][at]) * self.means[k][at]
        overall /= maximum(self.total - self.total_gaps[at], _LIGHTEST)
        for k in range(len(self.weights)):
            mean, gap = self.means[k][at], self.gaps[k][at]
            trust = 1 + maximum(self.weights[k] - gap, 0.0)
            self.centres[k][at] = where(gap > 0, mean + (overall - mean) / trust, mean)
        for group in range(len(self.scatter)):
            gap = self.total_gaps[at] if self.pooled else self.gaps[group][at]
            share = gap / (2 + maximum(self.weight_of(group) - gap, 0.0))
            # A class yet to come stays blank, whether or not a batch has made room for it early.
            stretch = sqrt(1 + share) * (1.0 if self.weight_of(group) else 0.0)
            self.stretches[group][at] = where(self.ridges[at] > 0, stretch, 0.0)
            self.doubts[group][at] = 2 * share * self.units[at]

    @compiled
    def write_settled(self, group: int, matrix: FloatMatrix, width: int) -> None:
        """Write the upper triangle of the group's scatter and ridge, without waiting events."""
        stretches = self.stretches[group]
        for c in range(width):
            row, scatter = matrix[c], self.scatter[group, c]
            for start in range(c - c % WIDTH, width, WIDTH):
                row[lanes(start)] = scatter[lanes(start)] * stretches[lanes(start)] * stretches[c]
            row[c] += self.sizes[group] * self.ridges[c] + self.doubts[group, c]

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
        says = np.maximum(np.tensordot(signs, known, 1), _LIGHTEST)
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


class PooledMoments(Moments):
    pooled: bool = True
    scatter: FloatCube = array(1, READ, READ)


@kernel
def settle(moments: Moments) -> None:
    moments.settle()


@compiled
def _rounded(value: float, step: float) -> float:
    return math.exp(step * math.floor(math.log(value) / step + 0.5)) if value > 0 else 0.0


@compiled
def _fade(values: Floats, factor: float, width: int) -> None:
    # Subnormal numbers are a hundred times slower.
    for start in range(0, width, WIDTH):
        faded = values[lanes(start)] * factor
        values[lanes(start)] = where(abs(faded) > _NEGLIGIBLE, faded, 0.0)
