"""What can be predicted from labels alone. Like the models, baselines wait for late labels."""

import numpy as np

from ..batch import NONE
from ..compiled import Floats, Ints, State, array, kernel
from ..features.events import Events
from .schedule import Course

BASELINES = ("majority", "last_label")


class Baselines(State):
    totals: Floats = array("classes")
    majority: int = NONE
    """A class stays the majority until another has more weight."""
    last: int = NONE

    def before_first(self, code: int, stages: list[tuple[Events, Course]]) -> int:
        """How many of these events are predicted before this class is first learned."""
        if code < len(self.totals) and self.totals[code]:
            return 0
        count = 0
        for events, course in stages:
            if len(due := course.due[course.codes == code]):
                return count + int(due[0])
            count += len(events)
        return count

    def run(self, count: int, course: Course, classes: int) -> list[Ints]:
        """Each baseline's predictions for `count` events."""
        if classes > len(self.totals):
            self.resize("classes", 2 * classes)
        majority, last = np.empty((2, count), np.int64)
        _run(self, course.codes, course.weights, course.due, majority, last)
        return [majority, last]


@kernel
def _run(
    state: Baselines, codes: Ints, weights: Floats, due: Ints, majorities: Ints, lasts: Ints
) -> None:
    totals, majority, last, event = state.totals, state.majority, state.last, 0
    most = totals[majority] if majority != NONE else 0.0
    for lesson in range(len(codes)):
        while event < due[lesson]:
            majorities[np.uint64(event)], lasts[np.uint64(event)] = majority, last
            event += 1
        last = codes[lesson]
        total = totals[np.uint64(last)] + weights[lesson]
        totals[np.uint64(last)] = total
        majority = last if total > most else majority
        most = max(most, total)
    for rest in range(event, len(lasts)):
        majorities[rest], lasts[rest] = majority, last
    state.majority, state.last = majority, last
