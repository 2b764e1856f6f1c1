"""What the sample holds of one field."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiled import Bytes, Floats, Ints
from .field_sample import NUMBER, PROSE
from .text_census import Sighting


@dataclass
class Profile:
    name: str
    sampled: int
    """The number of events in the sample, with this field or without."""
    owners: Ints
    """The sampled event that each value belongs to, in order."""
    kinds: Bytes
    values: Floats
    first_text: Sighting | None
    text_events: int
    """In the whole stream."""

    @functools.cached_property
    def present(self) -> int:
        return int(np.count_nonzero(np.diff(self.owners, prepend=-1)))

    @functools.cached_property
    def numbers(self) -> Floats:
        return self.values.compress(self.kinds == NUMBER)

    @functools.cached_property
    def texts(self) -> Floats:
        """As hashes."""
        return self.values.compress(self.kinds != NUMBER)

    @functools.cached_property
    def sorted_numbers(self) -> Floats:
        """Each distinct number once."""
        return np.unique(self.numbers + 0.0)  # Adding zero clears the sign of -0.0.

    @functools.cached_property
    def distinct_texts(self) -> int:
        return len(np.unique(self.texts)) or int(self.text_events > 0)

    @property
    def example(self) -> str | None:
        return self.first_text.text if self.first_text else None

    @functools.cached_property
    def kind(self) -> str:
        # A few texts among many are bound to read as numbers.
        if 20 * len(self.numbers) > len(self.values):
            return "mixed" if self.distinct_texts else "number"
        is_prose = 2 * np.count_nonzero(self.kinds == PROSE) > len(self.kinds)
        # Names such as New York have words too, but they recur.
        return "text" if is_prose and 10 * self.distinct_texts > len(self.texts) else "category"

    def row(self) -> dict[str, Any]:
        has_range = self.kind in ("number", "mixed")
        finite = self.sorted_numbers[np.isfinite(self.sorted_numbers) & has_range]
        return {
            "name": self.name,
            "kind": self.kind,
            "missing": 1 - self.present / self.sampled if self.sampled else None,
            "distinct": len(self.sorted_numbers) + self.distinct_texts,
            "low": float(finite[0]) if len(finite) else None,
            "high": float(finite[-1]) if len(finite) else None,
            "example": self.example,
        }
