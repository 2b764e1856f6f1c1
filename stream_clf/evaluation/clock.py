"""A stream's time, which never runs backwards."""

import numpy as np

from ..compiled import Ints, State, kernel

NO_TIME = -(2**62)
END_OF_TIME = 2**62

DAY = 86400 * 10**6
YEAR = 366 * DAY

_LONGEST_SLIP, _WITNESSES = 4, 16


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

    def start(self, time: int) -> None:
        """Give a clock that has not started a time by which to doubt its first timestamp."""
        self.now = time if self.now == NO_TIME else self.now

    def after(self, times: Ints) -> int:
        """What the time would be after these timestamps."""
        return int(Clock(**self.snapshot()).stamp(times, len(times))[-1])


def with_slips_marked(times: Ints) -> Ints:
    """Mark timestamps over a day ahead of those on both sides, so that a clock passes over them.

    A clock cannot look ahead, but a log's reader can. Where many stand out, the log is unsorted.
    """
    slips = []
    falls = np.flatnonzero(times[:-_LONGEST_SLIP] > times[_LONGEST_SLIP:] + DAY)
    for at in falls.tolist() if len(falls) <= _WITNESSES + len(times) // 100 else ():
        before = times[max(at - _WITNESSES, 0) : max(at + 1 - _LONGEST_SLIP, 0)]
        after = times[at + _LONGEST_SLIP : at + _WITNESSES]
        if times[at] > before.max(initial=after.max()) + DAY:
            slips.append(at)
    if slips:
        times = times.copy()
        times[slips] = END_OF_TIME
    return times


@kernel
def _stamp(clock: Clock, times: Ints, stamps: Ints) -> None:
    now, leaping, behind = clock.now, clock.leaping, 0
    for i in range(len(times)):
        if times[i] == END_OF_TIME:
            clock.doubted += 1
            ahead = i + 1
            while now == NO_TIME and ahead < len(times):
                now = now if times[ahead] == END_OF_TIME else times[ahead]
                ahead += 1
            stamps[i] = now
            continue
        leaping = times[i] > now + YEAR and now != NO_TIME and not leaping
        if leaping:
            clock.doubted += 1
        else:
            behind += NO_TIME < times[i] < now
            now = max(now, times[i])
        stamps[i] = now
    clock.now, clock.leaping = now, leaping
    clock.behind += behind
