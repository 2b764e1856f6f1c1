"""A number for each class and feature, laid out so that an event reads few lines of memory."""

from typing import Any

from ..compiled import Axis, Bytes, FloatMatrix, Floats, Ints, State, array, compiled, inlined
from ..compiled.bytewise import prefetch
from ..compiled.foreign import flattened
from ..compiled.lanes import WIDTH, Lanes, lanes, multiply_add, spread, total
from ..compiled.state import Change, aligned_zeros
from ..features.example import DENSE, SLOTS, Example
from .rule import CLASSES


class Weights(State):
    """With fewer classes than fill a lane, `cells` is what it seems: a row for each class.

    With more, only the dense slots lie class by class, and each other slot has its classes
    together. No result depends on the layout, which follows the room for classes, not their use.
    """

    cells: FloatMatrix = array(CLASSES, SLOTS)
    dense: Bytes = array(DENSE)  # only its length counts

    @inlined
    def is_by_slot(self) -> bool:
        return len(self.cells) >= WIDTH

    @inlined
    def dense_start(self, k: int) -> int:
        """Where a class's dense slots start in the flattened cells."""
        return k * (len(self.dense) if self.is_by_slot() else int(self.cells.shape[1]))

    @inlined
    def others(self, k: int) -> tuple[int, int]:
        """For a class and the slots that are not dense: slot `s` is at `origin + s * stride`."""
        classes, slots = self.cells.shape
        return (k, classes) if self.is_by_slot() else (k * slots, 1)

    @inlined
    def slot_start(self, slot: int) -> int:
        """Where the classes of a slot that is not dense start, if they lie together."""
        return slot * len(self.cells)

    @compiled
    def place(self, k: int, slot: int) -> int:
        origin, stride = (self.dense_start(k), 1) if slot < len(self.dense) else self.others(k)
        return origin + slot * stride

    @inlined
    def classes_in_lanes(self, classes: int) -> int:
        """How many of the first classes of a slot that is not dense can be taken eight at once."""
        return classes - classes % WIDTH if self.is_by_slot() else 0

    @compiled
    def expect(self, slots: Ints) -> None:
        k = 0
        while k < len(self.cells):
            self.expect_class(k, slots)
            k += WIDTH if self.is_by_slot() else 1

    @inlined
    def expect_class(self, k: int, slots: Ints) -> None:
        origin, stride = self.others(k)
        for slot in slots:
            prefetch(flattened(self.cells), origin + slot * stride)

    @compiled
    def score(self, example: Example, classes: int, scores: Floats) -> None:
        """Set the classes' scores to their inner products with the example."""
        score_with(self, self, example, 0, classes, scores)

    @inlined
    def read(self, at: Lanes) -> Lanes:
        return flattened(self.cells)[at]

    @compiled
    def add(self, example: Example, k: int, factor: float) -> None:
        cells, row = flattened(self.cells), self.dense_start(k)
        for start in range(0, example.dense, WIDTH):
            cells[lanes(row + start)] += factor * example.values[lanes(start)]
        origin, stride = self.others(k)
        for i in range(example.dense, example.size):
            cells[origin + example.slots[i] * stride] += factor * example.values[i]

    def matrix(self) -> FloatMatrix:
        """As `[class, slot]`, and only to read."""
        if not self.is_by_slot():
            return self.cells
        by_slot = self.cells.reshape(self.cells.shape[::-1])
        if len(self.dense):
            block, by_slot = by_slot[: len(self.dense)], by_slot.copy()
            by_slot[: len(block)] = block.reshape(block.shape[::-1]).T
        return by_slot.T

    def assign(self, matrix: FloatMatrix) -> None:
        turned = matrix.T if len(matrix) >= WIDTH else matrix
        cells = aligned_zeros(turned.shape, "float64")
        cells[:] = turned
        self._adopt(cells, matrix.shape)

    def _adopt(self, cells: FloatMatrix, shape: tuple[int, ...]) -> None:
        """Take a new array, which is `[slot, class]` if there are many classes."""
        if shape[0] >= WIDTH:
            block = cells[: len(self.dense)]
            block.flat[:] = block.T.copy()
        self.cells = cells.reshape(shape)

    def change_axis(self, axis: Axis, change: Change) -> None:
        if axis not in (CLASSES, SLOTS, DENSE):
            return
        matrix, field, was_by_slot = self.matrix(), self.fields["cells"], self.is_by_slot()
        if axis == DENSE:
            super().change_axis(axis, change)
        elif was_by_slot:
            turned = field._replace(shape=field.shape._replace(axes=(SLOTS, CLASSES)))
            matrix = change(matrix.T, turned).T
        else:
            matrix = change(matrix, field)
        if axis != DENSE and was_by_slot == (len(matrix) >= WIDTH):
            self._adopt(matrix.T if was_by_slot else matrix, matrix.shape)  # it is new already
        else:
            self.assign(matrix)


@inlined
def score_with(
    reader: Any, layout: Weights, example: Example, first: int, end: int, scores: Floats
) -> None:
    """As `Weights.score` from class `first` on, with what `reader.read` gives for each place."""
    values, slots = example.values, example.slots
    in_lanes = layout.classes_in_lanes(end)
    for k in range(first, end):
        sums, row = spread(0.0), layout.dense_start(k)
        for start in range(0, example.dense, WIDTH):
            sums = multiply_add(reader.read(lanes(row + start)), values[lanes(start)], sums)
        score, (origin, stride) = total(sums), layout.others(k)
        for i in range(example.dense, example.size if k >= in_lanes else 0):
            score += reader.read(origin + slots[i] * stride) * values[i]
        scores[k] = score
    for i in range(example.dense, example.size if in_lanes else 0):
        row = layout.slot_start(slots[i])
        for k in range(0, in_lanes, WIDTH):
            scores[lanes(k)] += reader.read(lanes(row + k)) * values[i]
