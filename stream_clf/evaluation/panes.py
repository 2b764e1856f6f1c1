"""Where windows begin and end among the scored events."""

from typing import NamedTuple

import numpy as np

from ..compiled import IntMatrix, Ints, State, array, compiled, kernel
from .clock import NO_TIME
from .settings import Settings


class Cuts(NamedTuple):
    """One entry for each window that closes."""

    ends: Ints
    """Where, among the events just given."""
    panes: Ints
    pane_events: Ints
    number: Ints
    start: Ints
    end: Ints
    events: Ints
    scored: Ints
    time: Ints


NO_CUTS = Cuts(*np.zeros((len(Cuts._fields), 0), np.int64))


class Panes(State):
    """A pane by count closes with its last event, and one by time with the next pane's first."""

    step: int
    timed: bool
    starts: Ints = array("panes")
    sizes: Ints = array("panes")
    closed: int
    scored: int
    now: int = NO_TIME

    @classmethod
    def of(cls, settings: Settings) -> "Panes":
        panes = cls(step=settings.slide.size, timed=settings.window.timed)
        panes.resize("panes", settings.window.size // settings.slide.size)
        return panes

    def cut(self, stamps: Ints, closing: bool = False) -> Cuts:
        most = len(stamps) if self.timed else len(stamps) // self.step + 1
        out = np.empty((most + 1, len(Cuts._fields)), np.int64)
        count = _cut(self, stamps, closing, out)
        return Cuts(*out[:count].T.copy()) if count else NO_CUTS

    @compiled
    def close(self, position: int, row: Ints) -> None:
        ring = len(self.sizes)
        pane = self.closed % ring
        end = self.starts[pane] + self.step
        start = end - ring * self.step
        panes = events = 0
        while panes < min(ring, self.closed + 1) and self.starts[(pane - panes) % ring] >= start:
            events += self.sizes[(pane - panes) % ring]
            panes += 1
        if not self.timed:
            start, end = self.scored - events, self.scored
        row[0], row[1], row[2], row[3] = position, panes, self.sizes[pane], self.closed
        row[4], row[5], row[6], row[7], row[8] = start, end, events, self.scored, self.now
        self.closed += 1
        self.sizes[self.closed % ring] = 0


@kernel
def _cut(panes: Panes, stamps: Ints, closing: bool, out: IntMatrix) -> int:
    count = position = 0
    while True:
        pane = panes.closed % len(panes.sizes)
        size, now, first = panes.sizes[pane], panes.now, position
        if not size and position < len(stamps):
            at = max(now, stamps[position]) if panes.timed else panes.scored
            panes.starts[pane] = at - at % panes.step
        last = len(stamps) if panes.timed else min(len(stamps), position + panes.step - size)
        limit = panes.starts[pane] + panes.step if panes.timed else -NO_TIME
        while position < last and stamps[position] < limit:
            now = max(now, stamps[position])
            position += 1
        size += position - first
        panes.sizes[pane], panes.now = size, now
        panes.scored += position - first
        is_full = position < len(stamps) if panes.timed else size == panes.step
        if not size or not (is_full or closing):
            return count
        panes.close(position, out[count])
        count += 1
