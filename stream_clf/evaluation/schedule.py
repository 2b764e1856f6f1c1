"""When each event's own label is learned: at once, or after a delay."""

import functools
from typing import NamedTuple, TypeAlias

import numpy as np

from ..batch import NONE
from ..compiled import Floats, Ints, kernel
from ..features.events import Events
from ..saved import Tree
from .clock import Stamped
from .held import Queue, Table
from .settings import Settings, Span

PREDICTION_STAMPS = 1
"""The column of a table of predictions that holds their events' times."""


class Arrivals(NamedTuple):
    """A batch, with its labels as codes and its times as a clock's `stamps`."""

    events: Events
    codes: Ints
    weights: Floats
    stamps: Ints
    places: Ints
    """The room that the stream has taken up to each event, in the units of `max_waiting`."""


class Course(NamedTuple):
    """`Lessons` from one set of events, with codes for labels."""

    events: Events
    rows: Ints
    codes: Ints
    weights: Floats
    due: Ints

    def teachable(self) -> "Course":
        """Without the lessons that have no label."""
        if not len(self.codes) or self.codes.min() > NONE:
            return self
        kept = np.flatnonzero(self.codes > NONE)
        events, rows, codes, weights, due = self
        return Course(events, rows[kept], codes[kept], weights[kept], due[kept])


Stage: TypeAlias = tuple[Events, Course]
"""Consecutive events of a batch, and what is learned while they are predicted."""


class Scorable(NamedTuple):
    """Predictions, with the labels that have come for them or `NONE`."""

    truth: Ints
    predictions: Table


class Immediate:
    """Test, then train. For each batch, a schedule's `plan` is called and then its `settle`."""

    is_unfinished = False
    """Whether the last step, which had no events, left more to settle."""

    def plan(self, arrivals: Arrivals, times: Stamped, ending: bool) -> list[Course]:
        """What to learn during this batch, in order."""
        events, self._codes, weights, *_ = arrivals
        rows = counting(len(events) + 1)
        return [Course(events, rows[:-1], self._codes, weights, rows[1:])]

    def settle(self, predictions: Table) -> list[Scorable]:
        """Take this batch's predictions, and give those that can be scored now."""
        return [Scorable(self._codes, predictions)]

    def counts(self) -> dict[str, int]:
        return {}

    def resume_counts(self, counts: dict[str, int]) -> None:
        pass

    def snapshot(self) -> Tree:
        return None


class Delay:
    """Labels are learned in the order of their events, a fixed span later."""

    def __init__(self, settings: Settings, tree: Tree = None) -> None:
        self._delay, self._cap = settings.delay or Span(0), settings.max_waiting
        self._arrivals, self._predictions = map(Queue, tree or ((), ()))
        self._waiting = len(self._arrivals)
        self.is_unfinished = False
        self._ripe: list[Ints] = []
        self._over_cap = np.zeros(1, np.int64)

    def plan(self, arrivals: Arrivals, times: Stamped, ending: bool) -> list[Course]:
        if times.revision is not None:
            self._arrivals.revise(Arrivals._fields.index("stamps"), times.revision)
            self._predictions.revise(PREDICTION_STAMPS, times.revision)
        self._arrivals.add(list(arrivals))
        oldest = -self._waiting
        courses: list[Course] = []
        while self._arrivals.tables and not (ending and courses):
            held = Arrivals(*self._arrivals.tables[0])
            due = self._due(held, oldest, arrivals, times.nows)
            ripe = len(held.codes) if ending else len(due)
            if ripe:
                due = np.zeros(ripe, np.int64) if ending else due
                events, codes, weights, *_ = self._arrivals.pop(ripe)
                courses.append(Course(events, counting(ripe), codes, weights, due))
                oldest += ripe
            if ripe < len(held.codes):
                break
        self._waiting = len(arrivals.events) - oldest
        self.is_unfinished = ending and self._waiting > 0
        self._ripe = [course.codes for course in courses]
        return courses

    def _due(self, held: Arrivals, oldest: int, batch: Arrivals, nows: Ints) -> Ints:
        """When held events fall due, for those that do in this batch.

        `oldest` is the first one's position, counted from the batch's start.
        """
        size, timed = self._delay
        if not timed:
            first = oldest + size + 1
            due = np.arange(first, min(first + len(held.codes), len(batch.codes) + 1))
            return np.maximum(due, 0) if first < 0 else due
        due, limits = np.empty(len(held.codes), np.int64), (oldest, size, self._cap)
        clocks = held.stamps, held.places, nows, batch.places
        return due[: _ripen(*clocks, *limits, due, self._over_cap)]

    def settle(self, predictions: Table) -> list[Scorable]:
        # Both queues get and lose the same rows, so their chunks match.
        self._predictions.add(predictions)
        return [Scorable(codes, self._predictions.pop(len(codes))) for codes in self._ripe]

    def counts(self) -> dict[str, int]:
        labelled = (Arrivals(*table).codes > NONE for table in self._arrivals.tables)
        waiting = sum(int(np.count_nonzero(chunk)) for chunk in labelled)
        return {"waiting": waiting, "over_cap": int(self._over_cap[0])}

    def resume_counts(self, counts: dict[str, int]) -> None:
        self._over_cap[0] = counts["over_cap"]

    def snapshot(self) -> Tree:
        return self._arrivals.snapshot(), self._predictions.snapshot()


def staged(events: Events, courses: list[Course]) -> list[Stage]:
    """Cut a batch into a stage for each course, so that no event is copied to be learned."""
    none = np.zeros(0, np.int64)
    courses = [course for course in map(Course.teachable, courses) if len(course.rows)]
    courses = courses or [Course(events, none, none, np.zeros(0), none)]
    stages, start = [], 0
    for course in courses:
        end = len(events) if course is courses[-1] else int(course.due[-1])
        shifted = course._replace(due=course.due - start) if start else course
        stages.append((events.between(start, end), shifted))
        start = end
    return stages


def counting(count: int) -> Ints:
    """0, 1, 2 and so on, shared and read-only."""
    return _counting(1 << count.bit_length())[:count]


@functools.cache
def _counting(count: int) -> Ints:
    numbers = np.arange(count)
    numbers.flags.writeable = False
    return numbers


@kernel
def _ripen(
    held_stamps: Ints,
    held_places: Ints,
    nows: Ints,
    places: Ints,
    oldest: int,
    delay: int,
    cap: int,
    due: Ints,
    over_cap: Ints,
) -> int:
    position = 0
    for i in range(len(due)):
        position, time = max(position, oldest + i + 1), held_stamps[i] + delay
        while position < len(nows) and nows[position] < time:
            if places[position] - held_places[i] > cap:
                over_cap[0] += 1
                break
            position += 1
        if position >= len(nows):
            return i
        due[i] = position
    return len(due)
