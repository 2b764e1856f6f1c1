"""What can be predicted from labels alone. Like the models, baselines wait for late labels."""

import numpy as np

from ..batch import NONE
from ..compiled import Floats, Ints, State, array, kernel
from .schedule import Stage

BASELINES = ("majority", "last_label")


class Baselines(State):
    totals: Floats = array("classes")
    majority: int = NONE
    """A class stays the majority until another has more weight."""
    last: int = NONE

    def run(self, stages: list[Stage], classes: int, silence: int) -> tuple[list[Ints], int]:
        """Each baseline's predictions, and how many came before `silence` was first learned.

        Those are for that class, unless it is `NONE`.
        """
        if classes > len(self.totals):
            self.resize("classes", 2 * classes)
        cold = 0 if silence == NONE or self.totals[silence] else _before_first(silence, stages)
        guesses, start = np.empty((2, sum(len(events) for events, _ in stages)), np.int64), 0
        for events, course in stages:
            majority, last = guesses[:, start : start + len(events)]
            _run(self, course.codes, course.weights, course.due, majority, last)
            start += len(events)
        guesses[:, :cold] = silence
        return list(guesses), cold


def _before_first(code: int, stages: list[Stage]) -> int:
    count = 0
    for events, course in stages:
        if len(due := course.due[course.codes == code]):
            return count + int(due[0])
        count += len(events)
    return count


@kernel
def _run(
    state: Baselines, codes: Ints, weights: Floats, due: Ints, majorities: Ints, lasts: Ints
) -> None:
    totals, majority, last, event = state.totals, state.majority, state.last, 0
    most = totals[majority] if majority != NONE else 0.0
    for lesson in range(len(codes)):
        while event < due[lesson]:
            majorities[event], lasts[event] = majority, last
            event += 1
        last = codes[lesson]
        total = totals[last] + weights[lesson]
        totals[last] = total
        majority = last if total > most else majority
        most = max(most, total)
    for rest in range(event, len(lasts)):
        majorities[rest], lasts[rest] = majority, last
    state.majority, state.last = majority, last
