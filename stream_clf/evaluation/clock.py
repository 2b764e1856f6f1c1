"""A stream's time, which never runs backwards, and which no stray timestamp can carry off."""

from typing import NamedTuple, Self

import numpy as np

from ..compiled import Ints, State, compiled, kernel
from ..saved import Tree
from .settings import Settings

NO_TIME = -(2**62)
END_OF_TIME = 2**62

DAY = 86400 * 10**6
YEAR = 366 * DAY

MOST_PENDING = 3

_PACES_PER_LEAP = 8
_PROGRESS = ("now", "began", "pace", "pending", "claimed")


class Revision(NamedTuple):
    """Pending events, which are those stamped later than `after`, get another `time`."""

    after: int
    time: int

    def applied(self, stamps: Ints) -> Ints:
        return np.where(stamps > self.after, self.time, stamps)


class Stamped(NamedTuple):
    """What a clock makes of consecutive timestamps."""

    stamps: Ints
    """When each event happened. One that is still pending has the time that it claims."""
    nows: Ints
    """The clock at each event. It decides what falls due, so it is never revised."""
    revision: Revision | None = None
    """For pending events of earlier batches, if they were refuted."""


class Clock(State):
    """The latest timestamp that is believed.

    Believing one mistyped date would time out every waiting event, and keep a window open for
    ever. So a timestamp that leaps ahead is pending, and leaves the clock alone, until a later one
    comes back or `MOST_PENDING` have leapt before another does. The first timestamp of all is
    pending until the second or, if those two disagree, the third. Only earlier timestamps count,
    so batches make no difference.
    """

    now: int = NO_TIME
    began: int = NO_TIME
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
        before = self.now
        revised = _stamp(self, np.ascontiguousarray(times, np.int64), stamps, nows)
        return Stamped(stamps, nows, None if revised == NO_TIME else Revision(before, revised))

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


@compiled
def _is_leap(time: int, now: int, pace: int) -> bool:
    return time > now + DAY and time > now + min(_PACES_PER_LEAP * pace, YEAR)


@kernel
def _stamp(clock: Clock, times: Ints, stamps: Ints, nows: Ints) -> int:
    """Return the time of the refuted events of earlier batches, or `NO_TIME`."""
    now, pace, pending, claimed = clock.now, clock.pace, clock.pending, clock.claimed
    tolerance, revised, behind, stale = clock.tolerance, NO_TIME, 0, 0
    for i in range(len(times)):
        time, is_settled, is_refuted = times[i], False, False
        if pending and now == NO_TIME:
            is_refuted = pending > 1
            is_settled = is_refuted or claimed - DAY <= time <= claimed + YEAR
        elif pending:
            is_refuted = claimed > time + DAY
            is_settled = pending == MOST_PENDING or not _is_leap(time, now, pace)
        if is_settled:
            if is_refuted:
                clock.refuted += 1 if now == NO_TIME else pending
                claimed = max(now, time)
                for earlier in range(max(i - pending, 0), i):
                    stamps[earlier] = claimed
                revised = claimed if i < pending else revised
            if now == NO_TIME:
                clock.began = now = claimed
            now, pace, pending = claimed, max(pace, min(claimed - now, YEAR)), 0
        if _is_leap(time, now, pace):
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
    return revised
