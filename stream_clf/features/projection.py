"""Lays features out in a vector of bounded width, for learners whose cost grows with it."""

from ..compiled import Floats, Ints, State, array, compiled
from ..compiled.lanes import WIDTH, Lanes, lanes, padded, spread, where
from .example import COORDINATES, SLOTS, Example
from .scaler import Scaler

_MOST_UNPROVEN = 48
_USES_THAT_PROVE = 3
_EVENTS_PER_FURTHER_USE = 1000


class Projection(State):
    """Features get a coordinate of their own until 3/4 are taken; the rest share by hash.

    A new feature gets one at first sight, unless many such were never seen again, as with ids.
    Then it waits for its third sighting, or for more in a stream that has run for long.
    """

    max_width: int
    unproven: int
    coordinates: Ints = array(SLOTS, fill=-1)
    # The scaler's row for a coordinate that is one numeric feature's own.
    rows: Ints = array(COORDINATES, fill=-1)

    @compiled
    def own_width(self) -> int:
        return self.max_width - self.max_width // 4

    @compiled
    def width_wanted(self, example: Example) -> int:
        """A bound on the width once this example is learned."""
        width = example.width
        for i in range(example.dense, example.size):
            width += self.coordinates[example.slots[i]] < 0
        return width if width <= self.own_width() else self.max_width

    @compiled
    def is_ready(self, slot: int, uses: float, events: int) -> bool:
        """Note a feature's use, and return whether its time has come to be placed."""
        if self.coordinates[slot] >= 0:
            self.unproven -= uses == 2 and self.unproven > 0
            return False
        if uses == 1 and self.unproven < _MOST_UNPROVEN:
            self.unproven += 1
            return True
        return uses >= _USES_THAT_PROVE + min(events, 50_000) // _EVENTS_PER_FURTHER_USE

    @compiled
    def place(self, example: Example, slot: int, key: int, row: int) -> None:
        if example.width < self.own_width():
            self.coordinates[slot], self.rows[example.width] = example.width, row
            example.width += 1
        else:
            self.coordinates[slot] = self.shared_coordinate(key)
            example.width = self.max_width

    @compiled
    def shared_coordinate(self, key: int) -> int:
        return self.own_width() + (key >> 8 & 0xFFFFFFFF) % (self.max_width // 4)

    @compiled
    def project(self, example: Example) -> None:
        for start in range(0, padded(example.width), WIDTH):
            example.vector[lanes(start)] = spread(0.0)
        done = 0
        while done < example.dense and _is_run(self.coordinates, done):
            example.vector[lanes(self.coordinates[done])] += example.values[lanes(done)]
            done += WIDTH
        for i in range(done, example.size):
            coordinate = self.coordinates[example.slots[i]]
            if coordinate >= 0:
                example.vector[coordinate] += example.values[i]

    @compiled
    def unscale(self, scaler: Scaler, example: Example, raw: Floats) -> None:
        """Write the vector in the features' own units, still clipped, with absent ones filled."""
        rows, vector = self.rows, example.vector
        for start in range(0, example.width, WIDTH):
            at = lanes(start)
            if _is_run(rows, start):
                raw[at] = _unscaled(scaler, lanes(rows[start]), vector[at])
                continue
            raw[at] = vector[at]
            for c in range(start, start + WIDTH if _has_any(rows, start) else 0):
                if rows[c] >= 0:
                    raw[c] = _unscaled(scaler, rows[c], vector[c])

    @compiled
    def share_out(self, example: Example, by_coordinate: Floats, by_feature: Floats) -> None:
        """Add each coordinate's contribution to those of the features that made its value."""
        for i in range(example.size):
            coordinate = self.coordinates[example.slots[i]]
            if coordinate >= 0:
                value = example.vector[coordinate]
                share = (
                    example.values[i] / value if value else 1.0 * (coordinate < self.own_width())
                )
                by_feature[i] += share * by_coordinate[coordinate]


@compiled
def _unscaled(scaler: Scaler, row: Lanes, scaled: Lanes) -> Lanes:
    value = scaler.centre[row] + scaled / scaler.gain[row]
    # A zero must come back as one, not as what rounding left of the centre.
    return where(abs(value) > 1e-15 * abs(scaler.centre[row]), value, 0.0)


@compiled
def _is_run(places: Ints, start: int) -> bool:
    """Whether a lane of places are neighbours in order, as a table's columns mostly are."""
    strays = 0
    for i in range(WIDTH):
        strays |= places[start + i] - places[start] - i
    return bool((strays == 0) & (places[start] >= 0))


@compiled
def _has_any(places: Ints, start: int) -> bool:
    signs = -1
    for i in range(WIDTH):
        signs &= places[start + i]
    return signs >= 0
