"""Flags the panes in which a model's error rate changed by more than noise.

Each of the last few panes is tried as the start of a change, with a likelihood-ratio test of the
error counts before and after it. The statistic is divided by how much neighbouring panes usually
differ, or by how much runs of errors inflate the variance if that is more, so that errors which
come in bursts do not pass for drift.
"""

import math

from ..compiled import FloatMatrix, Floats, Ints, State, array, compiled, kernel
from .tally import ERRORS, REPEATS

_MEMORY = 32
_RECENT = 8
_THRESHOLD = 20.0  # About 4.5 standard deviations.
_LEAST_CHANGE = 0.1  # Of the earlier error rate.
_SETTLED = 8


class Drift(State):
    errors: Floats = array(_MEMORY)
    repeats: Floats = array(_MEMORY)
    events: Floats = array(_MEMORY)
    panes: int
    """How many are remembered since the last change; the newest is first."""
    dispersion: float = 1.0
    neighbours: int
    learning: bool = True
    """The error has only ever fallen, as any model's does at first."""

    @compiled
    def surprise(self, split: int, end: int) -> float:
        """The statistic for panes up to `split` against the rest; negative for a fall."""
        errors = events = all_errors = all_events = 0.0
        for pane in range(end):
            all_errors += self.errors[pane]
            all_events += self.events[pane]
            if pane < split:
                errors, events = all_errors, all_events
        before = (all_errors - errors) / (all_events - events)
        apart = _likelihood(errors, events) + _likelihood(all_errors - errors, all_events - events)
        statistic = 2 * max(apart - _likelihood(all_errors, all_events), 0.0)
        if end > 2 and abs(errors / events - before) < _LEAST_CHANGE * before:
            return 0.0
        return statistic if errors / events > before else -statistic

    @compiled
    def burstiness(self) -> float:
        """The variance of a count of errors, as a Markov chain's over that of independent ones."""
        errors = repeats = events = 0.0
        for pane in range(1, self.panes):
            errors += self.errors[pane]
            repeats += self.repeats[pane]
            events += self.events[pane]
        if not 0 < errors < events:
            return 1.0
        correlation = (repeats / errors - errors / events) / (1 - errors / events)
        return (1 + correlation) / max(1 - correlation, 0.01)

    @compiled
    def observe(self, errors: float, repeats: float, events: float) -> int:
        self.panes = panes = min(self.panes + 1, _MEMORY)
        for pane in range(panes - 1, 0, -1):
            self.errors[pane], self.repeats[pane] = self.errors[pane - 1], self.repeats[pane - 1]
            self.events[pane] = self.events[pane - 1]
        self.errors[0], self.repeats[0], self.events[0] = errors, repeats, events
        strongest, start = 0.0, 0
        for split in range(1, min(_RECENT, panes // 2) + 1):
            surprise = self.surprise(split, panes)
            if abs(surprise) > abs(strongest):
                strongest, start = surprise, split
        usual = max(self.dispersion, self.burstiness(), 1.0)
        if panes > 1:
            self.neighbours += 1
            step = min(abs(self.surprise(1, 2)), 6 * usual) - self.dispersion
            self.dispersion += step / min(self.neighbours + 4, _MEMORY)
        if abs(strongest) < _THRESHOLD * usual:
            return 0
        if strongest < 0 and self.learning:
            # A fall counts once the panes just before it had stopped falling.
            before = panes - start
            if before < _SETTLED or self.surprise(start, start + before // 2) > -_THRESHOLD * usual:
                self.panes = start
                return 0
        # The pane in which the change began is a mixture, and no base for the next test.
        self.panes, self.learning = start - 1, False
        return 1 if strongest > 0 else -1


@compiled
def _likelihood(errors: float, events: float) -> float:
    rate = errors / events
    return errors * math.log(rate) + (events - errors) * math.log1p(-rate) if 0 < rate < 1 else 0.0


@kernel
def flag(drift: Drift, sums: FloatMatrix, events: Ints, flags: Ints) -> None:
    """For each pane: 1 if the error rose, -1 if it fell, and otherwise 0."""
    for pane in range(len(flags)):
        flags[pane] = drift.observe(sums[pane, ERRORS], sums[pane, REPEATS], float(events[pane]))
