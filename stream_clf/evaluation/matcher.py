"""Decides the fate of each event that waits for a label, and of each label."""

from ..batch import NONE
from ..compiled import Ints, State, compiled, kernel, scratch
from .clock import DAY, END_OF_TIME, NO_TIME, YEAR
from .id_ring import NO_ID, NOT_FOUND, IdRing

STEP = 2**16
"""About how many events are settled at once when no batch sets the pace."""

REMEMBERED = 100_000
"""How many ids before the oldest waiting event are kept, to tell what their labels are."""

# In place of an entry's label; `NONE` is an entry that no label will be joined to.
WAITING, TIMED_OUT = -2, -3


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
    """Lists the events that it settles: their numbers, their labels and when those are due."""

    events: IdRing
    early: IdRing
    outcomes: Outcomes
    now: int = NO_TIME
    place: int
    timeout: int
    """In microseconds, or -1."""
    patience: int
    """How many later events an event waits through."""
    cap: int
    assumed: int
    waiting: int
    unmatched: int
    settled: int
    numbers: Ints = scratch("settled")
    codes: Ints = scratch("settled")
    due: Ints = scratch("settled")

    @compiled
    def settle(self, number: int, state: int, due: int) -> None:
        self.events.labels[self.events.slot(number)] = state
        self.numbers[self.settled], self.due[self.settled] = number, due
        self.codes[self.settled] = self.assumed if state == TIMED_OUT else state
        self.settled += 1
        self.waiting -= 1

    @compiled
    def is_overdue(self, time: int) -> bool:
        return self.timeout >= 0 and time < self.now - self.timeout

    @compiled
    def expire(self, time: int, room: int, due: int) -> None:
        """Move on to `time`, and make room for `room` events."""
        self.now = max(self.now, time)
        events, early = self.events, self.early
        while events.head < events.end and not (time == END_OF_TIME and self.settled >= STEP):
            if events.labels[events.slot(events.head)] == WAITING:
                later = events.end + room - 1 - events.head
                is_last_call = self.now == END_OF_TIME and self.patience < END_OF_TIME
                if not (is_last_call or self.is_overdue(events.times[events.slot(events.head)])):
                    taken = self.place - events.places[events.slot(events.head)]
                    if later <= self.patience and taken <= self.cap:
                        break
                    self.outcomes.over_cap += later <= self.patience
                self.outcomes.timed_out += 1
                self.settle(events.head, TIMED_OUT, due)
            events.head += 1
        events.tail = max(events.tail, events.head - REMEMBERED)
        while early.tail < early.end:
            if early.labels[early.slot(early.tail)] != NONE:
                crowded = early.end - early.tail > self.cap or self.now == END_OF_TIME
                if not crowded and not self.is_overdue(early.times[early.slot(early.tail)]):
                    break
                self.outcomes.unknown += 1
                self.unmatched -= 1
            early.tail += 1

    @compiled
    def heed(self, time: int, vouched: int, due: int) -> int:
        """Return the time at which a label counts as given. The events' clock is at `vouched`.

        A label that leaps ahead of the events does not move time on, so if its own time is wrong,
        no other event suffers. A leap of over a year is not held against its own event either.
        """
        if time <= max(self.now + DAY, vouched):
            self.expire(time, 0, due)
        return self.now if self.now != NO_TIME and time > self.now + YEAR else max(self.now, time)

    @compiled
    def take_label(self, key: int, code: int, time: int, due: int) -> None:
        outcomes = self.outcomes
        if code == NONE or key == NO_ID:
            outcomes.empty += 1
            return
        ring, number = self.events, self.events.find(key)
        if number == NOT_FOUND:
            ring, number = self.early, self.early.find(key)
        state = NONE if number == NOT_FOUND else ring.labels[ring.slot(number)]
        if state == WAITING and 0 <= self.timeout < time - ring.times[ring.slot(number)]:
            outcomes.timed_out += 1
            state = TIMED_OUT
            self.settle(number, state, due)
        if state == NONE:
            self.early.append(key, time, self.place, code)
            self.unmatched += 1
        elif state == WAITING:
            outcomes.joined += 1
            self.settle(number, code, due)
        elif state == TIMED_OUT:
            outcomes.too_late += 1
        else:
            outcomes.repeated += 1
            outcomes.conflicting += state != code

    @compiled
    def take_event(self, key: int, time: int, position: int) -> None:
        events, early = self.events, self.early
        twin = events.find(key)
        if twin != NOT_FOUND and events.labels[events.slot(twin)] == WAITING:
            self.outcomes.replaced += 1
            self.settle(twin, NONE, position)
        events.append(key, max(self.now, time), self.place, WAITING)
        self.waiting += 1
        label = early.find(key)
        if key == NO_ID:
            self.outcomes.without_id += 1
            self.settle(events.end - 1, NONE, position + 1)
        elif label != NOT_FOUND and early.labels[early.slot(label)] != NONE:
            self.outcomes.joined += 1
            self.outcomes.early += 1
            self.unmatched -= 1
            self.settle(events.end - 1, early.labels[early.slot(label)], position + 1)
            early.labels[early.slot(label)] = NONE


class Placed(State):
    """Labels in order, each with how many events of the batch come before it."""

    ids: Ints
    codes: Ints
    times: Ints
    positions: Ints


@kernel
def match(
    matcher: Matcher,
    keys: Ints,
    stamps: Ints,
    nows: Ints,
    places: Ints,
    labels: Placed,
    ending: bool,
) -> None:
    label = 0
    for position in range(len(keys) + 1):
        is_event = position < len(keys)
        while label < len(labels.ids) and (not is_event or labels.positions[label] <= position):
            now = nows[position] if is_event else NO_TIME
            time = matcher.heed(labels.times[label], now, position)
            matcher.take_label(labels.ids[label], labels.codes[label], time, position)
            label += 1
        if is_event:
            matcher.place = places[position]
            matcher.expire(nows[position], 1, position)
            matcher.take_event(keys[position], stamps[position], position)
    matcher.expire(matcher.now, 0, len(keys))
    if ending:
        now = matcher.now
        matcher.expire(END_OF_TIME, 0, len(keys))
        matcher.now = now
