"""Data frames, arrays and sparse matrices as events, and results in the caller's kind of frame."""

import functools
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..batch import NONE, Labels
from ..compiled import Bytes, FloatMatrix, Ints, kernel
from ..errors import InputError
from ..limits import MAX_CLASSES
from .events import Events, columns_named
from .keys import field_keys
from .mappings import events_of, events_of_json
from .roles import BY_VALUE, DROP, Roles
from .tables import Table, by_rows, table_of
from .texts import Texts, offsets_of

# Small enough that a converted chunk is still in the processor's cache when it is learned.
_CELLS_PER_CHUNK = 2**19
_FEW_LABELS = 64

SEVERAL_LABELS = "for several labels on one event, use MultiLabelClassifier"


def events_of_frame(frame: Any, roles: Roles) -> Events:
    """Read pandas, polars, Arrow, NumPy, SciPy sparse or a sequence of mappings, all at once."""
    chunks = list(chunks_of(frame, roles, cells=sys.maxsize))
    return chunks[0] if len(chunks) == 1 else Events.concatenate(chunks)


def chunks_of(frame: Any, roles: Roles, cells: int = _CELLS_PER_CHUNK) -> Iterator[Events]:
    """Read a frame in one or more batches."""
    if hasattr(frame, "tocsr"):
        yield _of_sparse(frame.tocsr(), roles)
    elif isinstance(frame, list | tuple) and (not frame or isinstance(frame[0], Mapping)):
        yield events_of(frame, roles)
    elif isinstance(frame, np.ndarray | list | tuple):
        table = frame if isinstance(frame, np.ndarray) else np.array(frame, object)
        yield from _of_array(table, roles, cells)
    else:
        yield from _of_table(_table(frame), roles, cells)


def only_row(frame: Any) -> Any:
    """The mapping that a frame of one row holds, or None if it takes `chunks_of` to tell."""
    if isinstance(frame, np.ndarray) and frame.ndim == 2:
        return dict(zip(_numbered(frame.shape[1]), frame.tolist()[0], strict=True))
    if table := table_of(frame):
        (row,) = table.rows(frame)
        return dict(zip(map(str, table.names()), row, strict=True))
    return frame[0] if isinstance(frame, list | tuple) and isinstance(frame[0], Mapping) else None


def row_count(frame: Any) -> int:
    if isinstance(frame, list | tuple):
        return len(frame)
    return int(frame.shape[0] if hasattr(frame, "shape") else len(_table(frame).native))


def _table(frame: Any) -> Table:
    if (table := table_of(frame)) is None:
        raise InputError(f"expected a data frame, an array or mappings, not {type(frame).__name__}")
    return table


