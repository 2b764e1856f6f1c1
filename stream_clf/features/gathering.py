"""Picks one event out of a batch, and finds its features' slots."""

import itertools
import math

import numpy as np

from ..compiled import Floats, Ints, State, compiled, scratch
from ..compiled.bytewise import prefetch
from ..compiled.lanes import WIDTH, lanes, scattered, spread
from .events import Events
from .example import PRESENT, Example, is_usable
from .keys import is_token
from .ordering import is_ascending, order_by_key
from .vocabulary import Vocabulary

_ALL_BUT_SIGN = 2**63 - 1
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
    slots: Ints = scratch(PRESENT)
    values: Floats = scratch(PRESENT)
    sources: Ints = scratch(PRESENT)
    order: Ints = scratch(PRESENT)
    unknown: Ints = scratch(PRESENT)
    """Where the features that have no slot stand in the example."""
    found: Ints = scratch(PRESENT)
    """The slots of an event's entries, or -1."""
    # The ticket and row of the event that `found` was filled for in advance, and the size that
    # the vocabulary had.
    foreseen: int = scratch()
    foreseen_size: int = scratch()

    @compiled
    def foresee(self, feed: Feed, row: int, vocabulary: Vocabulary) -> int:
        """Fill `found` for the event that is likely to be next, and return how far."""
        keys = feed.events.keys[feed.events.starts[row] : feed.events.starts[row + 1]]
        if len(keys) > len(self.found):
            return 0
        self._find(keys, vocabulary)
        for i in range(len(keys)):
            vocabulary.expect_lesson(keys[i], self.found[i])
        self.foreseen, self.foreseen_size = feed.ticket + row, vocabulary.size
        return len(keys)

    @compiled
    def _find(self, keys: Ints, vocabulary: Vocabulary) -> None:
        for i in range(len(keys)):
            self.found[i] = vocabulary.find(keys[i])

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
        example.number_count = 0
        first, end = feed.events.starts[row], feed.events.starts[row + 1]
        if first < end:
            if self.foreseen != feed.ticket + row or self.foreseen_size != vocabulary.size:
                self._find(feed.events.keys[first:end], vocabulary)
            self.foreseen = 0
        if feed.other_count or _has_numbers(feed.events.keys[first:end]):
            self._gather_mixed(feed, row, vocabulary, example)
        elif first < end:
            self._gather_tokens(feed.events, first, end, example)

    @compiled
    def _gather_tokens(self, events: Events, first: int, end: int, example: Example) -> None:
        """As `_gather_mixed`, but faster: no token is dense, and its value is always 1."""
        keys, dense, source = events.keys[first:end], example.dense, events.matrix.shape[1] + first
        count = len(keys)
        if is_ascending(keys):
            for i in range(count):
                example.keys[dense + i], example.slots[dense + i] = keys[i], self.found[i]
                example.sources[dense + i] = source + i
        else:
            for i in range(count):
                self.keys[i] = keys[i]
            count = order_by_key(self.keys, count, self.order)
            for rank, i in enumerate(self.order[:count]):
                example.keys[dense + rank], example.slots[dense + rank] = keys[i], self.found[i]
                example.sources[dense + rank] = source + i
        example.size = dense + count
        for start in range(dense, example.size, WIDTH):
            example.given[lanes(start)] = spread(1.0)
        self._finish(example)

    @compiled
    def _finish(self, example: Example) -> None:
        """Give the tokens their values, and note the features that are unknown."""
        for start in range(example.dense, example.size, WIDTH):
            example.values[lanes(start)] = spread(1.0)
        unknown = signs = 0
        for slot in example.slots[example.dense : example.size]:
            signs |= slot
        for i in range(example.dense, example.size if signs < 0 else 0):
            self.unknown[unknown] = i
            unknown += example.slots[i] < 0
        for i in self.unknown[:unknown]:
            example.slots[i], example.values[i] = example.dense, 0.0
        example.unknown = unknown

    @compiled
    def _gather_mixed(self, feed: Feed, row: int, vocabulary: Vocabulary, example: Example) -> None:
        events, numbers = feed.events, feed.events.matrix[row]
        size = dense = example.dense
        for column in feed.other_columns[: feed.other_count]:
            if numbers[column] == numbers[column]:
                key = events.columns.keys[column]
                example.keys[size], example.slots[size] = key, vocabulary.find(key)
                example.given[size], example.sources[size] = numbers[column], column
                size += 1
        for entry in range(events.starts[row], events.starts[row + 1]):
            example.keys[size] = events.keys[entry]
            slot = example.slots[size] = self.found[entry - events.starts[row]]
            # No branch, since it could not be predicted.
            is_other = slot & _ALL_BUT_SIGN >= dense
            place = slot + (size - slot) * is_other
            example.given[place], example.sources[place] = (
                events.values[entry],
                len(numbers) + entry,
            )
            size += is_other
        if not _is_tidy(example.keys[dense:size], example.given[dense:size]):
            size = self._tidy(example, size)
        count = 0
        for i in range(dense, size):
            example.numbers[count] = i
            count += not is_token(example.keys[i])
        example.size, example.number_count = size, count
        self._finish(example)

    @compiled
    def _tidy(self, example: Example, size: int) -> int:
        """Order the other features by key, less repeats and unusable values. Return the size."""
        dense, count = example.dense, size - example.dense
        for i in range(count):
            self.keys[i], self.slots[i] = example.keys[dense + i], example.slots[dense + i]
            self.values[i], self.sources[i] = example.given[dense + i], example.sources[dense + i]
        size = dense
        for i in self.order[: order_by_key(self.keys, count, self.order)]:
            value = self.values[i]
            if is_usable(value):
                example.keys[size], example.slots[size] = self.keys[i], self.slots[i]
                example.given[size], example.sources[size] = value, self.sources[i]
                size += 1
            else:
                example.unusable += value == value
        return size


@compiled
def _has_numbers(keys: Ints) -> bool:
    common = 1
    for key in keys:
        common &= key
    return not is_token(common)


@compiled
def _is_tidy(keys: Ints, values: Floats) -> bool:
    is_tidy = len(keys) == 0 or is_usable(values[0])
    for i in range(1, len(keys)):
        is_tidy &= (keys[i] > keys[i - 1]) & is_usable(values[i])
    return is_tidy
