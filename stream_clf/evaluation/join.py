"""Joins late labels to waiting events by id, in order of time."""

import numpy as np

from ..batch import NONE
from ..compiled import Ints, State, compiled, kernel, scratch
from ..saved import Tree
from .clock import END_OF_TIME, NO_TIME, Clock
from .held import Queue, Shelf, Table, joined, taken
from .id_ring import NO_ID, NOT_FOUND, IdRing, id_keys
from .late_labels import LateLabels
from .schedule import Arrivals, Course, Scorable
from .settings import Settings

REMEMBERED = 100_000
"""How many ids before the oldest waiting event are kept, to tell what their labels are."""

# In place of an entry's label; `NONE` is an entry that no label will be joined to.
_WAITING, _TIMED_OUT = -2, -3


class Outcomes(State):
    joined: int
    early: int
    repeated: int
    conflicting: int
    too_late: int
    unknown: int
    empty: int
    timed_out: int
    over_cap: int
    replaced: int
    without_id: int


class Matcher(State):
    """Decides the fate of each event and label, and lists the events that it has settled."""

    events: IdRing
    early: IdRing
    outcomes: Outcomes
    now: int = NO_TIME
    timeout: int
    """In microseconds, or -1."""
    patience: int
    """How many later events an event waits through."""
    cap: int
    assumed: int
    settled: int
    numbers: Ints = scratch("settled")
    codes: Ints = scratch("settled")
    due: Ints = scratch("settled")

    @compiled
    def settle(self, number: int, state: int, due: int) -> None:
        self.events.labels[self.events.slot(number)] = state
        self.numbers[self.settled], self.due[self.settled] = number, due
        self.codes[self.settled] = self.assumed if state == _TIMED_OUT else state
        self.settled += 1

    @compiled
    def is_overdue(self, time: int) -> bool:
        return self.timeout >= 0 and time < self.now - self.timeout

    @compiled
    def expire(self, time: int, room: int, due: int) -> None:
        """Move on to `time`, and make room for `room` events."""
        self.now = max(self.now, time)
        events, early = self.events, self.early
        while events.head < events.end:
            if events.labels[events.slot(events.head)] == _WAITING:
                later = events.end + room - 1 - events.head
                if not self.is_overdue(events.times[events.slot(events.head)]):
                    if later <= min(self.patience, self.cap):
                        break
                    self.outcomes.over_cap += later <= self.patience
                self.outcomes.timed_out += 1
                self.settle(events.head, _TIMED_OUT, due)
            events.head += 1
        events.tail = max(events.tail, events.head - REMEMBERED)
        while early.tail < early.end:
            if early.labels[early.slot(early.tail)] != NONE:
                crowded = early.end - early.tail > self.cap
                if not crowded and not self.is_overdue(early.times[early.slot(early.tail)]):
                    break
                self.outcomes.unknown += 1
            early.tail += 1

    @compiled
    def take_label(self, key: int, code: int, due: int) -> None:
        outcomes = self.outcomes
        if code == NONE or key == NO_ID:
            outcomes.empty += 1
            return
        ring, number = self.events, self.events.find(key)
        if number == NOT_FOUND:
            ring, number = self.early, self.early.find(key)
        state = NONE if number == NOT_FOUND else ring.labels[ring.slot(number)]
        if state == NONE:
            self.early.append(key, self.now, code)
        elif state == _WAITING:
            outcomes.joined += 1
            self.settle(number, code, due)
        elif state == _TIMED_OUT:
            outcomes.too_late += 1
        else:
            outcomes.repeated += 1
            outcomes.conflicting += state != code

    @compiled
    def take_event(self, key: int, position: int) -> None:
        events, early = self.events, self.early
        twin = events.find(key)
        if twin != NOT_FOUND and events.labels[events.slot(twin)] == _WAITING:
            self.outcomes.replaced += 1
            self.settle(twin, NONE, position)
        events.append(key, self.now, _WAITING)
        label = early.find(key)
        if key == NO_ID:
            self.outcomes.without_id += 1
            self.settle(events.end - 1, NONE, position + 1)
        elif label != NOT_FOUND and early.labels[early.slot(label)] != NONE:
            self.outcomes.joined += 1
            self.outcomes.early += 1
            self.settle(events.end - 1, early.labels[early.slot(label)], position + 1)
            early.labels[early.slot(label)] = NONE


class Placed(State):
    """Labels in order, each with how many events of the batch come before it."""

    ids: Ints
    codes: Ints
    times: Ints
    positions: Ints


_NO_LABELS = Placed()


