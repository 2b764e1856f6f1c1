"""Rows kept for later, in chunks that are never written to, so that a snapshot copies nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..compiled import Ints
from ..features.events import Events
from ..saved import Tree
from .clock import MOST_PENDING, Revision
from .packed import packed, restored, unpacked

Table: TypeAlias = list[Any]
"""Columns of one length: arrays, matrices and events, packed or not. The last is an array."""

_CHUNK_ROWS = 8192
_CHUNKS_UNPACKED = 16  # A short queue is not worth the time.
_CHUNKS_UNJOINED = 32  # Joining many at once spreads its fixed cost.


def taken(table: Table, rows: Ints) -> Table:
    return [c.take(rows, axis=0) if isinstance(c, np.ndarray) else c.take(rows) for c in table]


def sliced(table: Table, start: int, end: int) -> Table:
    return [c.between(start, end) if isinstance(c, Events) else c[start:end] for c in table]


def revised(table: Table, column: int, revision: Revision) -> Table:
    return [revision.applied(c) if index == column else c for index, c in enumerate(table)]


def joined(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    return [concatenated(parts) for parts in zip(*tables, strict=True)]


def concatenated(parts: Sequence[Any]) -> Any:
    """Join parts of a column. Matrices from before a class appeared get zeros for it."""
    if not isinstance(parts[0], np.ndarray):
        return Events.concatenate(list(map(unpacked, parts)))
    if parts[0].ndim == 1 or len({part.shape[1] for part in parts}) == 1:
        return np.concatenate(parts)
    whole = np.zeros((sum(map(len, parts)), max(part.shape[1] for part in parts)), parts[0].dtype)
    start = 0
    for part in parts:
        whole[start : start + len(part), : part.shape[1]] = part
        start += len(part)
    return whole


def table_tree(table: Table) -> Tree:
    return [column if isinstance(column, np.ndarray) else column.snapshot() for column in table]


def restored_table(tree: Tree) -> Table:
    return [restored(column) if isinstance(column, dict) else column for column in tree]


def _should_join(earlier: int, later: int) -> bool:
    # Joining chunks of like size copies each row only a logarithmic number of times.
    return earlier + later <= _CHUNK_ROWS and earlier < 2 * later


class Queue:
    """Rows that leave in the order in which they came."""

    def __init__(self, tree: Tree = ()) -> None:
        self.tables = [restored_table(table) for table in tree]

    def __len__(self) -> int:
        return sum(len(table[-1]) for table in self.tables)

    def add(self, table: Table) -> None:
        tables = self.tables
        while len(tables) > 1 and _should_join(len(tables[-2][-1]), len(tables[-1][-1])):
            tables[-2:] = [joined(tables[-2:])]
        if len(tables) > _CHUNKS_UNPACKED:
            tables[-1] = list(map(packed, tables[-1]))
        if len(table[-1]):
            tables.append(table)

    def pop(self, count: int) -> Table:
        """Remove up to `count` rows, all from the first chunk."""
        table = list(map(unpacked, self.tables.pop(0)))
        if count >= len(table[-1]):
            return table
        self.tables.insert(0, sliced(table, count, len(table[-1])))
        return sliced(table, 0, count)

    def revise(self, column: int, revision: Revision) -> None:
        """Only the last rows can be pending."""
        last = self.tables[-MOST_PENDING:]
        self.tables[-MOST_PENDING:] = [revised(table, column, revision) for table in last]

    def snapshot(self) -> Tree:
        return [table_tree(table) for table in self.tables]


@dataclass
class _Chunk:
    numbers: Ints
    present: NDArray[np.bool_]
    table: Table

    def __post_init__(self) -> None:
        self.table = list(map(packed, self.table))

    @staticmethod
    def joined(chunks: list["_Chunk"]) -> "_Chunk":
        if len(chunks) == 1:
            return chunks[0]
        numbers, present, *table = joined([[c.numbers, c.present, *c.table] for c in chunks])
        return _Chunk(numbers, present, table)

    def rows_of(self, numbers: Ints) -> Ints:
        if self.numbers[-1] - self.numbers[0] == len(self.numbers) - 1:
            return numbers - int(self.numbers[0])
        return self.numbers.searchsorted(numbers)

    def compacted(self) -> "_Chunk":
        rows = np.flatnonzero(self.present)
        return _Chunk(self.numbers[rows], self.present[rows], taken(self.table, rows))


class Shelf:
    """Rows that come with rising numbers and leave in any order."""

    def __init__(self, tree: Tree = ()) -> None:
        self._chunks = [
            _Chunk(n, present.copy(), restored_table(table)) for n, present, table in tree
        ]
        self._unjoined = len(self._chunks)

    def add(self, first: int, table: Table) -> None:
        if count := len(table[-1]):
            self._unjoined += 1
            if self._unjoined >= _CHUNKS_UNJOINED or count > _CHUNKS_UNJOINED:
                self._join_small()
            self._chunks.append(
                _Chunk(np.arange(first, first + count), np.ones(count, bool), table)
            )

    def pop(self, numbers: Ints, wanted: NDArray[np.bool_]) -> tuple[Table, Ints] | None:
        """Remove these rows. Return a table of the wanted ones, if any, and where each is in it."""
        if not len(numbers):
            return None
        order = numbers.argsort(kind="stable")
        numbers, wanted_in_order = numbers[order], wanted[order]
        bounds = numbers.searchsorted([*(c.numbers[0] for c in self._chunks), numbers[-1] + 1])
        parts = []
        for index in np.flatnonzero(bounds[1:] > bounds[:-1])[::-1]:
            chunk, part = self._chunks[index], slice(bounds[index], bounds[index + 1])
            rows = chunk.rows_of(numbers[part])
            chunk.present[rows] = False
            if len(rows := rows[wanted_in_order[part]]):
                parts.append(taken(chunk.table, rows))
            if not (left := np.count_nonzero(chunk.present)):
                del self._chunks[index]
            elif 3 * left <= 2 * len(chunk.present):
                self._chunks[index] = chunk.compacted()
        positions = np.empty_like(order)
        positions[order] = wanted_in_order.cumsum() - 1
        return (joined(parts[::-1]), positions[wanted]) if parts else None

    def revise(self, column: int, revision: Revision) -> None:
        """As `Queue.revise`."""
        for chunk in self._chunks[-MOST_PENDING:]:
            chunk.table = revised(chunk.table, column, revision)

    def _join_small(self) -> None:
        groups: list[tuple[int, list[_Chunk]]] = []
        for chunk in self._chunks:
            size, members = len(chunk.numbers), [chunk]
            while groups and _should_join(groups[-1][0], size):
                earlier_size, earlier = groups.pop()
                size, members = earlier_size + size, earlier + members
            groups.append((size, members))
        self._chunks, self._unjoined = [_Chunk.joined(members) for _, members in groups], 0

    def snapshot(self) -> Tree:
        return [(c.numbers, c.present.copy(), table_tree(c.table)) for c in self._chunks]
