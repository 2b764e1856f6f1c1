"""A batch of events as named numbers, whatever they were read from."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from ..compiled import FloatMatrix, Floats, Ints, State
from .keys import CATEGORY_MARK, WORD_MARK, field_keys
from .texts import Texts, offsets_of

# An entry with its name takes about as much memory as this many cells of a matrix.
_CELLS_PER_ENTRY = 5


class Columns(State):
    """The names of a matrix's columns, with their keys."""

    names: Texts
    keys: Ints


@functools.lru_cache(maxsize=64)
def columns_named(names: tuple[str, ...]) -> Columns:
    texts = Texts.of(names)
    return Columns(names=texts, keys=field_keys(texts))


class Events(State):
    """Features of consecutive events, in a matrix, in sparse entries, or in both.

    A feature means the same in either place. In the matrix, NaN is a missing value. Event `i`
    owns entries `starts[i]` to `starts[i + 1]`; of two entries with one key, the later counts.
    A token's value is 1.
    """

    columns: Columns
    matrix: FloatMatrix
    starts: Ints
    keys: Ints
    values: Floats
    names: Texts

    @classmethod
    def dense(cls, names: Sequence[str], matrix: FloatMatrix) -> Self:
        return cls(
            columns=columns_named(tuple(names)),
            matrix=matrix,
            starts=np.zeros(len(matrix) + 1, np.int64),
            names=_NO_NAMES,
        )

    def with_matrix(self, names: Sequence[str], matrix: FloatMatrix) -> Self:
        """These events' entries beside another matrix."""
        entries = {name: getattr(self, name) for name in ("starts", "keys", "values", "names")}
        return type(self)(columns=columns_named(tuple(names)), matrix=matrix, **entries)

    def without_matrix(self) -> Self:
        """The same features, all as entries."""
        rows, columns = np.nonzero(self.matrix == self.matrix)
        owners = np.append(rows, np.repeat(np.arange(len(self)), np.diff(self.starts)))
        order = np.argsort(owners, kind="stable")
        sources = np.append(columns, len(self.columns.keys) + np.arange(len(self.keys)))[order]
        return type(self)(
            columns=columns_named(()),
            matrix=np.empty((len(self), 0)),
            starts=offsets_of(np.bincount(owners, minlength=len(self))),
            keys=np.append(self.columns.keys, self.keys)[sources],
            values=np.append(self.matrix[rows, columns], self.values)[order],
            names=Texts.concatenate([self.columns.names, self.names]).take(sources),
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    def take(self, rows: Ints) -> Self:
        """A copy of these events."""
        if not len(self.keys):
            starts, entries, names = np.zeros(len(rows) + 1, np.int64), rows[:0], _NO_NAMES
        else:
            sizes = self.starts[rows + 1] - self.starts[rows]
            starts = offsets_of(sizes)
            entries = np.repeat(self.starts[rows] - starts[:-1], sizes) + np.arange(starts[-1])
            names = self.names.take(entries)
        return type(self)(
            columns=self.columns,
            matrix=self.matrix.take(rows, axis=0),
            starts=starts,
            keys=self.keys[entries],
            values=self.values[entries],
            names=names,
        )

    def between(self, start: int, end: int) -> Self:
        """A view of consecutive events."""
        if end - start == len(self):
            return self
        starts = self.starts[start : end + 1]
        first, last = starts[0], starts[-1]
        return type(self)(
            columns=self.columns,
            matrix=self.matrix[start:end],
            starts=starts - first if first else starts,
            keys=self.keys[first:last],
            values=self.values[first:last],
            names=self.names.between(first, last) if len(self.keys) else self.names,
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Events"]) -> Self:
        """Join batches. Where their columns differ so much that it saves memory, as entries."""
        part_names = [part.columns.names.to_list() for part in parts]
        every_name = dict.fromkeys(name for names in part_names for name in names)
        position = {name: i for i, name in enumerate(every_name)}
        if all(names == part_names[0] for names in part_names):
            matrix = np.concatenate([part.matrix for part in parts])
        elif sum(map(len, parts)) * len(position) > _CELLS_PER_ENTRY * sum(
            np.count_nonzero(part.matrix == part.matrix) for part in parts
        ):
            return cls.concatenate([part.without_matrix() for part in parts])
        else:
            matrix = np.full((sum(map(len, parts)), len(position)), np.nan)
            firsts = offsets_of(np.array([len(part) for part in parts]))
            for first, part, names in zip(firsts, parts, part_names, strict=False):
                matrix[first : first + len(part), [position[n] for n in names]] = part.matrix
        return cls(
            columns=columns_named(tuple(position)),
            matrix=matrix,
            starts=offsets_of(np.concatenate([np.diff(part.starts) for part in parts])),
            keys=np.concatenate([part.keys for part in parts]),
            values=np.concatenate([part.values for part in parts]),
            names=Texts.concatenate([part.names for part in parts]),
        )

    def to_dicts(self) -> Iterator[dict[str, Any]]:
        """Each event as a flat mapping of numbers, strings and lists of strings."""
        columns, names = self.columns.names.to_list(), self.names.to_list()
        starts, values = self.starts.tolist(), self.values.tolist()
        for row, numbers in enumerate(self.matrix.tolist()):
            event = {n: v for n, v in zip(columns, numbers, strict=True) if v == v}
            for entry in range(starts[row], starts[row + 1]):
                field, is_category, category = names[entry].partition(chr(CATEGORY_MARK))
                if is_category and field in event:
                    held = event[field]
                    event[field] = [*held, category] if isinstance(held, list) else [held, category]
                elif is_category:
                    event[field] = category
                elif chr(WORD_MARK) not in field:
                    event[field] = values[entry]
            yield event


_NO_NAMES = Texts.of([])
NO_EVENTS = Events.dense((), np.empty((0, 0)))
