"""Counts each field's texts in every event, since a sample would miss the rare stray one."""

from typing import Any, NamedTuple

import numpy as np

from ..compiled import Ints, compiled, kernel
from ..features.events import Events
from ..features.keys import CATEGORY_MARK, FIELD_BITS
from ..saved import Tree

MAX_TEXT_FIELDS = 4096

_LONGEST_EXAMPLE = 60
_SHIFT = (~FIELD_BITS).bit_length()
_MASK = (1 << 64 - _SHIFT) - 1


class Sighting(NamedTuple):
    """A field's first text."""

    field: str
    text: str
    event: int


class TextCensus:
    """Tells fields apart by the top bits that their tokens' keys share."""

    def __init__(self) -> None:
        self._firsts: dict[int, Sighting] = {}
        # Place 0 takes the fields for which there is no room.
        self._counts = np.zeros(MAX_TEXT_FIELDS + 1, np.int64)
        self._places = np.zeros(_MASK + 1, np.int16)

    def add(self, events: Events, first_event: int) -> None:
        if not len(events.keys):
            return
        known, entries = len(self._firsts), np.empty(MAX_TEXT_FIELDS + 1, np.int64)
        total = _count(events.starts, events.keys, self._places, self._counts, entries, known)
        for entry in entries[known + 1 : total + 1].tolist():
            field, _, text = events.names[entry].partition(chr(CATEGORY_MARK))
            event = first_event + int(events.starts.searchsorted(entry, "right")) - 1
            bits = int(events.keys[entry]) >> _SHIFT & _MASK
            self._firsts[bits] = Sighting(field, text[:_LONGEST_EXAMPLE], event)

    def by_field(self) -> dict[str, tuple[Sighting, int]]:
        """Each field's first text, and the number of events in which it has text."""
        counted = zip(self._firsts.values(), self._counts[1:].tolist(), strict=False)
        return {first.field: (first, count) for first, count in counted}

    def snapshot(self) -> Tree:
        counted = zip(self._firsts.items(), self._counts[1:].tolist(), strict=False)
        return [(bits, count, *first) for (bits, first), count in counted]

    def absorb(self, tree: Tree, first_event: int = 0) -> None:
        """Add the counts of a snapshot, whose events are numbered on from `first_event`."""
        for bits, count, field, text, event in tree:
            if bits not in self._firsts and len(self._firsts) < MAX_TEXT_FIELDS:
                self._firsts[bits] = Sighting(field, text, first_event + event)
                self._places[bits] = len(self._firsts)
            self._counts[self._places[bits]] += count


@kernel
def _count(starts: Ints, keys: Ints, places: Any, counts: Ints, entries: Ints, known: int) -> int:
    """Note the first entry of each new field, and return how many fields are known."""
    event, events = 0, len(starts) - 1
    while event < events:
        first, end, alike = starts[event], starts[event + 1], 1
        while event + alike < events and _are_alike(
            keys[first:end], keys[starts[event + alike] : starts[event + alike + 1]]
        ):
            alike += 1
        previous = -1
        for entry in range(first, end):
            bits = keys[entry] >> _SHIFT & _MASK
            # A text's words and a list's items follow one another, and count once.
            if keys[entry] & 1 and bits != previous:
                previous = bits
                if places[bits] == 0 and known < MAX_TEXT_FIELDS:
                    known += 1
                    places[bits], entries[known] = known, entry
                counts[places[bits]] += alike
        event += alike
    return known


@compiled
def _are_alike(keys: Ints, others: Ints) -> bool:
    """Whether two events have numbers and tokens of the same fields, in the same order."""
    differences = 0
    for i in range(min(len(keys), len(others))):
        differences |= keys[i] ^ others[i]
    return len(keys) == len(others) and differences & (FIELD_BITS | 1) == 0
