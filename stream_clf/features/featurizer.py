"""All that a model learns about its features: their slots, scales and coordinates."""

import numpy as np

from ..compiled import Floats, Ints, State, array, compiled, scratch
from ..compiled.lanes import WIDTH, lanes, padded, spread, total
from .example import SLOTS, Example, is_usable
from .gathering import Feed, Gatherer
from .keys import is_token
from .projection import Projection
from .scaler import Scaler, block_size
from .vocabulary import Vocabulary

_NAMED_AT_ONCE = 32


class Featurizer(State):
    """Where it needs more room, it notes what is wanted and `upkeep.make_room` provides it."""

    max_features: int
    events: int
    skipped: int
    dropped: int
    next_review: int = 1
    next_refresh: int
    steady_events: int
    example: Example
    vocabulary: Vocabulary
    gatherer: Gatherer
    scaler: Scaler
    projection: Projection
    rows: Ints = array(SLOTS, fill=-1)  # in the scaler, for numeric features
    present_wanted: int = scratch()
    slots_wanted: int = scratch()
    review_wanted: bool = scratch()
    width_wanted: int = scratch()

    def __init__(self, max_features: int, max_width: int, scale: bool) -> None:
        super().__init__(
            max_features=max(max_features, 4 * max_width),
            example=Example(),
            vocabulary=Vocabulary(size=1),
            gatherer=Gatherer(),
            scaler=Scaler(enabled=scale),
            projection=Projection(max_width=max_width),
        )

    @compiled
    def gather(self, feed: Feed, row: int) -> bool:
        """Fill in the example's slots and given values, unless that needs more room."""
        example = self.example
        self.present_wanted = self.gatherer.room_wanted(feed, row, example.dense) + WIDTH
        if self.present_wanted > len(example.slots) or example.dense > len(feed.dense_columns):
            self.slots_wanted, self.width_wanted, self.review_wanted = 0, 0, False
            return False
        self.gatherer.gather(feed, row, self.vocabulary, example)
        return True

    @compiled
    def scale(self) -> None:
        example, scaler = self.example, self.scaler
        for start in range(0, example.dense, WIDTH):
            example.values[lanes(start)] = scaler.scaled(lanes(start), example.given[lanes(start)])
        for i in example.numbers[: example.number_count]:
            if example.slots[i] != example.dense:
                example.values[i] = scaler.scaled(self.rows[example.slots[i]], example.given[i])
        for i in range(example.size, padded(example.size)):
            example.slots[i], example.values[i] = example.dense, 0.0
        if self.projection.max_width:
            self.projection.project(example)

    @compiled
    def is_full(self) -> bool:
        """Whether new features must displace old ones. Padding alone never forces any out."""
        wanted = self.slots_wanted
        return wanted > 0 and self.vocabulary.size + wanted > self.max_features

    @compiled
    def has_room_to_learn(self, feed: Feed) -> bool:
        example, vocabulary = self.example, self.vocabulary
        self.review_wanted = self.events >= self.next_review
        if example.size == example.dense:
            return not self.review_wanted
        new = self.slots_wanted = min(example.unknown, self.max_features // 4)
        if vocabulary.unnamed >= _NAMED_AT_ONCE or not vocabulary.has_room_to_name(new):
            vocabulary.name_new(feed.events)
        if self.projection.max_width:
            self.width_wanted = self.projection.width_wanted(example)
        return (
            not self.review_wanted
            and not self.is_full()
            and vocabulary.size + new <= len(vocabulary.keys)
            and vocabulary.has_room_to_name(new)
            and self.scaler.size + new <= len(self.scaler.mean)
            and self.width_wanted <= len(example.vector)
        )

    @compiled
    def _admit(self, i: int) -> int:
        key = self.example.keys[i]
        slot = self.vocabulary.add(key, self.example.sources[i])
        if not is_token(key):
            self.rows[slot] = self.scaler.add(self.events)
        return slot

    @compiled
    def learn(self) -> bool:
        """Learn from the gathered example. Return whether it must be scaled again.

        New features get their names later, from `vocabulary.name_new`.
        """
        changed = self.example.size > self.example.dense and self._learn_others()
        self.events += 1
        self.skipped += self.example.unusable
        return self._learn_dense() or changed

    @compiled
    def _learn_dense(self) -> bool:
        example, scaler = self.example, self.scaler
        surprises = spread(0.0)
        for start in range(0, example.dense, WIDTH):
            surprises += scaler.tally(lanes(start), example.given[lanes(start)])
        self.steady_events += 1
        due = self.events >= self.next_refresh and scaler.enabled
        if total(surprises) == 0 and not due:
            return False
        changed = due
        for row in range(example.dense):
            value, restarts = example.given[row], scaler.restarts[row]
            self.skipped += value == value and not is_usable(value)
            if (scaler.is_surprise(row, value) and scaler.take_surprise(row, value)) or due:
                scaler.refresh(row, self.events)
                changed = True
            if scaler.restarts[row] != restarts:
                self.steady_events = 0
        if due or self.steady_events == 0:
            self.next_refresh = self.events + int(block_size(float(self.steady_events)))
        return changed

    @compiled
    def _learn_others(self) -> bool:
        example, projection, uses = self.example, self.projection, self.vocabulary.uses
        self._admit_unknown()
        for slot in example.slots[example.dense : example.size]:
            uses[slot] += 1
        uses[example.dense], changed = 0, False
        for i in example.numbers[: example.number_count]:
            if example.slots[i] != example.dense:
                row = self.rows[example.slots[i]]
                changed |= self.scaler.learn(row, example.given[i], self.events + 1)
        for i in range(example.dense, example.size if projection.max_width else 0):
            slot = example.slots[i]
            if slot != example.dense:
                row = -1 if is_token(example.keys[i]) else self.rows[slot]
                # The first event's numbers are most likely the stream's columns.
                is_column = row >= 0 and self.events == 0
                if is_column or projection.is_ready(slot, uses[slot], self.events):
                    projection.place(example, slot, example.keys[i], row)
                    changed = True
        return changed

    @compiled
    def _admit_unknown(self) -> None:
        example, places = self.example, self.slots_wanted
        for i in self.gatherer.unknown[: example.unknown]:
            if places and self.vocabulary.admits(example.keys[i]):
                # A new token has no weight yet, so it leaves the prediction as it is.
                example.slots[i], example.values[i] = self._admit(i), example.given[i]
                places -= 1
            else:
                self.dropped += 1

    def own_coordinate_slots(self) -> Ints:
        coordinates = self.projection.coordinates
        return np.flatnonzero((coordinates >= 0) & (coordinates < self.projection.own_width()))

    def named_coordinates(self) -> dict[str, int]:
        """The features that have a coordinate to themselves."""
        coordinates, own = self.projection.coordinates, self.projection.own_width()
        slots = self.vocabulary.named_slots().items()
        return {
            name: int(coordinates[slot]) for name, slot in slots if 0 <= coordinates[slot] < own
        }

    def map_of(self, rows: Ints) -> tuple[Floats, Floats]:
        """Centres and gains for `rows` (by slot) or `projection.rows` (by coordinate)."""
        return np.append(self.scaler.centre, 0.0)[rows], np.append(self.scaler.gain, 1.0)[rows]
