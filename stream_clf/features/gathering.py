"""Picks one event out of a batch, and finds its features' slots."""

import itertools
import math

import numpy as np

from ..compiled import Floats, Ints, State, compiled, scratch
from ..compiled.bytewise import prefetch
from ..compiled.lanes import WIDTH, lanes, scattered, spread
from .events import Events
from .example import PRESENT, Example, is_usable
from .vocabulary import Vocabulary

_MOST_TO_RANK = 128
_SHELL_GAPS = np.array([int(2.25**power) for power in range(18, -1, -1)])
_tickets = itertools.count(1)


class Feed(State):
    """A batch as one model reads it: which of its columns hold that model's dense features."""

    events: Events
    # Names the batch's contents, so that an event just predicted is not prepared again to learn.
    ticket: int
    layout: int = -1
    dense_columns: Ints
    dense_gaps: Floats  # NaN where no column holds the feature, else 0
    other_columns: Ints
    other_count: int

    def __init__(self, events: Events) -> None:
        others = np.empty(events.matrix.shape[1], np.int64)
        super().__init__(events=events, ticket=next(_tickets) << 40, other_columns=others)

    def fit(self, dense: int) -> None:
        if len(self.dense_columns) < dense:
            self.dense_gaps, self.dense_columns = np.empty(dense), np.empty(dense, np.int64)

    @compiled
    def match_columns(self, vocabulary: Vocabulary, example: Example) -> None:
        self.layout, self.other_count, dense = example.layout, 0, example.dense
        for slot in range(dense):
            self.dense_columns[slot], self.dense_gaps[slot] = 0, math.nan
        for column in range(len(self.other_columns)):
            slot = vocabulary.find(self.events.columns.keys[column])
            if 0 <= slot < dense:
                self.dense_columns[slot], self.dense_gaps[slot] = column, 0.0
            else:
                self.other_columns[self.other_count] = column
                self.other_count += 1


class Gatherer(State):
    keys: Ints = scratch(PRESENT)
    sources: Ints = scratch(PRESENT)
    order: Ints = scratch(PRESENT)

    @compiled
    def room_wanted(self, feed: Feed, row: int, dense: int) -> int:
        entries = feed.events.starts[row + 1] - feed.events.starts[row]
        return int(dense + len(feed.other_columns) + entries)

    @compiled
    def gather(self, feed: Feed, row: int, vocabulary: Vocabulary, example: Example) -> None:
        if feed.layout != example.layout:
            feed.match_columns(vocabulary, example)
        numbers = feed.events.matrix[row]
        for start in range(0, example.dense, WIDTH):
            prefetch(numbers, 2 * len(numbers) + start)
            found = numbers[scattered(feed.dense_columns, start)] if len(numbers) else spread(0.0)
            example.given[lanes(start)] = found + feed.dense_gaps[lanes(start)]
        example.size, example.unknown, example.unusable = example.dense, 0, 0
        if feed.other_count or feed.events.starts[row + 1] > feed.events.starts[row]:
            self._gather_others(feed, row, vocabulary, example)

    @compiled
    def _gather_others(
        self, feed: Feed, row: int, vocabulary: Vocabulary, example: Example
    ) -> None:
        events, numbers = feed.events, feed.events.matrix[row]
        _expect(events, min(row + 1, len(events.starts) - 2), vocabulary)
        count = 0
        for column in feed.other_columns[: feed.other_count]:
            if numbers[column] == numbers[column]:
                self.keys[count], self.sources[count] = events.columns.keys[column], column
                count += 1
        for entry in range(events.starts[row], events.starts[row + 1]):
            key = events.keys[entry]
            slot = -1 if key & 1 else vocabulary.find(key)
            if 0 <= slot < example.dense:
                example.given[slot] = events.values[entry]
                example.sources[slot] = len(numbers) + entry
            else:
                self.keys[count], self.sources[count] = key, len(numbers) + entry
                count += 1
        size = example.dense
        for i in self.order[: _order_by_key(self.keys[:count], self.order)]:
            source = self.sources[i]
            value = (
                numbers[source] if source < len(numbers) else events.values[source - len(numbers)]
            )
            if is_usable(value):
                example.keys[size], example.sources[size] = self.keys[i], source
                example.given[size] = value
                size += 1
            else:
                example.unusable += value == value
        for i in range(example.dense, size):
            slot = vocabulary.find(example.keys[i])
            example.slots[i] = slot if slot >= 0 else example.dense
            example.unknown += slot < 0
            prefetch(vocabulary.uses, example.slots[i])
        example.size = size


@compiled
def _expect(events: Events, row: int, vocabulary: Vocabulary) -> None:
    """Have an event fetched from memory while the one before it is worked on."""
    first, end, names = events.starts[row], events.starts[row + 1], events.names
    for entry in range(first, end):
        vocabulary.expect(events.keys[entry])
    for entry in range(first, end, WIDTH):
        prefetch(events.keys, entry + end - first)
        prefetch(events.values, entry)
        prefetch(names.offsets, entry + end - first)
    for at in range(names.offsets[first], names.offsets[end], 8 * WIDTH):
        prefetch(names.data, at)


@compiled
def _order_by_key(keys: Ints, order: Ints) -> int:
    """List the positions of `keys` by key, the last alone of equal ones. Return how many."""
    count, descents = len(keys), 0
    for i in range(count):
        order[i] = i
        descents += i > 0 and keys[i] <= keys[i - 1]
    if descents == 0:
        return count
    if count <= _MOST_TO_RANK:
        _place_by_rank(keys, order)
    else:
        _shell_sort(keys, order)
    kept = 0
    for place in range(count):
        i = order[place]
        if i >= 0:
            kept -= kept > 0 and keys[order[kept - 1]] == keys[i]
            order[kept] = i
            kept += 1
    return kept


@compiled
def _place_by_rank(keys: Ints, order: Ints) -> None:
    # Quadratic, but free of branches, so it beats a sort on lists as short as a sentence.
    for i in range(len(keys)):
        order[i] = -1
    for i in range(len(keys)):
        rank = 0
        for j in range(len(keys)):
            rank += keys[j] < keys[i]
        order[rank] = i


@compiled
def _shell_sort(keys: Ints, order: Ints) -> None:
    for gap in _SHELL_GAPS:
        for end in range(gap, len(keys)):
            moving, place = order[end], end
            while place >= gap and (
                keys[order[place - gap]] > keys[moving]
                or (keys[order[place - gap]] == keys[moving] and order[place - gap] > moving)
            ):
                order[place] = order[place - gap]
                place -= gap
            order[place] = moving
