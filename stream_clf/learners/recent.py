"""A kernel machine's latest events, for use in merges."""

from typing import Annotated, Any, Self, TypeAlias

import numpy as np

from ..compiled import Axis, FloatMatrix, Floats, Ints, State, array, compiled
from ..compiled.state import ArrayKind, Change
from ..features.example import COORDINATES, Example
from .rule import CLASSES, Merging

Singles: TypeAlias = Annotated[Any, ArrayKind("float32", 2)]

KEPT = "recent events"

_MOST, _WIDEST = 256, 128


class Recent(State):
    """A ring, which is given up if events are wide."""

    wanted: bool
    count: int
    points: Singles = array(KEPT, COORDINATES)
    labels: Ints = array(KEPT)
    weights: Floats = array(KEPT)
    # Only in the middle of a merge does this differ from a class's own number.
    origins: Ints = array(CLASSES, fill=-1)

    @compiled
    def note(self, example: Example, label: int, weight: float) -> None:
        if len(self.labels):
            place = self.count % _MOST
            self.count += 1
            self.labels[place], self.weights[place] = label, weight
            self.origins[label] = label
            row, vector = self.points[place], example.vector
            for j in range(example.width):
                row[j] = vector[j]

    def change_axis(self, axis: Axis, change: Change) -> None:
        super().change_axis(axis, change)
        length = _MOST * (self.wanted and self.points.shape[1] <= _WIDEST)
        if axis == COORDINATES and length != len(self.labels):
            self.count = 0
            self.resize(KEPT, length)

    def merge(self, merging: Merging[Self]) -> tuple[FloatMatrix, Ints, Floats]:
        """Start again. Return the points, labels and weights of the parts' own events."""
        shared = 0 if merging.base is None else merging.base.count
        events = zip(*(part._since(shared) for part in merging.parts), strict=True)
        points, labels, weights = map(np.concatenate, events)
        self.count, self.origins[:] = 0, -1
        return points, labels, weights

    def _since(self, count: int) -> tuple[FloatMatrix, Ints, Floats]:
        places = np.arange(max(count, self.count - _MOST), self.count) % _MOST
        labels = (self.labels[places, None] == self.origins).argmax(axis=1)
        return self.points[places].astype(float), labels, self.weights[places]
