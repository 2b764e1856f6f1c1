"""Finds the fields that give the label away: sorted by one, the label all but never changes.

Events with equal values count as if shuffled, so that runs of one label prove nothing.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from ..batch import NONE, Labels
from ..compiled import FloatMatrix, Ints, State, compiled, kernel
from .field_profile import SortedSample

ENOUGH_EVENTS = 100
FEW_VALUES = 20

_ENOUGH_CHANGES = 20
_LEAK_SHARE = 0.02
_MOST_TARGETS = 16

# Changes of label among equal values and between them; events that tie with the one before;
# values that recur; and values that do not, other than those of the commonest class among them.
_WITHIN, _BETWEEN, _TIES, _RECURRING, _STRAYS = range(5)


def leaks(sample: SortedSample, distinct_numbers: Ints, labels: Labels) -> Any:
    """For each field, whether it gives away the label or one of several labels."""
    found = np.zeros(len(distinct_numbers), bool)
    for codes in _targets(labels):
        found |= _give_away(sample, distinct_numbers, codes)
    return found


def _targets(labels: Labels) -> Iterator[Ints]:
    """The label or, where events have several, each of the commonest."""
    if not any(isinstance(value, tuple) for value in labels.values):
        yield labels.codes
        return
    members = [value if isinstance(value, tuple) else (value,) for value in labels.values]
    uses: Counter[Hashable] = Counter(label for each in members for label in each)
    for label in sorted(uses, key=lambda label: (-uses[label], repr(label)))[:_MOST_TARGETS]:
        yield np.array([*(label in each for each in members), NONE])[labels.codes]


def _give_away(sample: SortedSample, distinct_numbers: Ints, codes: Ints) -> Any:
    sizes = np.bincount(codes[codes != NONE])
    count, classes = int(sizes.sum()), int(np.count_nonzero(sizes))
    by_chance = count - (sizes**2).sum() / max(count, 1)
    if by_chance < _ENOUGH_CHANGES or count < max(ENOUGH_EVENTS, 10 * classes):
        return False
    tied, lone, present = np.zeros((3, len(sizes)), np.int64)
    figures = np.zeros((len(distinct_numbers), 5))
    walk = _Walk(codes=codes, sizes=sizes, tied=tied, lone=lone, present=present, figures=figures)
    _walk_fields(walk, sample)
    within, between, ties, recurring, strays = figures.T
    allowed = _LEAK_SHARE * by_chance
    by_order = within + between - (classes - 1) <= allowed
    # Categories have no order, so only equal values count. An id has none.
    recurs = (recurring <= count / 20) & (ties >= count / 2) & (strays <= 0.1 * by_chance)
    by_value = recurs & (within <= allowed * ties / count)
    return np.where(distinct_numbers > FEW_VALUES + classes, by_order, by_value)


class _Walk(State):
    codes: Ints
    """Each sampled event's class."""
    # Events by class: in all, with the value at hand, with a value of their own, and with any.
    sizes: Ints
    tied: Ints
    lone: Ints
    present: Ints
    figures: FloatMatrix

    @compiled
    def code_at(self, sample: SortedSample, place: int) -> int:
        i = sample.order[place]
        return int(self.codes[sample.owners[i]]) if sample.is_last[i] else NONE

    @compiled
    def add_equals(self, field: int, count: int, squares: int) -> None:
        if count > 1:
            self.figures[field, _WITHIN] += count - squares / count
            self.figures[field, _TIES] += count - 1
            self.figures[field, _RECURRING] += 1

    @compiled
    def take_value(self, sample: SortedSample, field: int, start: int, end: int) -> int:
        """Count the events with one value, and return the class of the last in the stream."""
        count, squares, last, last_code = 0, 0, -1, NONE
        for place in range(start, end):
            code = self.code_at(sample, place)
            if code != NONE:
                count, squares = count + 1, squares + 2 * self.tied[code] + 1
                self.tied[code] += 1
                self.present[code] += 1
                if sample.order[place] > last:
                    last, last_code = sample.order[place], code
        for place in range(start, end):
            self.tied[max(self.code_at(sample, place), 0)] = 0
        self.lone[max(last_code, 0)] += count == 1
        self.add_equals(field, count, squares)
        return last_code

    @compiled
    def end_field(self, field: int) -> None:
        count = squares = lone = most_lone = 0
        for k in range(len(self.sizes)):
            absent = self.sizes[k] - self.present[k]
            count, squares = count + absent, squares + absent * absent
            lone, most_lone = lone + self.lone[k], max(most_lone, self.lone[k])
            self.present[k] = self.lone[k] = 0
        self.add_equals(field, count, squares)
        self.figures[field, _STRAYS] = lone - most_lone


@kernel
def _walk_fields(walk: _Walk, sample: SortedSample) -> None:
    order, places, ordinals, start = sample.order, sample.places, sample.ordinals, 0
    for field in range(len(walk.figures)):
        before = NONE
        while start < len(order) and places[order[start]] == field:
            end, value = start + 1, ordinals[order[start]]
            while (
                end < len(order) and ordinals[order[end]] == value and places[order[end]] == field
            ):
                end += 1
            code = walk.take_value(sample, field, start, end)
            if code != NONE:
                walk.figures[field, _BETWEEN] += (code != before) & (before != NONE)
                before = code
            start = end
        walk.end_field(field)
