"""Labels that come apart from their events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..batch import Batch, Labels
from ..compiled import Ints
from ..errors import UsageError
from ..features.texts import Texts


@dataclass
class LateLabels:
    """Consecutive records of a label log or topic."""

    ids: Texts
    labels: Labels
    times: Ints | None = None
    """When each became known, in microseconds. Without times, they are known at once."""
    positions: Ints | None = None
    """For a caller that interleaves the two streams itself: how many events of the batch handed
    in with these labels come before each label. Otherwise the times decide."""

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def of(cls, batch: "Batch | LateLabels") -> Self:
        if batch.ids is None:
            raise UsageError("late labels are joined by id; name its field with --id")
        return cls(batch.ids, batch.labels, batch.times)

    @classmethod
    def in_time_order(cls, parts: "Sequence[Batch | LateLabels]") -> Self:
        """One or more parts of a log, with times, sorted. Ties keep their order."""
        codes, values = Labels.concatenate([part.labels for part in parts])
        times = np.concatenate([np.asarray(part.times) for part in parts])
        order = times.argsort(kind="stable")
        ids = Texts.concatenate([cls.of(part).ids for part in parts])
        return cls(ids.take(order), Labels(codes[order], values), times[order])
