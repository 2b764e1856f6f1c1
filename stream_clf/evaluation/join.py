"""Joins late labels to waiting events by id, in order of time."""

from collections.abc import Iterator

import numpy as np

from ..batch import NONE
from ..compiled import Ints
from ..saved import Tree
from .clock import END_OF_TIME, MOST_PENDING, NO_TIME, Clock, Revision, Stamped
from .held import Queue, Shelf, Table, joined, taken
from .id_ring import IdRing, id_keys
from .late_labels import LateLabels
from .matcher import STEP, TIMED_OUT, Matcher, Outcomes, Placed, match
from .packed import unpacked
from .schedule import PREDICTION_STAMPS, Arrivals, Course, Scorable
from .settings import Settings

_NO_LABELS = Placed()
_PROGRESS = ("now", "place", "waiting", "unmatched")
_TIMES = 2  # A table of labels has ids, codes and times.


class Join:
    """The schedule for late labels; see `Immediate`."""

    def __init__(self, settings: Settings, assumed: int, tree: Tree = None) -> None:
        timeout = settings.label_timeout
        self._matcher = Matcher(
            events=IdRing(),
            early=IdRing(),
            outcomes=Outcomes(),
            timeout=timeout.size if timeout and timeout.timed else -1,
            patience=timeout.size if timeout and not timeout.timed else END_OF_TIME,
            cap=settings.max_waiting,
            assumed=assumed,
        )
        self._in_order = timeout is not None and (assumed != NONE or settings.window.timed)
        self.clock = Clock()
        self.queue, self._features, self._predictions = Queue(), Shelf(), Shelf()
        self._keys = self._scored = self._truth = np.zeros(0, np.int64)
        self._until, self.is_unfinished = NO_TIME, False
        self._placed: list[Table] = []
        self._carried = Queue()
        if tree:
            self._restore(tree)

    def add(self, late: LateLabels, codes: Ints) -> None:
        times, table = self.clock.stamp(late.times, len(late)), [id_keys(late.ids), codes]
        if times.revision is not None:
            self.queue.revise(_TIMES, times.revision)
        if late.positions is None:
            self.queue.add([*table, times.stamps])
        else:
            own_times = times.stamps if late.times is None else late.times
            self._placed.append([*table, own_times, late.positions])

    def expect(self, keys: Ints, until: int) -> None:
        """Give the next batch's ids, and the time up to which queued labels go with it."""
        self._keys, self._until = keys, until

    def plan(self, arrivals: Arrivals, times: Stamped, ending: bool) -> list[Course]:
        if times.revision is not None:
            self._revise(times.revision)
        matcher, events = self._matcher, self._matcher.events
        self._first, head = events.end, events.head
        self._run(arrivals, times.nows, ending)
        numbers, codes, due = (
            column[: matcher.settled].copy()
            for column in (matcher.numbers, matcher.codes, matcher.due)
        )
        self._scored, self._truth = numbers, codes
        if self._in_order:
            states = events.between("labels", head, events.head)
            self._scored = np.arange(head, events.head)
            self._truth = np.where(states == TIMED_OUT, matcher.assumed, states)
        self._features.add(self._first, [arrivals.events, arrivals.weights])
        labelled = codes > NONE
        if not (found := self._features.pop(numbers, labelled)):
            return []
        (features, weights), rows = found
        weights = weights[rows]
        codes = np.where(weights > 0, codes[labelled], NONE)
        return [Course(unpacked(features), rows, codes, weights, due[labelled])]

    def _revise(self, revision: Revision) -> None:
        self._predictions.revise(PREDICTION_STAMPS, revision)
        events, now = self._matcher.events, self._matcher.now
        for slot in map(events.slot, range(max(events.end - MOST_PENDING, 0), events.end)):
            if events.times[slot] > max(revision.after, now):
                events.times[slot] = max(revision.time, now)

    def _run(self, arrivals: Arrivals, nows: Ints, ending: bool) -> None:
        stamps, queues = arrivals.stamps, (self._carried, self.queue)
        is_draining = self._until == END_OF_TIME and not len(stamps)
        if is_draining:
            times = (queue.tables[0][_TIMES][:STEP][-1] for queue in queues if queue.tables)
            self._until = min(times, default=END_OF_TIME)
        matcher, labels = self._matcher, self._labels_due(nows)
        matcher.events.make_room(len(stamps))
        matcher.early.make_room(len(labels.ids))
        if len(matcher.numbers) < len(matcher.events.ids):
            matcher.resize("settled", 0)
            matcher.resize("settled", len(matcher.events.ids))
        matcher.settled = 0
        has_labels = any(queue.tables for queue in queues)
        is_last = ending and not has_labels
        match(matcher, self._keys, stamps, nows, arrivals.places, labels, is_last)
        self.is_unfinished = is_draining and (has_labels or matcher.settled >= STEP)

    def _labels_due(self, nows: Ints) -> Placed:
        due = _in_time_order(
            [*_up_to(self._carried, self._until), *_up_to(self.queue, self._until)]
        )
        # On a tie, the label comes before the event.
        parts = [[*table, nows.searchsorted(table[_TIMES])] for table in due] + self._placed
        self._placed = []
        if not parts:
            return _NO_LABELS
        return Placed(**dict(zip(Placed.fields, joined(parts), strict=True)))

    def begin_next_log(self) -> None:
        """Labels still queued are merged by time with the next log's, which may start earlier."""
        queued = _in_time_order(self._carried.tables + self.queue.tables)
        self._carried, self.queue, self.clock = Queue(queued), Queue(), Clock()

    def settle(self, predictions: Table) -> list[Scorable]:
        self._predictions.add(self._first, predictions)
        labelled = self._truth > NONE
        if not (found := self._predictions.pop(self._scored, labelled)):
            return []
        held = taken(*found)
        return [Scorable(np.where(held[0] > 0, self._truth[labelled], NONE), held)]

    def counts(self) -> dict[str, int]:
        return self._matcher.outcomes.snapshot() | {
            "waiting": self._matcher.waiting,
            "unmatched": self._matcher.unmatched,
            "queued": len(self.queue) + len(self._carried),
            "out_of_order": self.clock.behind,
        }

    def resume_counts(self, counts: dict[str, int]) -> None:
        self._matcher.outcomes.restore(counts)
        self.clock.behind = counts["out_of_order"]

    def snapshot(self) -> Tree:
        return {
            "matcher": {name: getattr(self._matcher, name) for name in _PROGRESS},
            "events": self._matcher.events.tree(),
            "early": self._matcher.early.tree(),
            "clock": self.clock.snapshot(),
            "queues": (self.queue.snapshot(), self._carried.snapshot()),
            "features": self._features.snapshot(),
            "predictions": self._predictions.snapshot(),
            "in_order": self._in_order,
        }

    def _restore(self, tree: Tree) -> None:
        for name in _PROGRESS:
            setattr(self._matcher, name, tree["matcher"][name])
        self._matcher.events.load(tree["events"])
        self._matcher.early.load(tree["early"])
        self.clock.take_over(tree["clock"])
        self.queue, self._carried = map(Queue, tree["queues"])
        self._features, self._predictions = Shelf(tree["features"]), Shelf(tree["predictions"])
        # The predictions that are held are those that this order of scoring still needs.
        self._in_order = tree["in_order"]


def _up_to(queue: Queue, time: int) -> Iterator[Table]:
    while queue.tables and queue.tables[0][_TIMES][0] <= time:
        yield queue.pop(queue.tables[0][_TIMES].searchsorted(time, "right"))


def _in_time_order(tables: list[Table]) -> list[Table]:
    """Sorted tables of labels as one, if there are any."""
    if len(tables) < 2:
        return tables
    whole = joined(tables)
    return [taken(whole, whole[_TIMES].argsort(kind="stable"))]
