"""SciPy's sparse matrices as events, whose features are named by the numbers of their columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..compiled import Bytes, Ints, kernel
from .events import Events, columns_named
from .keys import key_of
from .mappings import events_of
from .roles import Roles
from .texts import Texts, append_bytes, write_decimal

_MOST_REMEMBERED = 2**12


def row_of(matrix: Any, row: int) -> dict[int, Any]:
    """Of a CSR matrix. As in SciPy, entries in one column add up."""
    span = slice(*matrix.indptr[row : row + 2].tolist())
    columns, values = matrix.indices[span].tolist(), matrix.data[span].tolist()
    event = dict(zip(columns, values, strict=True))
    return event if len(event) == len(columns) else row_of(_canonical(matrix[[row]]), 0)


def chunks_in(matrix: Any, roles: Roles, cells: int) -> Iterator[Events]:
    matrix, count = _canonical(matrix.tocsr()), matrix.shape[0]
    if roles.by_field():
        yield events_of((row_of(matrix, row) for row in range(count)), roles)
        return
    step = max(cells * count // (len(matrix.data) + count + 1), 1)
    for first in range(0, max(count, 1), step):
        starts = matrix.indptr[first : first + step + 1].astype(np.int64)
        span = slice(starts[0], starts[-1])
        columns = matrix.indices[span].astype(np.int64)
        keys, offsets = np.empty_like(columns), np.empty(len(columns) + 1, np.int64)
        # SciPy does not check that columns lie within the shape.
        digits = len(str(columns.view(np.uint64).max(initial=0)))
        text = np.empty(digits * len(columns), np.uint8)
        earlier = np.zeros(min(1 << len(columns).bit_length(), _MOST_REMEMBERED), np.int64)
        size = _name(columns, earlier, keys, offsets, text)
        yield Events(
            columns=columns_named(()),
            matrix=np.empty((len(starts) - 1, 0)),
            starts=starts - span.start,
            keys=keys,
            values=matrix.data[span],
            names=Texts(offsets=offsets, data=text[:size]),
        )


def _canonical(matrix: Any) -> Any:
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


@kernel
def _name(columns: Ints, earlier: Ints, keys: Ints, offsets: Ints, text: Bytes) -> int:
    """Copying from an `earlier` entry of the same column is faster than naming one anew."""
    offsets[0] = end = 0
    for i in range(len(columns)):
        start, place = end, columns[i] & len(earlier) - 1
        twin = earlier[place]
        if i and columns[twin] == columns[i]:
            end = append_bytes(text, offsets[twin], offsets[twin + 1], text, start)
            keys[i] = keys[twin]
        else:
            end = write_decimal(columns[i], text, start)
            keys[i], earlier[place] = key_of(text, start, end), i
        offsets[i + 1] = end
    return end
