"""Covariances from running moments, and the ridge that steadies them.

The ridge is rounded so that it seldom changes: between changes an event adds rank one to a
covariance, yet the covariance depends on the moments alone, not on their history.
"""

import math

from ..compiled import FloatCube, FloatMatrix, Floats, array, compiled, kernel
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
from .matrices import lane_of
from .moments import LIGHTEST, Moments
from .rule import CLASSES

AUTOMATIC = -1.0

_WIDEST_TEXTBOOK = 64
# Each is the logarithm of the ratio between neighbouring rounded values.
_UNIT_STEP, _RIDGE_STEP, _SIZE_STEP = 1.0, 0.5, 0.05
_RANGE_SHARE = 1 / 36
_TOKEN_UNIT = 0.5
_TINY_RIDGE = 1e-11
_ROUNDING = 1e-13


class Covariances(Moments):
    """A group's covariance is `(scatter + sizes * ridges) / divisor`."""

    shrinkage: float = AUTOMATIC
    # An automatic ridge is `lasting_ridge + fading_ridge * width / total`, in squared units.
    lasting_ridge: float
    fading_ridge: float
    sizes: Floats = array(CLASSES)  # a group's weight, rounded
    limits: Floats = array(CLASSES)  # the weight at which it is rounded anew

    # As of the last `settle`.
    version: int
    settled_width: int
    settled_weights: Floats = array(CLASSES)
    fading: float
    level: float
    units: Floats = array(READ)  # squared; 0 for a constant coordinate
    ridges: Floats = array(READ)
    origin: Floats = array(READ)
    centres: FloatMatrix = array(CLASSES, READ)
    stretches: FloatMatrix = array(CLASSES, READ)
    doubts: FloatMatrix = array(CLASSES, READ)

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
    def review(self, label: int, strictly: bool) -> None:
        """After `add`: settle if the block is full or, if `strictly`, the ridge is out of date."""
        group = self.group_of(label)
        outgrown = self.weight_of(group) > self.limits[group]
        if self.is_full() or (outgrown and self.pooled) or (strictly and self._has_strayed()):
            self.settle()
        elif outgrown:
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
    def _has_strayed(self) -> bool:
        # Early in a wide stream, some unit or other changes with nearly every event.
        may_lag = self.shrinkage == AUTOMATIC or self.width > _WIDEST_TEXTBOOK
        if may_lag and 16 * self.events < self.width**2:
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
        return self.squares[at] / maximum(self.total - self.total_gaps[at], LIGHTEST)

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
        self.flush()
        self.settled_width = padded(self.width)
        for k in range(len(self.weights)):
            self.settled_weights[k] = self.weights[k]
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
    def _bridge_gaps(self, at: Lanes) -> None:
        """Let what is known of a forgotten coordinate stand for all events, with due doubt."""
        overall = spread(0.0)
        for k in range(len(self.weights)):
            overall += (self.weights[k] - self.gaps[k][at]) * self.means[k][at]
        overall /= maximum(self.total - self.total_gaps[at], LIGHTEST)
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
            for start in range(lane_of(c), width, WIDTH):
                row[lanes(start)] = scatter[lanes(start)] * stretches[lanes(start)] * stretches[c]
            row[c] += self.sizes[group] * self.ridges[c] + self.doubts[group, c]


class PooledCovariances(Covariances):
    pooled: bool = True
    scatter: FloatCube = array(1, READ, READ)


@kernel
def settle(moments: Covariances) -> None:
    moments.settle()


@compiled
def _rounded(value: float, step: float) -> float:
    return math.exp(step * math.floor(math.log(value) / step + 0.5)) if value > 0 else 0.0
