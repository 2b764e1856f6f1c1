"""Each class's mean and covariance in a model's first events, for use in merges."""

from typing import Self

import numpy as np

from ..compiled import Axis, Bytes, FloatCube, FloatMatrix, Floats, Ints, State, array, compiled
from ..compiled.lanes import WIDTH, lanes, multiply_add
from ..compiled.state import Change
from ..features.example import SLOTS
from ..features.featurizer import Featurizer
from .rule import CLASSES, Conversion, Merging

SKETCHED = "sketched slots"

_EVENTS, _WIDEST, _MOST_PRODUCTS = 4096, 64, 2**16


class Sketch(State):
    """It takes events of more than two classes, all of whose features are scaled and dense."""

    wanted: bool
    offered: int
    layout: int
    counts: Floats = array(CLASSES)
    weights: Floats = array(CLASSES)
    sums: FloatMatrix = array(CLASSES, SKETCHED)
    # Only the lower triangle is complete.
    products: FloatCube = array(CLASSES, SKETCHED, SKETCHED)
    # One more than a slot's place on `SKETCHED`. The two differ only in the middle of a merge.
    places: Bytes = array(SLOTS)

    @compiled
    def note(self, features: Featurizer, classes: int, label: int, weight: float) -> None:
        example = features.example
        if self.offered >= _EVENTS:
            return
        self.offered += 1
        if classes == 2 or example.size > example.dense or example.dense > _WIDEST:
            return
        if example.layout != self.layout:
            self._start(example.layout)
        self.counts[label] += 1
        self.weights[label] += weight
        for i in range(min(example.dense, self.sums.shape[1])):
            row, value = self.products[label, i], example.values[i]
            self.sums[label, i] += value
            for start in range(0, i + 1, WIDTH):
                at = lanes(start)
                row[at] = multiply_add(example.values[at], value, row[at])

    @compiled
    def _start(self, layout: int) -> None:
        self.layout = layout
        for slot in range(len(self.places)):
            self.places[slot] = slot + 1 if slot < _WIDEST else 0
        for k in range(len(self.counts)):
            self.counts[k] = self.weights[k] = 0.0
            for i in range(self.sums.shape[1]):
                self.sums[k, i] = 0.0
                for j in range(self.sums.shape[1]):
                    self.products[k, i, j] = 0.0

    def change_axis(self, axis: Axis, change: Change) -> None:
        super().change_axis(axis, change)
        classes, width = len(self.counts), min(len(self.places), _WIDEST)
        width *= self.wanted and classes > 2 and classes * width**2 <= _MOST_PRODUCTS
        if axis != SKETCHED and width != self.sums.shape[1]:
            self.resize(SKETCHED, width)

    def convert(self, conversion: Conversion) -> None:
        width = self.sums.shape[1]
        self.products[:] = np.tril(self.products) + np.tril(self.products, -1).swapaxes(1, 2)
        places = self.places[:width].astype(int) - 1
        self.rearrange(SKETCHED, np.where(places < width, places, -1))
        factors, shifts = conversion.slot_factors[:width], conversion.slot_shifts[:width]
        halfway = self.sums - self.counts[:, None] * shifts / 2
        self.products -= halfway[:, :, None] * shifts + halfway[:, None, :] * shifts[:, None]
        self.products /= np.outer(factors, factors)
        self.sums[:] = (self.sums - self.counts[:, None] * shifts) / factors

    def merge(self, merging: Merging[Self]) -> None:
        """In a mean, a shared history counts as much as each part's own."""
        self._start(merging.features.example.layout)
        for name in ("counts", "weights", "sums", "products"):
            setattr(self, name, np.mean([getattr(part, name) for part in merging.parts], axis=0))

    def covers(self, features: Featurizer) -> bool:
        """Whether it has taken events, and the model knows no feature that it leaves out."""
        known, width = features.vocabulary.keys != 0, self.sums.shape[1]
        beyond = known[min(features.example.dense, width) :]
        return bool(self.counts.any() and known.any() and not beyond.any())

    def draw(self, slots: Ints, count: int, seed: int) -> tuple[FloatMatrix, Ints, Floats]:
        """The values, labels and weights of made-up events, from a Gaussian for each class."""
        random = np.random.default_rng(seed)
        labels = random.choice(len(self.counts), count, p=self.counts / self.counts.sum())
        values = random.standard_normal((count, len(slots)))
        for k in np.unique(labels):
            mean = self.sums[k, slots] / self.counts[k]
            squares = self.products[k][np.ix_(slots, slots)] / self.counts[k]
            variances, axes = np.linalg.eigh(squares - np.outer(mean, mean))
            spreads = axes * np.sqrt(np.maximum(variances, 0))
            values[labels == k] = mean + values[labels == k] @ spreads.T
        return values, labels, self.weights[labels] / self.counts[labels]