def _of_array(array: Any, roles: Roles, cells: int) -> Iterator[Events]:
    if array.dtype.names:
        yield _of_rows(array.dtype.names, array.tolist(), roles, 0)
        return
    if array.ndim != 2:
        raise InputError(f"expected an array of events by features, not of shape {array.shape}")
    names = _numbered(array.shape[1])
    step = max(cells // max(len(names), 1), 1)
    for start in range(0, max(len(array), 1), step):
        chunk = array[start : start + step]
        if array.dtype.kind not in "biuf" or roles.by_field():
            yield _of_rows(names, chunk.tolist(), roles, start)
        else:
            masked = hasattr(chunk, "mask")
            yield Events.dense(
                names, chunk.astype(float).filled(np.nan) if masked else by_rows(chunk)
            )


@functools.lru_cache(maxsize=8)
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _of_rows(
    names: Sequence[str], rows: Iterable[Sequence[Any]], roles: Roles, first: int
) -> Events:
    return events_of((dict(zip(names, row, strict=True)) for row in rows), roles, first)


def _of_table(table: Table, roles: Roles, cells: int) -> Iterator[Events]:
    """Numeric columns become the matrix; the others are read as JSON."""
    names, count = list(map(str, table.names())), len(table.native)
    read_as = [roles.of(name) for name in names] if roles.by_field() else [BY_VALUE] * len(names)
    in_matrix = [n and role == BY_VALUE for n, role in zip(table.numeric(), read_as, strict=True)]
    numeric = [i for i, is_in in enumerate(in_matrix) if is_in]
    others = [i for i, is_in in enumerate(in_matrix) if not is_in and read_as[i] != DROP]
    numbers, rest = (
        table.columns(part) if 0 < len(part) < len(names) else table.native
        for part in (numeric, others)
    )
    numeric_names, step = [names[i] for i in numeric], max(cells // max(len(names), 1), 4000)
    for start in range(0, max(count, 1), step):
        rows, size = slice(start, start + step), min(step, count - start)
        if numeric and size:
            matrix = table.matrix(numbers if size == count else numbers[rows])
        else:
            matrix = np.empty((size, len(numeric)))
        if not others:
            yield Events.dense(numeric_names, matrix)
            continue
        part = rest if size == count else rest[rows]
        if (lines := table.json_lines(part)) is None:
            entries = _of_rows([names[i] for i in others], table.rows(part), roles, start)
        else:
            offsets = np.append(0, np.flatnonzero(lines == ord("\n")) + 1)
            entries = events_of_json(lines, offsets, roles, start)
        yield entries.with_matrix(numeric_names, matrix)


def _of_sparse(matrix: Any, roles: Roles) -> Events:
    if roles.by_field():
        spans = zip(matrix.indptr, matrix.indptr[1:], strict=False)
        rows = (zip(matrix.indices[a:b].tolist(), matrix.data[a:b], strict=True) for a, b in spans)
        return events_of(map(dict, rows), roles)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    columns = matrix.indices.astype(np.int64)
    offsets = offsets_of(np.searchsorted(10 ** np.arange(1, 19), columns, "right") + 1)
    names = Texts(offsets=offsets, data=np.empty(offsets[-1], np.uint8))
    _write_decimals(columns, offsets, names.data)
    return Events(
        columns=columns_named(()),
        matrix=np.empty((matrix.shape[0], 0)),
        starts=matrix.indptr,
        keys=field_keys(names),
        values=matrix.data,
        names=names,
    )


@kernel
def _write_decimals(numbers: Ints, offsets: Ints, text: Bytes) -> None:
    for i in range(len(numbers)):
        number = numbers[i]
        for place in range(offsets[i + 1] - 1, offsets[i] - 1, -1):
            text[place] = 48 + number % 10
            number //= 10


def labels_of(column: Any) -> Labels:
    """Code a series, an array, a list or a table of one column of labels."""
    if table := table_of(column):
        if len(names := table.names()) != 1:
            raise InputError(f"expected one column of labels, not {len(names)}; {SEVERAL_LABELS}")
        column = column[names[0]]
    values = column.to_numpy() if _holds_plain_numbers(column) else column
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise InputError(f"expected one label for each event, not shape {values.shape}")
        if values.dtype.kind in "biuf" and len(values) > _FEW_LABELS:
            least, most = values.min().item(), values.max().item()
            if most - least < MAX_CLASSES and abs(least) < 2**53:
                codes = values.astype(np.int64)
                if least:
                    codes -= int(least)
                if values.dtype.kind != "f" or np.array_equal(codes + int(least), values):
                    span = range(int(least), int(most) + 1)
                    return Labels(codes, list(map(type(least), span)))
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(values, method):
            values = getattr(values, method)()
            break
    try:
        return Labels.of(values)
    except TypeError as error:
        raise InputError(f"expected one label for each event: {error}; {SEVERAL_LABELS}") from None


def _holds_plain_numbers(column: Any) -> bool:
    nulls = getattr(column, "null_count", 0)
    kind = str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
    return (
        hasattr(column, "to_numpy")
        and kind.startswith(("int", "uint", "float", "double"))
        and not (nulls() if callable(nulls) else nulls or getattr(column, "hasnans", False))
    )


def series_like(frame: Any, classes: Sequence[Hashable], codes: Ints) -> Any:
    """The classes at `codes`, as a series of the frame's library or else an array."""
    uniform = len({type(label) for label in classes}) == 1 and not (codes == NONE).any()
    if uniform and isinstance(classes[0], bool | int | float | np.number | np.bool_):
        values = np.array(classes)[codes]
    else:
        values = np.fromiter([*classes, None], object)[codes]
    table = table_of(frame)
    return table.series(values) if table else values


def frame_like(frame: Any, columns: Sequence[Hashable], matrix: FloatMatrix) -> Any:
    """A matrix as a frame of the same library, or as it is. Only pandas takes any column name."""
    table = table_of(frame)
    return table.frame(columns, matrix) if table else matrix
