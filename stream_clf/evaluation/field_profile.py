"""What the sample holds of each field."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..compiled import Bytes, Floats, Ints, State, array, kernel
from .field_sample import NUMBER, PROSE, Part
from .text_census import Sighting

_FIELDS = "fields"


class Profile(NamedTuple):
    name: str
    sampled: int
    """The number of events in the sample, with this field or without."""
    first_text: Sighting | None
    text_events: int
    """In the whole stream."""
    present: int
    numbers: int
    texts: int
    prose: int
    rises: int
    """Numbers that are no less than the one before."""
    fractions: int
    distinct_numbers: int
    sampled_distinct_texts: int
    low: float
    high: float
    """Of the finite numbers."""

    @property
    def distinct_texts(self) -> int:
        return self.sampled_distinct_texts or int(self.text_events > 0)

    @property
    def example(self) -> str | None:
        return self.first_text.text if self.first_text else None

    @property
    def kind(self) -> str:
        # A few texts among many are bound to read as numbers.
        if 19 * self.numbers > self.texts:
            return "mixed" if self.distinct_texts else "number"
        is_prose = 2 * self.prose > self.numbers + self.texts
        # Names such as New York have words too, but they recur.
        return "text" if is_prose and 10 * self.distinct_texts > self.texts else "category"

    def row(self) -> dict[str, Any]:
        kind = self.kind
        has_range = kind in ("number", "mixed") and self.low <= self.high
        return {
            "name": self.name,
            "kind": kind,
            "missing": 1 - self.present / self.sampled if self.sampled else None,
            "distinct": self.distinct_numbers + self.distinct_texts,
            "low": self.low if has_range else None,
            "high": self.high if has_range else None,
            "example": self.example,
        }


class SortedSample(State):
    """The sample's values in stream order, each with its field's place in a list."""

    owners: Ints
    places: Ints
    kinds: Bytes
    ordinals: Floats
    """A number itself, or a text's hash put above all likely numbers."""
    is_last: Bytes
    """Whether a value is its event's last in that field."""
    order: Ints
    """By field, then by ordinal."""

    def __init__(self, part: Part, places: Ints) -> None:
        ordinals = part.values.copy()
        np.ldexp(ordinals, 970, out=ordinals, where=part.kinds != NUMBER)
        order = ordinals.argsort()
        super().__init__(
            owners=np.repeat(np.arange(len(part.sizes)), part.sizes),
            places=places,
            kinds=part.kinds,
            ordinals=ordinals,
            is_last=np.ones(len(places), np.uint8),
            order=order[places.astype(np.int16)[order].argsort(kind="stable")],
        )

    def figures(self, fields: int) -> list[tuple[Any, ...]]:
        """For each field, the part of its `Profile` from `present` on."""
        figures = _Figures()
        figures.resize(_FIELDS, fields)
        _add_up(self, figures)
        names = Profile._fields[Profile._fields.index("present") :]
        return list(zip(*(getattr(figures, name).tolist() for name in names), strict=True))


class _Figures(State):
    present: Ints = array(_FIELDS)
    numbers: Ints = array(_FIELDS)
    texts: Ints = array(_FIELDS)
    prose: Ints = array(_FIELDS)
    rises: Ints = array(_FIELDS)
    fractions: Ints = array(_FIELDS)
    distinct_numbers: Ints = array(_FIELDS)
    sampled_distinct_texts: Ints = array(_FIELDS)
    low: Floats = array(_FIELDS, fill=math.inf)
    high: Floats = array(_FIELDS, fill=-math.inf)
    latest: Ints = array(_FIELDS, fill=-1)
    latest_number: Floats = array(_FIELDS, fill=math.nan)


@kernel
def _add_up(sample: SortedSample, figures: _Figures) -> None:
    for i in range(len(sample.places)):
        field, value = sample.places[i], sample.ordinals[i]
        before, figures.latest[field] = figures.latest[field], i
        if before >= 0 and sample.owners[before] == sample.owners[i]:
            sample.is_last[before] = 0
        else:
            figures.present[field] += 1
        if sample.kinds[i] != NUMBER:
            figures.texts[field] += 1
            figures.prose[field] += sample.kinds[i] == PROSE
            continue
        figures.numbers[field] += 1
        figures.rises[field] += value >= figures.latest_number[field]
        figures.fractions[field] += value != np.floor(value)
        figures.latest_number[field] = value
        if abs(value) < math.inf:
            # Adding zero clears the sign of -0.0.
            figures.low[field] = min(figures.low[field], value + 0.0)
            figures.high[field] = max(figures.high[field], value + 0.0)
    field, value = -1, math.nan
    for i in sample.order:
        is_new = (sample.places[i] != field) | (sample.ordinals[i] != value)
        field, value, is_number = sample.places[i], sample.ordinals[i], sample.kinds[i] == NUMBER
        figures.distinct_numbers[field] += is_new & is_number
        figures.sampled_distinct_texts[field] += is_new & (not is_number)
