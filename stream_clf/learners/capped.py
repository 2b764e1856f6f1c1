"""What learners whose cost is quadratic in the number of features have in common."""

from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from ..compiled import Axis, Floats, Ints, array, compiled
from ..compiled.lanes import padded
from ..compiled.state import Change
from ..errors import InputError
from ..features.example import COORDINATES
from ..features.featurizer import Featurizer
from .base import Learner
from .rule import Rule

READ = "coordinates that one rule reads"
WIDEST = 2048

_MOST_BYTES = 2**30
_SIGHTINGS_THAT_TELL = 64


class CappedRule(Rule):
    """Reads the first `max_width` coordinates, rounded up to whole lanes, of a vector of any width.

    Its arrays on the axis `READ` follow `COORDINATES` up to that cap. The axis is each rule's own,
    so rules with different caps can share a model.
    """

    own_axes = (READ,)
    spare: ClassVar[int] = 0
    """How many places `READ` has beyond the coordinates."""

    max_width: int = WIDEST
    # Each coordinate's place on `READ`. The two differ only in the middle of a merge.
    places: Ints = array(COORDINATES, fill=-1)
    eras: Ints = array(COORDINATES)

    @compiled
    def reach(self, features: Featurizer) -> int:
        """How many coordinates are read."""
        return min(features.example.width, padded(self.max_width))

    @compiled
    def starts_afresh(self, features: Featurizer, coordinate: int) -> bool:
        """Whether what was learned of a coordinate has just turned out to be no guide."""
        self.places[coordinate] = coordinate
        row, scaler = features.projection.rows[coordinate], features.scaler
        if row < 0:
            return False
        era = 2 * scaler.restarts[row]
        # A number that comes late is first taken to have been 0, as suits a sparse one.
        if scaler.enabled and scaler.born[row] and scaler.sightings[row] >= _SIGHTINGS_THAT_TELL:
            usual = scaler.sightings[row] > 0.8 * (features.events - scaler.born[row])
            era += usual or not scaler.low[row] <= 0 <= scaler.high[row]
        if era <= self.eras[coordinate]:
            return False
        self.eras[coordinate] = era
        return True

    def adopt(self, features: Featurizer) -> None:
        """After a merge: take the merged features as they are."""
        self.eras[:] = 0
        for coordinate in range(self.reach(features)):
            self.starts_afresh(features, coordinate)

    def by_slot(self, features: Featurizer, values: Any) -> Floats:
        """Give each slot its coordinate's entry along the last axis, or 0."""
        coordinates = features.projection.coordinates
        read = (coordinates >= 0) & (coordinates < values.shape[-1])
        spread = np.zeros((*values.shape[:-1], len(coordinates)))
        spread[..., read] = values[..., coordinates[read]]
        return spread

    def room(self) -> int:
        return min(len(self.places), padded(self.max_width)) + self.spare

    def change_axis(self, axis: Axis, change: Change) -> None:
        room = self.room()
        super().change_axis(axis, change)
        # A merge shrinks nothing before `convert`.
        if self.room() > room:
            self.resize(READ, self.room())


class CappedLearner(Learner):
    """A subclass declares `max_width`, and how many matrices it keeps for each class."""

    _matrices_per_class: ClassVar[int] = 0

    def _check_class_count(self, new: list[Hashable]) -> None:
        super()._check_class_count(new)
        count = len(self._classes) + len(new)
        if count * self._matrices_per_class * 8 * self._max_width() ** 2 > _MOST_BYTES:
            raise InputError(
                f"{self.name}: {count:,} classes could take more than 1 GiB at "
                f"max_width={self._max_width()}; lower max_width"
            )
