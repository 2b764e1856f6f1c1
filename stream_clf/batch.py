"""What flows from a source, through the engine, to a model and back."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from .compiled import FloatMatrix, Floats, Ints
from .features.events import NO_EVENTS, Events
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

    @classmethod
    def concatenate(cls, parts: Sequence["Labels"]) -> Self:
        code_of: dict[Hashable, int] = {}
        codes = []
        for part in parts:
            own = [code_of.setdefault(value, len(code_of)) for value in part.values]
            codes.append(np.array([*own, NONE]).take(part.codes, mode="wrap"))
        return cls(np.concatenate(codes), list(code_of))


def is_label(label: object) -> bool:
    # pandas' NA compares to anything as NA, which has no truth value.
    equal = label == label
    return label is not None and isinstance(equal, bool | np.bool_) and bool(equal)


def sort_key(label: Hashable) -> tuple[Any, ...]:
    """Orders labels of any types: numbers by value, then the rest by their text."""
    return (0, label) if isinstance(label, Real | np.bool_) else (1, str(label), repr(label))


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

    @classmethod
    def empty(cls) -> Self:
        return cls(NO_EVENTS, Labels(np.empty(0, np.int64), []))

    def __len__(self) -> int:
        return len(self.events)

    def take(self, rows: Ints) -> "Batch":
        """A copy of these events, without the rejects."""
        ids = None if self.ids is None else self.ids.take(rows)
        return self._with(rows, self.events.take(rows), ids)

    def between(self, start: int, end: int) -> "Batch":
        """A view of consecutive events, without the rejects."""
        is_whole = end - start == len(self)
        ids = self.ids if self.ids is None or is_whole else self.ids.between(start, end)
        return self._with(slice(start, end), self.events.between(start, end), ids)

    def _with(self, rows: Ints | slice, events: Events, ids: Texts | None) -> "Batch":
        labels = Labels(self.labels.codes[rows], self.labels.values)
        weights = None if self.weights is None else self.weights[rows]
        return Batch(events, labels, weights, ids, None if self.times is None else self.times[rows])

    @staticmethod
    def concatenate(parts: Sequence["Batch"]) -> "Batch":
        """Some formats have weights or ids in only some of the parts."""
        if len(parts) == 1:
            return parts[0]
        weights = ids = None
        if any(part.weights is not None for part in parts):
            each = [np.ones(len(p)) if p.weights is None else p.weights for p in parts]
            weights = np.concatenate(each)
        if any(part.ids is not None for part in parts):
            ids = Texts.concatenate([p.ids or Texts.blank(len(p)) for p in parts])
        times = [part.times for part in parts if part.times is not None]
        return Batch(
            Events.concatenate([part.events for part in parts]),
            Labels.concatenate([part.labels for part in parts]),
            weights,
            ids,
            np.concatenate(times) if times else None,
            [reject for part in parts for reject in part.rejects],
        )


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
