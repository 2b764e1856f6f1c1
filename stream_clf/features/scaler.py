"""Scales numbers by running moments that one wild value cannot spoil.

A value is clipped to its feature's fences, then mapped by `(value - centre) * gain`. Most values
only add to a few tallies; the map is worked out now and then, and stays put unless it is off.
"""

import math

from ..compiled import FloatMatrix, Floats, Ints, State, array, compiled
from ..compiled.lanes import Lanes, maximum, minimum, where
from .example import LARGEST_VALUE, is_usable

NUMBERS = "numeric features"

HORIZON = 10_000.0
FENCE = 6.0
_EARLY = 8  # differing values that are taken on trust, then vetted together
_WILD_STEP = 20.0
_STRAYS_OF_A_NEW_LEVEL = 32
_QUIET_VALUES_OF_A_NEW_SCALE = 256.0
_LONGEST_BLOCK = 256.0
_SLACK = 0.05
_ROUNDING = 1e-13
_SMALLEST_UNIT = 1e-100


class Scaler(State):
    enabled: bool = True
    size: int
    clipped: int
    writes_zeros: bool

    centre: Floats = array(NUMBERS)
    gain: Floats = array(NUMBERS, fill=1)
    low: Floats = array(NUMBERS, fill=-LARGEST_VALUE)
    high: Floats = array(NUMBERS, fill=LARGEST_VALUE)
    # Goes up when a feature's past values turn out to be no guide to its present ones.
    restarts: Ints = array(NUMBERS)

    count: Floats = array(NUMBERS)
    mean: Floats = array(NUMBERS)
    variance: Floats = array(NUMBERS)
    deviation: Floats = array(NUMBERS)  # mean absolute
    lowest: Floats = array(NUMBERS, fill=LARGEST_VALUE)
    sightings: Floats = array(NUMBERS)
    born: Floats = array(NUMBERS)

    # The block of values since the moments were last folded, as distances from the mean.
    calm_low: Floats = array(NUMBERS, fill=-LARGEST_VALUE)
    calm_high: Floats = array(NUMBERS, fill=LARGEST_VALUE)
    seen: Floats = array(NUMBERS)
    sums: Floats = array(NUMBERS)
    squares: Floats = array(NUMBERS)
    absolutes: Floats = array(NUMBERS)

    early: FloatMatrix = array(NUMBERS, _EARLY)
    early_count: Ints = array(NUMBERS)
    strays: Ints = array(NUMBERS)
    last_stray: Floats = array(NUMBERS)
    quiet: Floats = array(NUMBERS)
    block_mean: Floats = array(NUMBERS)

    @compiled
    def add(self, events: int) -> int:
        """Make a row for a feature that is first seen after this many events."""
        row = self.size
        self.size += 1
        self.born[row] = events
        if self.enabled:
            self.calm_low[row] = math.inf
        return row

    @compiled
    def scaled(self, row: Lanes, value: Lanes) -> Lanes:
        clipped = minimum(maximum(value, self.low[row]), self.high[row])
        return where(
            abs(value) <= LARGEST_VALUE, (clipped - self.centre[row]) * self.gain[row], 0.0
        )

    @compiled
    def tally(self, row: Lanes, value: Lanes) -> Lanes:
        """Count a calm value and return 0. Return 1 for one that needs `take_surprise`."""
        # Without the 0, LLVM makes this a masked store, which older AMD processors do slowly.
        self.lowest[row] = minimum(value, self.lowest[row]) + 0.0
        calm = (value >= self.calm_low[row]) & (value <= self.calm_high[row])
        self._add_distance(row, where(calm, value - self.mean[row], 0.0), where(calm, 1.0, 0.0))
        return where(calm, 0.0, where(value == value, 1.0, 0.0))

    @compiled
    def _add_distance(self, row: Lanes, distance: Lanes, count: Lanes) -> None:
        self.seen[row] += count
        self.sums[row] += distance
        self.squares[row] += distance * distance
        self.absolutes[row] += abs(distance)

    @compiled
    def is_surprise(self, row: int, value: float) -> bool:
        return is_usable(value) and not self.calm_low[row] <= value <= self.calm_high[row]

    @compiled
    def take_surprise(self, row: int, value: float) -> bool:
        """Take a value beyond the fences, or one of the early ones. Return whether to `refresh`."""
        if self.early_count[row] > _EARLY:
            number = self.sightings[row] + self.seen[row]
            self.strays[row] = self.strays[row] + 1 if number == self.last_stray[row] else 1
            self.last_stray[row] = number + 1
            if self.strays[row] < _STRAYS_OF_A_NEW_LEVEL:
                self.clipped += 1
                # A run of strays must not widen the fences, or a new level would slip in.
                fence = self.low[row] if value < self.low[row] else self.high[row]
                self._add_distance(row, (fence - self.mean[row]) * (self.strays[row] <= 2), 1.0)
                return False
            self._restart(row)
        if self.early_count[row] == 0:
            self.mean[row] = value
        self.early[row, self.early_count[row]] = value
        self.early_count[row] += 1
        self.calm_low[row] = value - _ROUNDING * abs(value)
        self.calm_high[row] = value + _ROUNDING * abs(value)
        self._add_distance(row, value - self.mean[row], 1.0)
        return True

    @compiled
    def _restart(self, row: int) -> None:
        self.fold(row)
        self.count[row] = self.quiet[row] = self.early_count[row] = self.strays[row] = 0
        self.calm_low[row] = math.inf
        self.restarts[row] += 1

    @compiled
    def learn(self, row: int, value: float, events: int) -> bool:
        """Take a usable value of one feature by itself. Return whether the map may have changed."""
        surprised = self.tally(row, value) > 0 and self.take_surprise(row, value)
        if surprised or (self.enabled and self.seen[row] >= block_size(self.count[row])):
            self.refresh(row, events)
            return True
        return False

    @compiled
    def refresh(self, row: int, events: int) -> None:
        """Bring the moments and the map up to date, after this many events."""
        if self._has_shrunk(row):
            self._restart(row)
        self.fold(row)
        if self.early_count[row] == _EARLY:
            self._vet_early_values(row)
        if self.count[row]:
            self.publish(row, events)

    @compiled
    def fold(self, row: int) -> None:
        seen, past = self.seen[row], self.count[row]
        if seen:
            count = past + seen
            shift = self.sums[row] / count
            self.mean[row] += shift
            squares = (past * self.variance[row] + self.squares[row]) / count
            self.variance[row] = max(squares - shift * shift, 0.0)
            self.deviation[row] = (past * self.deviation[row] + self.absolutes[row]) / count
            self.count[row] = min(count, HORIZON)
            self.sightings[row] += seen
            self.seen[row] = self.sums[row] = self.squares[row] = self.absolutes[row] = 0.0

    @compiled
    def _has_shrunk(self, row: int) -> bool:
        """Whether values have long been noise on a far smaller scale, rather than a slow trend."""
        seen = self.seen[row]
        if seen < _EARLY:
            return False
        shift = self.sums[row] / seen
        within = self.squares[row] / seen - shift * shift
        step = self.mean[row] + shift - self.block_mean[row]
        self.block_mean[row] += step
        quiet = max(step * step, _ROUNDING * shift * shift) < within < 1e-3 * self.variance[row]
        self.quiet[row] = self.quiet[row] + seen if quiet else 0.0
        return bool(self.quiet[row] >= _QUIET_VALUES_OF_A_NEW_SCALE)

    @compiled
    def _vet_early_values(self, row: int) -> None:
        """If one of them was wild, start again from their median and their median step."""
        values = self.early[row]
        level = _median(values)
        largest = 0.0
        for i in range(_EARLY - 1):
            values[i] = abs(values[i + 1] - values[i])
            largest = max(largest, values[i])
        step = _median(values[: _EARLY - 1])
        if largest > _WILD_STEP * step:
            self.count[row], self.mean[row] = _EARLY, level
            self.variance[row], self.deviation[row] = step * step, step
            self.restarts[row] += 1
            self.clipped += 1
        self.early_count[row] += 1

    @compiled
    def publish(self, row: int, events: int) -> None:
        mean, variance = self.mean[row], self.variance[row]
        # The second term keeps the rare values of a mostly constant feature inside the fences.
        spread = max(math.sqrt(variance), 0.5 * variance / (self.deviation[row] + _SMALLEST_UNIT))
        if spread <= _ROUNDING * abs(mean):
            spread = 0.0
        offset = self._offset_of_absence(row, spread, events)
        centre, unit = mean - math.copysign(offset, mean), math.sqrt(spread**2 + offset**2)
        gain = 1 / unit if unit > _SMALLEST_UNIT else 1.0
        error = max(abs(centre - self.centre[row]) * gain, abs(gain / self.gain[row] - 1))
        if error > _SLACK or self.count[row] < _LONGEST_BLOCK:
            self.centre[row], self.gain[row] = centre, gain
        self.low[row] = max(mean - FENCE * unit, -LARGEST_VALUE)
        self.high[row] = min(mean + FENCE * unit, LARGEST_VALUE)
        if self.early_count[row] > _EARLY:
            self.calm_low[row], self.calm_high[row] = self.low[row], self.high[row]

    @compiled
    def _offset_of_absence(self, row: int, spread: float, events: int) -> float:
        """How far from the mean an absent value stands.

        Absent may mean missing, which stands at the mean, or zero. It means zero for a feature
        whose values are near zero, if it is mostly absent or its source never writes a zero.
        """
        magnitude, born = abs(self.mean[row]), self.born[row]
        share = self.sightings[row] / (events - born + min(born, _EARLY))
        if spread == 0:
            return float(magnitude * (share < 1))
        self.writes_zeros |= self.lowest[row] == 0
        if self.lowest[row] > 0 and not self.writes_zeros:
            rarity = min(20 * (1 - share), 1.0)
        else:
            rarity = min(max(2 - 5 * share, 0.0), 1.0)
        nearness = min(max(2 - magnitude / (4 * spread), self.count[row] < _EARLY), 1.0)
        return float(magnitude * max(rarity, 0.0) * nearness)


@compiled
def block_size(count: float) -> float:
    return min(count / 8, _LONGEST_BLOCK)


@compiled
def _median(values: Floats) -> float:
    median = -math.inf
    for candidate in values:
        below = 0
        for value in values:
            below += value < candidate
        if 2 * below < len(values):
            median = max(median, candidate)
    return median
