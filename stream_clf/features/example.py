"""One event as a learner sees it."""

import math

from ..compiled import Floats, Ints, State, compiled, scratch
from ..compiled.lanes import WIDTH, lanes, spread, total

SLOTS = "slots"
"""The axis with a place for each feature that a model knows."""
DENSE = "dense slots"
"""An axis as long as `Example.dense`."""
FEWEST_SLOTS = 2 * WIDTH
COORDINATES = "coordinates"
"""The axis of `Example.vector`."""
PRESENT = "features of one event"

LARGEST_VALUE = 1e60
"""A larger number counts as missing, so that squares and their sums stay finite."""


class Example(State):
    """Feature `i` of `size` has the slot `slots[i]` and the scaled value `values[i]`.

    The first `dense` features are always slots 0 to `dense - 1`, a whole number of lanes, and
    are 0 when absent. The others follow in the order of their keys, so no sum depends on the
    order of an event's fields. A feature that the model does not know has the value 0 and the
    blank slot, which is slot `dense`; so has the padding from `size` to a whole number of lanes.

    For learners that set `max_width`, `vector` holds the same values by coordinate. It is
    padded with zeros from `width` to a whole number of lanes.
    """

    dense: int
    layout: int  # changes with the choice of dense features
    size: int = scratch()
    slots: Ints = scratch(PRESENT)
    values: Floats = scratch(PRESENT)
    width: int
    vector: Floats = scratch(COORDINATES)

    given: Floats = scratch(PRESENT)
    keys: Ints = scratch(PRESENT)
    # A column of the batch's matrix, or the number of columns plus an entry.
    sources: Ints = scratch(PRESENT)
    # Where the numbers that are not dense stand.
    numbers: Ints = scratch(PRESENT)
    number_count: int = scratch()
    unknown: int = scratch()
    unusable: int = scratch()

    @compiled
    def squared_norm(self) -> float:
        sums = spread(0.0)
        for start in range(0, self.size, WIDTH):
            sums += self.values[lanes(start)] * self.values[lanes(start)]
        return total(sums)


@compiled
def is_usable(value: float) -> bool:
    return math.fabs(value) <= LARGEST_VALUE
