"""What flows from a source, through the engine, to a model and back."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from .compiled import FloatMatrix, Floats, Ints
from .features.events import Events
from .features.texts import Texts

NONE = -1
"""The code of no label, and of no prediction."""


class Labels(NamedTuple):
    """Label `i` is `values[codes[i]]`, unless its code is `NONE`."""

    codes: Ints
    values: list[Hashable]

    @classmethod
    def of(cls, labels: Iterable[Hashable]) -> Self:
        """Code Python labels. None and NaN are no label."""
        listed = list(labels)
        values = [label for label in dict.fromkeys(listed) if is_label(label)]
        code_of = dict.fromkeys(listed, NONE) | {label: i for i, label in enumerate(values)}
        return cls(np.fromiter(map(code_of.__getitem__, listed), np.int64, len(listed)), values)


def is_label(label: object) -> bool:
    # pandas' NA compares to anything as NA, which has no truth value.
    equal = label == label
    return label is not None and isinstance(equal, bool | np.bool_) and bool(equal)


class Reject(NamedTuple):
    """A record that gave no event."""

    where: str
    """Such as `events.csv line 812` or `payments[3] offset 17`."""
    cause: str
    raw: bytes


@dataclass
class Batch:
    """Consecutive decoded records. An optional part is None if no field was named for it."""

    events: Events
    labels: Labels
    weights: Floats | None = None
    ids: Texts | None = None
    times: Ints | None = None
    """Microseconds since 1970 in UTC."""
    rejects: list[Reject] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.events)


class Lessons(NamedTuple):
    """What to learn while a batch is predicted, in order.

    Lesson `i` is event `rows[i]` of `events`, and is learned once `due[i]` events of the batch
    have been predicted. For test-then-train, `events` is that batch and `due` is `rows + 1`.
    Every lesson has a label and a finite weight above zero.
    """

    events: Events
    rows: Ints
    labels: Labels
    weights: Floats
    due: Ints


class Reasons(NamedTuple):
    """The strongest contributions to each prediction, as matrices of `[event, rank]`."""

    names: Texts
    """Row after row; empty where an event has too few features."""
    amounts: FloatMatrix


class Forecast(NamedTuple):
    """A model's predictions for a batch."""

    classes: list[Hashable]
    """The model's classes at the batch's end. Later forecasts only append to them."""
    predicted: Ints
    """Positions in `classes`, or `NONE` before any class was seen."""
    probabilities: FloatMatrix
    """`[event, class]`, and 0 for a class not yet seen."""
    reasons: Reasons | None = None
