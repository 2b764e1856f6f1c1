"""A stream's time, which never runs backwards."""

import numpy as np

from ..compiled import Ints, State, kernel

NO_TIME = -(2**62)
END_OF_TIME = 2**62

_YEAR = 366 * 86400 * 10**6


class Clock(State):
    """The latest timestamp so far.

    A leap of over a year is believed only when the next timestamp makes it too, or one mistyped
    date would time out every waiting event and keep the last window open for ever.
    """

    now: int = NO_TIME
    leaping: bool
    behind: int
    """How many timestamps were earlier than the clock."""
    doubted: int

    def stamp(self, times: Ints | None, count: int) -> Ints:
        """Move through these timestamps, and return the time at each."""
        if times is None:
            return np.full(count, self.now)
        stamps = np.empty(count, np.int64)
        _stamp(self, np.ascontiguousarray(times, np.int64), stamps)
        return stamps

    def after(self, times: Ints) -> int:
        """What the time would be after these timestamps."""
        return int(Clock(**self.snapshot()).stamp(times, len(times))[-1])


@kernel
def _stamp(clock: Clock, times: Ints, stamps: Ints) -> None:
    now, leaping, behind = clock.now, clock.leaping, 0
    for i in range(len(times)):
        leaping = times[i] > now + _YEAR and now != NO_TIME and not leaping
        if leaping:
            clock.doubted += 1
        else:
            behind += NO_TIME < times[i] < now
            now = max(now, times[i])
        stamps[i] = now
    clock.now, clock.leaping = now, leaping
    clock.behind += behind
