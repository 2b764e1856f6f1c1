"""Data frames, arrays and sparse matrices as events, and results in the caller's kind of frame."""

import functools
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..batch import NONE, Labels
from ..compiled import FloatMatrix, Ints
from ..errors import InputError
from ..limits import MAX_CLASSES
from . import arrow_reader, sparse
from .events import Events
from .mappings import events_of, events_of_json
from .pandas_table import Pandas
from .roles import BY_VALUE, DROP, Roles
from .tables import WIDEST_ROW, Arrow, Polars, Table
from .transposing import by_rows

# Small enough that a converted chunk is still in the processor's cache when it is learned.
_CELLS_PER_CHUNK = 2**16
_FEWEST_ROWS_PER_CHUNK = 128
_ROWS_PER_VIEW = 2**15
_FEW_LABELS = 64

SEVERAL_LABELS = "for several labels on one event, use MultiLabelClassifier"


def events_of_frame(frame: Any, roles: Roles) -> Events:
    """Read pandas, polars, Arrow, NumPy, SciPy sparse or a sequence of mappings, all at once."""
    chunks = list(chunks_of(frame, roles, cells=sys.maxsize))
    return chunks[0] if len(chunks) == 1 else Events.concatenate(chunks)


def chunks_of(frame: Any, roles: Roles, cells: int = _CELLS_PER_CHUNK) -> Iterator[Events]:
    """Read a frame in one or more batches."""
    if isinstance(frame, np.ndarray):
        return _of_array(frame, roles, cells)
    if isinstance(frame, list | tuple):
        if not frame or isinstance(frame[0], Mapping):
            return iter([events_of(frame, roles)])
        return _of_array(np.array(frame, object), roles, cells)
    if (table := table_of(frame)) is None and _is_sparse(frame):
        _require_rows(frame)
        return sparse.chunks_in(frame, roles, cells)
    table = table or _table(frame)
    if not roles and (numbers := table.numbers()):
        return _of_numbers(*numbers, cells)
    if "\0" in "".join(table.names()):  # Arrow's interface would cut it short, and polars abort
        raise InputError("the name of a column has a NUL character; rename it")
    count = len(frame)
    stream = table.as_stream(roles) if count else None
    chunks = None if stream is None else arrow_reader.chunks_in(stream, count, roles, cells)
    return chunks or _of_table(table, roles, cells)


def only_row(frame: Any) -> Any:
    """The mapping that a frame of one row holds, or None if `chunks_of` has to read it."""
    if isinstance(frame, np.ndarray):
        if frame.ndim != 2 or frame.size > WIDEST_ROW:
            return None
        return dict(zip(_numbered(frame.size), frame.tolist()[0]))  # noqa: B905
    if table := table_of(frame):
        return table.only_row()
    if isinstance(frame, list | tuple):
        return frame[0] if isinstance(frame[0], Mapping) else None
    return sparse.row_of(frame.tocsr(), 0) if _is_sparse(frame) and frame.ndim == 2 else None


def row_count(frame: Any) -> int:
    if shape := getattr(frame, "shape", None):
        return int(shape[0])
    return len(frame if isinstance(frame, list | tuple) else _table(frame).native)


def table_of(frame: Any) -> Table | None:
    adapter = _adapter_for(type(frame))  # type: ignore[arg-type]
    return adapter(frame) if adapter else None


@functools.lru_cache(maxsize=64)
def _adapter_for(cls: type) -> Callable[[Any], Table] | None:
    for name, adapter in (("pandas", Pandas), ("polars", Polars), ("pyarrow", Arrow)):
        library = sys.modules.get(name)
        if library and any(issubclass(cls, getattr(library, kind)) for kind in adapter.kinds):
            return functools.partial(adapter, library)
    return None


def _is_sparse(frame: Any) -> bool:
    return hasattr(frame, "tocsr")


