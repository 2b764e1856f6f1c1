"""Data frames, arrays and sparse matrices as events, and results in the caller's kind of frame."""

import io
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..batch import NONE, Labels
from ..compiled import Bytes, FloatMatrix, Ints, kernel
from ..errors import InputError
from ..limits import MAX_CLASSES
from .events import Events, columns_named
from .keys import field_hashes
from .mappings import events_of, events_of_json
from .roles import BY_VALUE, DROP, Roles
from .texts import Texts, offsets_of

# Small enough that a converted chunk is still in the processor's cache when it is learned.
_CELLS_PER_CHUNK = 2**19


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
        yield from _of_frame(_wrapped(frame), roles, cells)


def row_count(frame: Any) -> int:
    sized = hasattr(frame, "shape") or isinstance(frame, list | tuple)
    return int(
        frame.shape[0] if hasattr(frame, "shape") else len(frame if sized else _wrapped(frame))
    )


def _wrapped(frame: Any) -> Any:
    import narwhals

    try:
        return narwhals.from_native(frame, eager_only=True)
    except TypeError as error:
        kind = type(frame).__name__
        raise InputError(f"expected a data frame, an array or mappings, not {kind}") from error


def _of_array(table: Any, roles: Roles, cells: int) -> Iterator[Events]:
    if table.dtype.names:
        yield events_of(
            (dict(zip(table.dtype.names, r, strict=True)) for r in table.tolist()), roles
        )
        return
    if table.ndim != 2:
        raise InputError(f"expected an array of events by features, not of shape {table.shape}")
    names = [str(column) for column in range(table.shape[1])]
    step = max(cells // max(len(names), 1), 1)
    for start in range(0, max(len(table), 1), step):
        chunk = table[start : start + step]
        if table.dtype.kind in "biuf" and all(roles.of(name) == BY_VALUE for name in names):
            yield Events.dense(
                names,
                np.ma.filled(chunk.astype(float), np.nan) if hasattr(chunk, "mask") else chunk,
            )
        else:
            yield events_of((dict(zip(names, row, strict=True)) for row in chunk.tolist()), roles)


def _of_frame(frame: Any, roles: Roles, cells: int) -> Iterator[Events]:
    numeric, others = [], []
    for position, (name, dtype) in enumerate(frame.schema.items()):
        role = roles.of(str(name))
        if role == BY_VALUE and (dtype.is_numeric() or dtype.is_boolean()):
            numeric.append(position)
        elif role != DROP:
            others.append(position)
    names = [str(name) for name in frame.columns]
    numbers = frame if len(numeric) == len(names) else frame[:, numeric]
    numeric_names = [names[position] for position in numeric]
    step = max(cells // max(len(names), 1), 1024)
    for start in range(0, max(len(frame), 1), step):
        rows = slice(start, min(start + step, len(frame)))
        matrix = (
            _matrix(numbers if step >= len(frame) else numbers[rows])
            if numeric
            else np.empty((rows.stop - start, 0))
        )
        if others:
            yield _of_other_columns(frame[rows, others], roles).with_matrix(numeric_names, matrix)
        else:
            yield Events.dense(numeric_names, matrix)


def _matrix(frame: Any) -> FloatMatrix:
    native = frame.to_native()
    if frame.implementation.is_pandas_like():
        matrix = native.to_numpy(np.float64, na_value=np.nan)
    elif frame.implementation.is_polars():
        floats = all(dtype.is_float() for dtype in native.dtypes)
        matrix = (native if floats else native.cast(float)).to_numpy(order="c")
    else:
        columns = [column.cast("float64", safe=False).to_numpy() for column in native.columns]
        matrix = np.stack(columns, axis=1)
    return np.ascontiguousarray(matrix, np.float64)


def _of_other_columns(frame: Any, roles: Roles) -> Events:
    if frame.implementation.is_polars() and all(map(_has_plain_json, frame.to_native().dtypes)):
        lines = io.BytesIO()
        frame.to_native().write_ndjson(lines)
        data = np.frombuffer(lines.getbuffer(), np.uint8)
        return events_of_json(data, np.append(0, np.flatnonzero(data == ord("\n")) + 1), roles)
    names = [str(name) for name in frame.columns]
    rows = zip(*(column.to_list() for column in frame.iter_columns()), strict=True)
    return events_of((dict(zip(names, row, strict=True)) for row in rows), roles)


def _has_plain_json(dtype: Any) -> bool:
    """Whether polars writes this type's values as `as_json` would."""
    kinds = ("Object", "Binary", "Duration", "Datetime", "Float32", "Float16", "Decimal")
    return not any(kind in repr(dtype) for kind in kinds)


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
        keys=field_hashes(names)[1],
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
    """Code a series, an array or a list of labels."""
    values = column.to_numpy() if _holds_plain_numbers(column) else column
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise InputError(f"expected one label for each event, not shape {values.shape}")
        if values.dtype.kind in "biuf" and len(values):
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
            return Labels.of(getattr(values, method)())
    return Labels.of(values)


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
    library = _library_of(frame)
    if library is None:
        return values
    if library.__name__ == "pandas":
        return library.Series(values, index=frame.index)
    plain = values.tolist() if values.dtype == object else values
    if library.__name__ == "polars":
        return library.Series(plain, strict=False)
    return library.chunked_array([library.array(plain)])


def frame_like(frame: Any, columns: Sequence[Hashable], matrix: FloatMatrix) -> Any:
    """A matrix as a frame of the same library, or as it is. Only pandas takes any column name."""
    library = _library_of(frame)
    if library is None:
        return matrix
    if library.__name__ == "pandas":
        names = library.Index(list(columns), tupleize_cols=False)
        return library.DataFrame(matrix, index=frame.index, columns=names, copy=False)
    by_name = {str(name): matrix[:, i] for i, name in enumerate(columns)}
    return library.DataFrame(by_name) if library.__name__ == "polars" else library.table(by_name)


def _library_of(frame: Any) -> Any:
    for name, kind in (("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table")):
        if name in sys.modules and isinstance(frame, getattr(sys.modules[name], kind)):
            return sys.modules[name]
    return None
