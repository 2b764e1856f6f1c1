"""A stream's time, which never runs backwards, and which no stray timestamp can carry off."""

from typing import NamedTuple, Self

import numpy as np

from ..compiled import Ints, State, kernel
from ..saved import Tree
from .settings import Settings

NO_TIME = -(2**62)
END_OF_TIME = 2**62

DAY = 86400 * 10**6
YEAR = 366 * DAY

MOST_PENDING = 3

_PACES_PER_LEAP = 8
_PROGRESS = ("now", "pace", "pending", "claimed")


class Stamped(NamedTuple):
    """What a clock makes of consecutive timestamps."""

    stamps: Ints
    """When each event happened. One that is still pending has the time that it claims."""
    nows: Ints
    """The clock at each event. It decides what falls due, so it is never revised."""
    ceiling: int | None = None
    """If pending events of earlier batches were refuted: the time that they get instead."""


class Clock(State):
    """The latest timestamp that is believed.

    Believing one mistyped date would time out every waiting event, and keep a window open for
    ever. So a timestamp that leaps ahead is pending, and leaves the clock alone, until a later one
    comes back or `MOST_PENDING` have leapt before another does. The first timestamp of all is
    pending until the second. Only earlier timestamps count, so batches make no difference.
    """

    now: int = NO_TIME
    pace: int
    """The longest recent step. A leap is a step of over a day that is far longer than this."""
    pending: int
    claimed: int
    """The latest of the pending timestamps."""
    tolerance: int = DAY
    behind: int
    """How many timestamps were earlier than the clock."""
    stale: int
    """How many were so by more than `tolerance`."""
    refuted: int

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Until a stream shows its pace, the spans of time that were chosen for it tell."""
        spans = settings.time_spans
        return cls(pace=min(max(spans, default=0), YEAR), tolerance=min(spans, default=DAY))

    def take_over(self, snapshot: Tree) -> None:
        """Go on from another clock's time, without its counts."""
        for name in _PROGRESS:
            setattr(self, name, snapshot[name])

    def stamp(self, times: Ints | None, count: int) -> Stamped:
        """Move through these timestamps."""
        if times is None:
            stamps = np.full(count, self.now)
            return Stamped(stamps, stamps)
        stamps, nows = np.empty(count, np.int64), np.empty(count, np.int64)
        ceiling = _stamp(self, np.ascontiguousarray(times, np.int64), stamps, nows)
        return Stamped(stamps, nows, None if ceiling == END_OF_TIME else ceiling)

    def after(self, times: Ints) -> int:
        """What the time would be after these timestamps."""
        return int(Clock(**self.snapshot()).stamp(times, len(times)).nows[-1])

    @property
    def latest(self) -> int:
        """The time if the stream ends here: a last leap is believed unless it is over a year."""
        is_likely = self.now == NO_TIME or self.claimed <= self.now + YEAR
        return self.claimed if self.pending and is_likely else self.now

    @property
    def doubted(self) -> int:
        return self.refuted + self.pending * (self.latest != self.claimed)


@kernel
def _stamp(clock: Clock, times: Ints, stamps: Ints, nows: Ints) -> int:
    now, pace, pending, claimed = clock.now, clock.pace, clock.pending, clock.claimed
    tolerance, ceiling, behind, stale = clock.tolerance, END_OF_TIME, 0, 0
    for i in range(len(times)):
        time, leap = times[i], min(max(_PACES_PER_LEAP * pace, DAY), YEAR)
        if pending and (time <= now + leap or pending == MOST_PENDING or now == NO_TIME):
            if claimed > time + DAY:
                clock.refuted += pending
                claimed = max(now, time)
                for earlier in range(max(i - pending, 0), i):
                    stamps[earlier] = min(stamps[earlier], claimed)
                ceiling = claimed if i < pending else ceiling
            pace = pace if now == NO_TIME else max(pace, min(claimed - now, YEAR))
            now, pending, leap = claimed, 0, min(max(_PACES_PER_LEAP * pace, DAY), YEAR)
        if time > now + leap:
            claimed = max(claimed, time) if pending else time
            pending += 1
        else:
            behind += time < now
            stale += time < now - tolerance
            pace = max(time - now, pace - (pace >> 2))
            now = claimed = max(now, time)
        stamps[i], nows[i] = claimed, now
    clock.now, clock.pace, clock.pending, clock.claimed = now, pace, pending, claimed
    clock.behind += behind
    clock.stale += stale
    return ceiling