def _table(frame: Any) -> Table:
    if (table := table_of(frame)) is None:
        raise InputError(f"expected a data frame, an array or mappings, not {type(frame).__name__}")
    return table


def _require_rows(array: Any) -> None:
    if array.ndim != 2:
        raise InputError(f"expected an array of events by features, not of shape {array.shape}")


def _of_array(array: Any, roles: Roles, cells: int) -> Iterator[Events]:
    if array.dtype.names:
        return iter([_of_rows(array.dtype.names, array.tolist(), roles, 0)])
    _require_rows(array)
    names = _numbered(array.shape[1])
    if array.dtype.kind in "biuf" and not roles:
        return _of_numbers(names, array, cells)
    return (_of_rows(names, part.tolist(), roles, start) for start, part in _parts(array, cells))


def _of_numbers(names: Sequence[str], array: Any, cells: int) -> Iterator[Events]:
    masked = hasattr(array, "mask")
    if array.size > cells and array.dtype == np.float64 and array.flags.c_contiguous and not masked:
        cells = max(cells, _ROWS_PER_VIEW * array.shape[1])
    for _, part in _parts(array, cells):
        yield Events.dense(names, part.astype(float).filled(np.nan) if masked else by_rows(part))


def _parts(array: Any, cells: int) -> list[tuple[int, Any]]:
    if array.size <= cells:
        return [(0, array)]
    step = max(cells // array.shape[1], _FEWEST_ROWS_PER_CHUNK)
    return [(start, array[start : start + step]) for start in range(0, len(array), step)]


@functools.lru_cache(maxsize=8)
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _of_rows(
    names: Sequence[str], rows: Iterable[Sequence[Any]], roles: Roles, first: int
) -> Events:
    return events_of((dict(zip(names, row, strict=True)) for row in rows), roles, first)


def _of_table(table: Table, roles: Roles, cells: int) -> Iterator[Events]:
    """For columns of any type: numeric ones become the matrix, and the others are read as JSON."""
    names, count = table.names(), len(table.native)
    read_as = [roles.of(name) for name in names] if roles else [BY_VALUE] * len(names)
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
            entries = events_of_json(lines, roles, start)
        yield entries.with_matrix(numeric_names, matrix)


def labels_of(column: Any) -> Labels:
    """Code a series, an array, a list or a table of one column of labels."""
    column = _one_column(column)
    values = np.asarray(column) if _holds_plain_numbers(column) else column
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and len(values) > _FEW_LABELS:
        least, most = values.min().item(), values.max().item()
        if most - least < MAX_CLASSES and abs(least) < 2**53:
            codes = values.astype(np.int64, copy=False)
            if values.dtype.kind != "f" or np.array_equal(codes, values):
                span = list(map(type(least), range(int(least), int(most) + 1)))
                return Labels(codes - int(least) if least else codes, span)
    try:
        return Labels.of(python_values(values))
    except TypeError as error:
        raise InputError(f"expected one label for each event: {error}; {SEVERAL_LABELS}") from None


def python_values(column: Any) -> Any:
    """The Python objects in a column of labels."""
    if type(column) is np.ndarray and column.ndim == 1:
        return column.tolist()
    values = _one_column(column)
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(values, method):
            return getattr(values, method)()
    return values


def _one_column(column: Any) -> Any:
    if table := table_of(column):
        if len(names := table.names()) != 1:
            raise InputError(f"expected one column of labels, not {len(names)}; {SEVERAL_LABELS}")
        return table.first_column()
    if isinstance(column, np.ndarray) and column.ndim != 1:
        raise InputError(f"expected one label for each event, not shape {column.shape}")
    return column


def _holds_plain_numbers(column: Any) -> bool:
    if not hasattr(column, "to_numpy"):
        return False
    nulls = getattr(column, "null_count", 0)
    kind = str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
    return kind.startswith(("int", "uint", "float", "double", "bool")) and not (
        nulls() if callable(nulls) else nulls or getattr(column, "hasnans", False)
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