@kernel
def _match(matcher: Matcher, keys: Ints, stamps: Ints, labels: Placed, ending: bool) -> None:
    label = 0
    for position in range(len(keys) + 1):
        is_event = position < len(keys)
        while label < len(labels.ids) and (not is_event or labels.positions[label] <= position):
            matcher.expire(labels.times[label], 0, position)
            matcher.take_label(labels.ids[label], labels.codes[label], position)
            label += 1
        if is_event:
            matcher.expire(stamps[position], 1, position)
            matcher.take_event(keys[position], position)
    now = matcher.now
    matcher.expire(END_OF_TIME if ending else now, matcher.patience * ending, len(keys))
    matcher.now = now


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
        self._times_out = timeout is not None
        self._in_order = self._times_out and (assumed != NONE or settings.window.timed)
        self.clock = Clock()
        self.queue, self._features, self._predictions = Queue(), Shelf(), Shelf()
        self._keys = self._scored = self._truth = np.zeros(0, np.int64)
        self._until = NO_TIME
        self._placed: Table = []
        if tree:
            self._restore(tree)

    def add(self, late: LateLabels, codes: Ints) -> None:
        table = [id_keys(late.ids), codes, self.clock.stamp(late.times, len(late))]
        if late.positions is None:
            self.queue.add(table)
        else:
            self._placed = [*table, late.positions]

    def expect(self, keys: Ints, until: int) -> None:
        """Give the next batch's ids, and the time up to which queued labels go with it."""
        self._keys, self._until = keys, until

    def plan(self, arrivals: Arrivals, ending: bool) -> list[Course]:
        matcher, events = self._matcher, self._matcher.events
        self._first, head = events.end, events.head
        self._run(arrivals.stamps, ending and self._times_out)
        numbers, codes, due = (
            column[: matcher.settled].copy()
            for column in (matcher.numbers, matcher.codes, matcher.due)
        )
        self._scored, self._truth = numbers, codes
        if self._in_order:
            states = events.between("labels", head, events.head)
            self._scored = np.arange(head, events.head)
            self._truth = np.where(states == _TIMED_OUT, matcher.assumed, states)
        self._features.add(self._first, [arrivals.events, arrivals.weights])
        labelled = codes > NONE
        if not (found := self._features.pop(numbers, labelled)):
            return []
        (features, weights), rows = found
        weights = weights[rows]
        codes = np.where(weights > 0, codes[labelled], NONE)
        return [Course(features, rows, codes, weights, due[labelled])]

    def _run(self, stamps: Ints, ending: bool) -> None:
        matcher, labels = self._matcher, self._labels_due(stamps)
        matcher.events.make_room(len(stamps))
        matcher.early.make_room(len(labels.ids))
        if len(matcher.numbers) < len(matcher.events.ids):
            matcher.resize("settled", 0)
            matcher.resize("settled", len(matcher.events.ids))
        matcher.settled = 0
        _match(matcher, self._keys, stamps, labels, ending)

    def _labels_due(self, stamps: Ints) -> Placed:
        parts = []
        while self.queue.tables and self.queue.tables[0][2][0] <= self._until:
            due = self.queue.pop(self.queue.tables[0][2].searchsorted(self._until, "right"))
            # On a tie, the label comes before the event.
            parts.append([*due, stamps.searchsorted(due[2])])
        if self._placed:
            parts.append(self._placed)
            self._placed = []
        return (
            Placed(**dict(zip(Placed.fields, joined(parts), strict=True))) if parts else _NO_LABELS
        )

    def settle(self, predictions: Table) -> list[Scorable]:
        self._predictions.add(self._first, predictions)
        labelled = self._truth > NONE
        if not (found := self._predictions.pop(self._scored, labelled)):
            return []
        held = taken(*found)
        return [Scorable(np.where(held[0] > 0, self._truth[labelled], NONE), held)]

    def counts(self) -> dict[str, int]:
        matcher, events, early = self._matcher, self._matcher.events, self._matcher.early
        waiting = events.between("labels", events.head, events.end) == _WAITING
        unmatched = early.between("labels", early.tail, early.end) != NONE
        return matcher.outcomes.snapshot() | {
            "waiting": int(np.count_nonzero(waiting)),
            "unmatched": int(np.count_nonzero(unmatched)),
            "queued": len(self.queue),
            "out_of_order": self.clock.behind,
        }

    def resume_counts(self, counts: dict[str, int]) -> None:
        self._matcher.outcomes.restore(counts)
        self.clock.behind = counts["out_of_order"]

    def snapshot(self) -> Tree:
        return {
            "now": self._matcher.now,
            "events": self._matcher.events.tree(),
            "early": self._matcher.early.tree(),
            "clock": {"now": self.clock.now, "leaping": self.clock.leaping},
            "queue": self.queue.snapshot(),
            "features": self._features.snapshot(),
            "predictions": self._predictions.snapshot(),
            "in_order": self._in_order,
        }

    def _restore(self, tree: Tree) -> None:
        self._matcher.now = tree["now"]
        self._matcher.events.load(tree["events"])
        self._matcher.early.load(tree["early"])
        self.clock = Clock(**tree["clock"])
        self.queue = Queue(tree["queue"])
        self._features, self._predictions = Shelf(tree["features"]), Shelf(tree["predictions"])
        # The predictions that are held are those that this order of scoring still needs.
        self._in_order = tree["in_order"]
