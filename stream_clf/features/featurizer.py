"""All that a model learns about its features: their slots, scales and coordinates."""

import numpy as np

from ..compiled import Floats, Ints, State, array, compiled, scratch
from ..compiled.lanes import WIDTH, lanes, padded, spread, total
from .example import COORDINATES, PRESENT, SLOTS, Example, is_usable
from .gathering import Feed, Gatherer
from .keys import is_token
from .projection import Projection
from .scaler import NUMBERS, Scaler, block_size
from .vocabulary import LONGEST_NAME, Vocabulary

_DENSITY_CHECK = 64
_LEAST_DENSITY = 0.125


class Featurizer(State):
    """The numbers of the first event become the dense features, which only makes them faster."""

    max_features: int
    events: int
    skipped: int
    dropped: int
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
    numbers_wanted: int = scratch()
    width_wanted: int = scratch()

    def __init__(self, max_features: int, max_width: int, scale: bool) -> None:
        super().__init__(
            max_features=max(max_features, 4 * max_width),
            example=Example(),
            vocabulary=Vocabulary(),
            gatherer=Gatherer(),
            scaler=Scaler(enabled=scale),
            projection=Projection(max_width=max_width),
        )

    @compiled
    def gather(self, feed: Feed, row: int) -> bool:
        """Fill in the example's slots and given values, unless that needs `make_room`."""
        example = self.example
        self.present_wanted = self.gatherer.room_wanted(feed, row, example.dense) + 2 * WIDTH
        if self.present_wanted > len(example.slots) or example.dense > len(feed.dense_columns):
            self.slots_wanted = self.numbers_wanted = self.width_wanted = 0
            return False
        self.gatherer.gather(feed, row, self.vocabulary, example)
        return True

    @compiled
    def scale(self) -> None:
        example, scaler = self.example, self.scaler
        for start in range(0, example.dense, WIDTH):
            example.values[lanes(start)] = scaler.scaled(lanes(start), example.given[lanes(start)])
        for i in range(example.dense, example.size):
            slot = example.slots[i]
            if slot == self.gatherer.blank_slot:
                example.values[i] = 0.0
            elif is_token(example.keys[i]):
                example.values[i] = example.given[i]
            else:
                example.values[i] = scaler.scaled(self.rows[slot], example.given[i])
        for i in range(example.size, padded(example.size)):
            example.slots[i], example.values[i] = self.gatherer.blank_slot, 0.0
        if self.projection.max_width:
            self.projection.project(example)

    @compiled
    def has_room_to_learn(self) -> bool:
        example, vocabulary = self.example, self.vocabulary
        if example.size == example.dense and vocabulary.size:
            return True
        new = min(example.unknown, self.max_features // 4)
        blanks = 0 if vocabulary.size else WIDTH
        self.slots_wanted = new + blanks
        self.numbers_wanted = self.scaler.size + new + blanks
        if self.projection.max_width:
            self.width_wanted = self.projection.width_wanted(example)
        return (
            vocabulary.size + self.slots_wanted <= len(vocabulary.keys)
            and vocabulary.names_size + new * LONGEST_NAME <= len(vocabulary.names)
            and self.numbers_wanted <= len(self.scaler.mean)
            and self.width_wanted <= len(example.vector)
        )

    @compiled
    def choose_dense_features(self, feed: Feed) -> None:
        """Give the first slots to the gathered example's numbers. It must be gathered again."""
        example, vocabulary = self.example, self.vocabulary
        for i in range(min(example.size, self.max_features // 4)):
            if not is_token(example.keys[i]):
                slot = self._admit(feed, i)
                if self.projection.max_width:
                    self.projection.place(example, slot, example.keys[i], slot)
        while vocabulary.size % WIDTH:
            vocabulary.add_blank()
            self.scaler.add(0)
        example.dense = vocabulary.size
        self.gatherer.blank_slot = vocabulary.add_blank()
        for slot in range(example.dense):
            example.slots[slot] = slot

    @compiled
    def _admit(self, feed: Feed, i: int) -> int:
        events, key, source = feed.events, self.example.keys[i], self.example.sources[i]
        columns = len(feed.other_columns)
        names = events.columns.names if source < columns else events.names
        slot = self.vocabulary.add(key, names, source if source < columns else source - columns)
        if not is_token(key):
            self.rows[slot] = self.scaler.add(self.events)
        return slot

    @compiled
    def learn(self, feed: Feed) -> bool:
        """Learn from the gathered example. Return whether it must be scaled again."""
        changed = self.example.size > self.example.dense and self._learn_others(feed)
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
    def _learn_others(self, feed: Feed) -> bool:
        example, scaler, uses = self.example, self.scaler, self.vocabulary.uses
        changed = example.unknown > 0
        places = self.slots_wanted
        for i in range(example.dense, example.size):
            slot, row = example.slots[i], -1
            if slot == self.gatherer.blank_slot:
                if places == 0:
                    self.dropped += 1
                    continue
                places -= 1
                slot = example.slots[i] = self._admit(feed, i)
            uses[slot] += 1
            if not is_token(example.keys[i]):
                row, value = self.rows[slot], example.given[i]
                if (scaler.tally(row, value) and scaler.take_surprise(row, value)) or scaler.is_due(
                    row
                ):
                    scaler.refresh(row, self.events + 1)
                    changed = True
            if self.projection.max_width and self.projection.is_ready(
                slot, uses[slot], self.events
            ):
                self.projection.place(example, slot, example.keys[i], row)
                changed = True
        return changed

    @compiled
    def review_density(self) -> None:
        """Between events: stop paying for dense features that turned out to be mostly absent."""
        if self.events == _DENSITY_CHECK:
            dense, scaler = self.example.dense, self.scaler
            sightings = 0.0
            for row in range(dense):
                sightings += scaler.sightings[row] + scaler.seen[row]
            if dense > WIDTH and sightings < _LEAST_DENSITY * _DENSITY_CHECK * dense:
                self.example.dense = 0

    def make_room(self, model: State) -> None:
        """Grow what the last call found too small; `model` holds every array on these axes."""
        example, vocabulary = self.example, self.vocabulary
        if self.present_wanted > len(example.slots):
            model.resize(PRESENT, 2 * self.present_wanted)
            example.slots[: example.dense] = range(example.dense)
        if vocabulary.size + self.slots_wanted > self.max_features:
            self._drop_least_used(model)
        if (wanted := vocabulary.size + self.slots_wanted) > len(vocabulary.keys):
            model.resize(SLOTS, min(_roomy(wanted), self.max_features))
            vocabulary.rebuild_table()
        if (wanted := vocabulary.names_size + self.slots_wanted * LONGEST_NAME) > len(
            vocabulary.names
        ):
            vocabulary.resize("name bytes", _roomy(wanted))
        if self.numbers_wanted > len(self.scaler.mean):
            self.scaler.resize(NUMBERS, _roomy(self.numbers_wanted))
        if self.width_wanted > len(example.vector):
            most = padded(self.projection.max_width)
            model.resize(COORDINATES, min(padded(self.width_wanted * 5 // 4), most))

    def _drop_least_used(self, model: State) -> None:
        """Keep the busier half of the features; among equals, the newer."""
        vocabulary, size = self.vocabulary, self.vocabulary.size
        worth = vocabulary.uses[:size] * size * 8 + np.arange(size)
        worth[: self.gatherer.blank_slot + 1] = worth[self.own_coordinate_slots()] = np.inf
        dropping = size - self.max_features // 2
        kept = np.flatnonzero(worth >= np.partition(worth, dropping)[dropping])
        texts = vocabulary.texts().take(kept)
        model.rearrange(SLOTS, kept)
        model.resize(SLOTS, self.max_features)
        vocabulary.set_texts(texts)
        # Halving lets features that went out of use make way.
        vocabulary.uses[:] = np.ceil(vocabulary.uses / 2)
        self.dropped += size - len(kept)
        self._drop_unowned_rows()

    def _drop_unowned_rows(self) -> None:
        owned = np.zeros(self.scaler.size, bool)
        owned[: self.gatherer.blank_slot] = owned[self.rows[self.rows >= 0]] = True
        if not owned.all():
            capacity = len(self.scaler.mean)
            self.scaler.rearrange(NUMBERS, np.flatnonzero(owned))
            self.scaler.resize(NUMBERS, capacity)
            self.scaler.size = int(owned.sum())
            renumbered = np.append(np.cumsum(owned) - 1, -1)
            self.rows, self.projection.rows = (
                renumbered[self.rows],
                renumbered[self.projection.rows],
            )
            self.numbers_wanted = 0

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


def _roomy(size: int) -> int:
    return 1 << size.bit_length()
